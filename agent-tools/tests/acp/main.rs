//! The ACP agent, driven by an editor that writes and reads plain JSON.
#![cfg(feature = "acp")]

mod backlog;
mod calls;
mod editor;
mod permissions;
mod prompts;
mod protocol;
mod sessions;

use std::path::PathBuf;
use std::sync::Arc;

use agent_core::Toolbox;
use agent_core::message::{AssistantMessage, Message, ToolCall};
use agent_core::store::FileStore;
use agent_core::testing::ScriptedProvider;
use agent_tools::acp::{AcpAgent, Mode, Session, SessionRequest};
use agent_tools::coding::CodingPreset;
use agent_tools::permissions::Rules;
use editor::Editor;
use serde_json::{Value, json};

/// The host has registered it.
const SECRET: &str = "hunter2-correct-horse";

/// A workspace with a store beside it, and a host that serves the coding preset there without a shell.
struct Host {
    dir: tempfile::TempDir,
    model: ScriptedProvider,
    toolbox: Toolbox,
    rules: Rules,
    mode: Mode,
}

impl Host {
    fn new(model: ScriptedProvider) -> Self {
        let dir = tempfile::tempdir().unwrap();
        std::fs::create_dir(dir.path().join("project")).unwrap();
        let toolbox = Toolbox::new();
        toolbox.redactor().register(SECRET);
        Self {
            dir,
            model,
            toolbox,
            rules: Rules::default(),
            mode: Mode::Ask,
        }
    }

    fn allowing_all(model: ScriptedProvider) -> Self {
        Self {
            mode: Mode::AllowAll,
            ..Self::new(model)
        }
    }

    fn project(&self) -> PathBuf {
        self.dir.path().join("project")
    }

    fn write(&self, path: &str, text: &str) {
        std::fs::write(self.project().join(path), text).unwrap();
    }

    fn read(&self, path: &str) -> Option<String> {
        std::fs::read_to_string(self.project().join(path)).ok()
    }

    fn agent(&self) -> AcpAgent {
        let store = FileStore::open(self.dir.path().join("state")).unwrap();
        let parts = (self.model.clone(), self.toolbox.clone(), self.rules.clone());
        let open = move |request: SessionRequest| {
            let (model, toolbox, rules) = parts.clone();
            async move {
                let preset = CodingPreset::open(&request.workspace)?.without_shell();
                let coding = preset.with_toolbox(toolbox).with_rules(rules).build()?;
                let chat = coding
                    .conversation(model, request.store, request.log)
                    .await?;
                let session = Session::new(chat).with_jail(coding.jail());
                Ok(session.with_permissions(coding.permissions().unwrap()))
            }
        };
        AcpAgent::new(Arc::new(store), open).with_mode(self.mode)
    }

    /// An editor with a new session in the project.
    async fn editor(&self) -> Editor {
        let mut editor = Editor::connect(self.agent()).await;
        editor.new_session(&self.project()).await;
        editor
    }

    /// The user's messages in the latest request.
    fn heard(&self) -> Vec<String> {
        let messages = self.model.requests().pop().unwrap().messages;
        let text = |message| match message {
            Message::User(user) => Some(user.text),
            _ => None,
        };
        messages.into_iter().filter_map(text).collect()
    }

    /// The results in the latest request.
    fn results(&self) -> Vec<String> {
        let messages = self.model.requests().pop().unwrap().messages;
        let text = |message| match message {
            Message::Tool(result) => Some(result.model_text().into_owned()),
            _ => None,
        };
        messages.into_iter().filter_map(text).collect()
    }
}

fn model() -> ScriptedProvider {
    ScriptedProvider::new()
}

fn write(path: &str, content: &str) -> ToolCall {
    ToolCall::new("write_file", json!({"path": path, "content": content}))
}

fn calls(calls: impl Into<Vec<ToolCall>>) -> AssistantMessage {
    AssistantMessage::new("", calls.into())
}

#[track_caller]
fn assert_error(response: &Value, code: i64, words: &str) {
    let error = &response["error"];
    assert_eq!(error["code"], code, "{response}");
    assert!(
        error["message"].as_str().unwrap().contains(words),
        "{response}"
    );
}
