//! A conversation with the coding preset. Answers go to standard output, and progress to standard error.

mod approval;
mod input;
mod question;
mod screen;
mod session;
mod state;

use std::process::ExitCode;

use agent_core::Toolbox;
use agent_tools::permissions::Rules;
use approval::Approver;
use examples::ChatFlags;
use input::Input;
use screen::Screen;
use session::Session;
use state::State;

const USAGE: &str = "\
usage: chat --provider openai|ollama|anthropic|responses|google|bedrock --model NAME [FLAGS]

Each line of input is a message to a coding agent, which always has a shell, or one of:

  /undo             take back the last task's messages and file changes
  /redo             take back that undo
  /compact          replace the history with a summary
  /cost             print what the conversation has cost

At a terminal, a line typed during a task steers it, Ctrl-C interrupts it, and Ctrl-D leaves. Otherwise each line waits
for the answer before it, and a call that needs approval is denied.

  --state DIR       keep the conversation there and reopen it; DIR must lie outside the jail";

#[tokio::main]
async fn main() -> ExitCode {
    run()
        .await
        .map_or_else(examples::fail, |()| ExitCode::SUCCESS)
}

async fn run() -> examples::Result<()> {
    let screen = Screen::default();
    let warnings = screen.clone();
    tracing_subscriber::fmt()
        .with_writer(move || warnings.clone())
        .with_max_level(tracing_subscriber::filter::LevelFilter::WARN)
        .with_target(false)
        .without_time()
        .init();

    let flags = ChatFlags::from_env(USAGE)?;
    let model = flags.model()?;
    let sandbox = flags.agent.tools.coding_sandbox(&flags.agent.dir)?;
    let state = State::open(flags.state.as_deref(), &sandbox)?;

    let (ask_user, questions) = question::channel();
    let toolbox = Toolbox::new().with_tool(ask_user)?;
    let rules = match flags.approves_all {
        true => Rules::allow_all(),
        false => Rules::default(),
    };
    let coding = flags.preset(&sandbox, toolbox, rules)?.build()?;
    examples::wait_for_mcp_servers(&coding).await;

    let chat = coding
        .conversation(model, state.store.clone(), State::log())
        .await?;
    chat.set_budget_usd(flags.budget_usd);
    let approver = Approver {
        permissions: coding
            .permissions()
            .ok_or("the preset has no rules")?
            .clone(),
        approves_all: flags.approves_all,
    };
    let input = Input::open(screen.clone())?;
    Session::new(chat, approver, questions, input, screen)
        .run()
        .await
}
