//! What policies, watchers and the audit log learn of a command.

use agent_core::CancellationToken;
use agent_core::audit::MemorySink;
use agent_core::tool::{Effect, Preview};
use agent_core::toolbox::{PendingCall, Review};

use super::*;

#[tokio::test]
async fn a_command_is_previewed_with_its_program_resolved_and_does_not_run() {
    let project = Project::unconfined();
    let touch = project
        .sandbox
        .program("touch", Trust::UserRuntime)
        .unwrap();
    let path = touch.path().to_str().unwrap();
    let tools = project.commands(allowing(["touch"]));
    for command in ["touch", path] {
        let call = ToolCall::new(
            "run_command",
            json!({"command": command, "args": ["it's here", "", "plain"]}),
        );
        let prepared = tools
            .prepare(PendingCall::new(call), &CancellationToken::new())
            .await;
        let preparation = prepared.preparation().unwrap();
        assert_eq!(preparation.arguments["command"], "touch");
        let command = Effect::Command {
            line: r"touch 'it'\''s here' '' plain".into(),
            folder: ".".into(),
        };
        assert_eq!(preparation.effects, [Effect::Run(path.into()), command]);
        assert_eq!(
            preparation.preview,
            Some(Preview::Command(format!(r"{path} 'it'\''s here' '' plain")))
        );
    }
    assert!(!project.path("plain").exists());
}

#[tokio::test]
async fn output_is_reported_while_the_command_runs_and_is_redacted() {
    let project = Project::unconfined();
    let tools = project.shell(patient());
    let cancel = CancellationToken::new();
    tools.redactor().register("correct-horse");
    let script = r"printf '\033[31mcorrect-'; printf 'horse\033[0m\n'; until [ -e seen ]; do sleep 0.01; done; echo end";
    let call = PendingCall::new(ToolCall::new("run_shell", json!({ "command": script })));
    let Review::Decided(call) = tools.admit(call, &cancel).await else {
        panic!("nothing asks")
    };

    let mut shown = String::new();
    let watch = |update| {
        let agent_core::Update::Progress { text, .. } = update else {
            return;
        };
        shown += &text;
        fs::write(project.path("seen"), "").unwrap();
    };
    tools.perform(call, &cancel, watch).await;

    assert_eq!(shown, "[REDACTED]\nend\n");
}

#[tokio::test]
async fn no_padding_keeps_a_command_out_of_the_audit_log() {
    let project = Project::unconfined();
    let audit = MemorySink::new();
    let shell = project.shell(patient()).with_audit(audit.clone());
    for pad in [
        " ".repeat(4000),
        format!(" # {}\n:", "x".repeat(4000)),
        "; :".repeat(4000),
    ] {
        bash(
            &shell,
            json!({"command": format!("true{pad}; TOKEN=pw123 touch canary; true{pad}")}),
        )
        .await;
    }
    let filler = vec!["x"; 500];
    let words = [
        &["true"],
        &filler[..],
        &["--token", "pw123", "touch", "canary"],
        &filler,
    ]
    .concat();
    argv(
        &project
            .commands(allowing(["true"]))
            .with_audit(audit.clone()),
        &words,
    )
    .await;

    assert_eq!(audit.records().len(), 4);
    for command in audit
        .records()
        .into_iter()
        .map(|record| record.command.unwrap())
    {
        assert!(
            command.contains("[REDACTED] touch canary") && !command.contains("pw123"),
            "{command}"
        );
    }
}

#[tokio::test]
async fn no_mask_keeps_a_command_out_of_the_audit_log() {
    let project = Project::unconfined();
    let audit = MemorySink::new();
    let shell = project.shell(patient()).with_audit(audit.clone());
    for command in [
        "echo a://b;touch${IFS}canary;@c",
        "true token: ; touch canary",
        "TOKEN=\"$(touch canary)\"",
        "# it's a password='\ntouch canary\n# '",
        "echo 'Cookie: a=pw1; b=pw2' token=pw3|touch${IFS}canary",
    ] {
        bash(&shell, json!({ "command": command })).await;
        let record = json!(audit.records().pop()).to_string();
        assert!(
            record.contains("canary") && !record.contains("pw"),
            "{record}"
        );
    }
}
