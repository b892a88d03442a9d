//! An HTTP service in which each user has an agent, a workspace and a conversation of their own.
//!
//! **It has no authentication**: whoever can reach the port can act as any user. Nor does it set quotas or
//! forget idle users. Add all three before it leaves loopback. On the sandbox's baseline tier, one user's
//! commands cannot read another's files, but can change their modes.

use std::collections::HashMap;
use std::convert::Infallible;
use std::path::{self, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use agent_core::audit::JsonLinesSink;
use agent_core::message::Message;
use agent_core::toolbox::{Proposal, Verdict};
use agent_core::{Agent, CancellationToken, TenantScope, Toolbox, Update, run::Run};
use agent_jail::{fs::Jail, process::Sandbox};
use agent_providers::model::{Model, Preset};
use agent_tools::command::{ShellSettings, run_shell};
use agent_tools::files::FileTools;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Response, Result, Sse, sse};
use axum::{Json, Router, http::StatusCode, routing::post};
use serde_json::json;
use tokio::sync::{Mutex, OwnedMutexGuard, mpsc};

const USAGE: &str = "\
usage: service openai|ollama|anthropic BASE_URL MODEL DIR

Prints its address, a free port of 127.0.0.1. It has no authentication. Both requests stream server-sent events.

  POST /USER/tasks              the body is a task, which continues the user's conversation
  POST /USER/approvals/CALL_ID  the JSON `true` or `false` answers a shell command that waits";

struct Service {
    model: Model,
    dir: PathBuf,
    users: Mutex<HashMap<String, Arc<Mutex<User>>>>,
}

struct User {
    agent: Agent,
    history: Vec<Message>,
    suspended: Option<Box<Run>>,
}

#[tokio::main]
async fn main() -> ExitCode {
    serve()
        .await
        .map_or_else(examples::fail, |()| ExitCode::SUCCESS)
}

async fn serve() -> examples::Result<()> {
    let args: Vec<String> = std::env::args().collect();
    if args.iter().any(|arg| arg == "--help") {
        println!("{USAGE}");
        return Ok(());
    }
    let [_, provider, url, name, dir] = &args[..] else {
        return Err(USAGE.into());
    };
    let model = Model::builder(provider.parse::<Preset>()?)
        .base_url(url)
        .model(name)
        .key_from_env()
        .build()?;
    let routes = Router::new()
        .route("/{user}/tasks", post(start))
        .route("/{user}/approvals/{call}", post(answer))
        .with_state(Arc::new(Service {
            model,
            dir: dir.into(),
            users: Mutex::default(),
        }));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, routes).await?)
}

async fn start(
    service: State<Arc<Service>>,
    Path(name): Path<String>,
    task: String,
) -> Result<Response> {
    let mut user = service.user(name).await?;
    // Ending a run that still waits puts its unanswered call in the audit log.
    if let Some(mut abandoned) = user.suspended.take() {
        abandoned.cancel();
        user.history = user.agent.drive(*abandoned).await.history;
    }
    let run = user.agent.new_run(task).with_history(user.history.clone());
    Ok(stream(user, run))
}

async fn answer(
    service: State<Arc<Service>>,
    Path((name, call)): Path<(String, String)>,
    Json(approved): Json<bool>,
) -> Result<Response> {
    let user = service.user(name.clone()).await?;
    let mut run = *user
        .suspended
        .clone()
        .ok_or((StatusCode::NOT_FOUND, "no call waits for approval"))?;
    let answered = if approved {
        run.approve_as(&call.into(), name)
    } else {
        run.deny_as(&call.into(), name, "The user refused.")
    };
    answered.map_err(|error| (StatusCode::NOT_FOUND, error.to_string()))?;
    Ok(stream(user, run))
}

/// Drives `run` in a task of its own, so that the conversation is kept even if the client leaves.
fn stream(mut user: OwnedMutexGuard<User>, run: Run) -> Response {
    let (sender, mut receiver) = mpsc::unbounded_channel();
    let send = move |name, data| {
        drop(sender.send(sse::Event::default().event(name).data(format!("{data}"))))
    };
    let cancel = CancellationToken::new();
    let cancel_on_drop = cancel.clone().drop_guard();
    tokio::spawn(async move {
        let forward = |update| {
            if let Update::Event(event) = update {
                send("event", json!(event));
            }
        };
        let outcome = user
            .agent
            .drive(run)
            .on_update(forward)
            .cancel_on(cancel)
            .await;
        // An event may be cut short, so whoever approves is shown each call whole.
        let waiting: Vec<_> = outcome
            .suspended
            .iter()
            .flat_map(|run| run.waiting())
            .map(|ask| ask.call)
            .collect();
        (user.history, user.suspended) = (outcome.history, outcome.suspended);
        drop(user);
        send(
            "outcome",
            json!({"status": outcome.status.name(), "text": outcome.text, "waiting": waiting}),
        );
    });
    let events = futures_util::stream::poll_fn(move |context| {
        // The server drops this stream, and the guard with it, when the client disconnects.
        let _guard = &cancel_on_drop;
        receiver
            .poll_recv(context)
            .map(|event| event.map(Ok::<_, Infallible>))
    });
    Sse::new(events)
        .keep_alive(sse::KeepAlive::new())
        .into_response()
}

impl Service {
    /// The user, who is set up on first use and runs one task at a time.
    async fn user(&self, name: String) -> Result<OwnedMutexGuard<User>> {
        if !(1..=32).contains(&name.len())
            || !name.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9'))
        {
            return Err((
                StatusCode::BAD_REQUEST,
                "a user name is 1 to 32 of a-z and 0-9",
            )
                .into());
        }
        let mut users = self.users.lock().await;
        if !users.contains_key(&name) {
            let opened = tokio::task::block_in_place(|| {
                User::open(&name, &self.dir.join(&name), self.model.clone())
            });
            let user =
                opened.map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
            users.insert(name.clone(), Arc::new(Mutex::new(user)));
        }
        Ok(users[&name]
            .clone()
            .try_lock_owned()
            .or(Err((StatusCode::CONFLICT, "this user has a task running")))?)
    }
}

impl User {
    /// The agent reaches only `home/workspace`, so its audit log can lie beside that.
    fn open(name: &str, home: &path::Path, model: Model) -> examples::Result<Self> {
        let workspace = home.join("workspace");
        std::fs::create_dir_all(&workspace)?;
        let jail = Jail::open(workspace)?;
        let sandbox = examples::sandbox(Sandbox::builder(&jail))?;
        let toolbox = Toolbox::new()
            .with_tools(FileTools::new(jail).all())?
            .with_tool(run_shell(&sandbox, ShellSettings::default())?)?
            .with_audit(JsonLinesSink::open(home.join("audit.jsonl"))?)
            .with_scope(TenantScope::new(name, "workspace"))
            .with_user(name)
            .with_policy("shell", |call: &Proposal| match call.tool.name.as_str() {
                "run_shell" => Verdict::Ask("Shell commands need approval.".into()),
                _ => Verdict::Pass,
            });
        Ok(Self {
            agent: Agent::new(model).with_toolbox(toolbox),
            history: Vec::new(),
            suspended: None,
        })
    }
}
