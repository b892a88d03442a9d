//! A conversation with the coding preset. Answers go to standard output, and progress to standard error.

mod approval;
mod input;
mod options;
mod question;
mod screen;
mod session;
mod state;

use std::process::ExitCode;

use agent_core::Toolbox;
use agent_tools::coding::CodingPreset;
use agent_tools::permissions::Rules;
use approval::Approver;
use input::Input;
use screen::Screen;
use session::Session;
use state::State;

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

    let options = options::parse().map_err(|error| format!("{error}; see --help"))?;
    let mut flags = options.flags;
    let model = flags.model()?;
    let budget = flags.limits.hard_cost_usd.take();
    let sandbox = flags.tools.coding_sandbox(&flags.dir)?;
    let state = State::open(options.state.as_deref(), &sandbox)?;

    let (ask_user, questions) = question::channel();
    let toolbox = flags.audited(Toolbox::new().with_tool(ask_user)?)?;
    let rules = match options.rules {
        Some(file) => Rules::load(file, &sandbox)?,
        None if options.approves_all => Rules::allow_all(),
        None => Rules::default(),
    };
    let mut preset = CodingPreset::in_sandbox(&sandbox)
        .with_toolbox(flags.tools.add_extras(toolbox, Some(&sandbox))?)
        .with_limits(flags.limits)
        .with_rules(rules);
    if options.is_untrusted {
        preset = preset.without_workspace_instructions();
    }
    let coding = preset.build()?;

    let mut chat = coding
        .conversation(model, state.store.clone(), State::log())
        .await?;
    if let Some(dollars) = budget {
        chat = chat.with_budget_usd(dollars);
    }
    let approver = Approver {
        permissions: coding
            .permissions()
            .ok_or("the preset has no rules")?
            .clone(),
        approves_all: options.approves_all,
    };
    let input = Input::open(screen.clone())?;
    Session::new(chat, approver, questions, input, screen)
        .run()
        .await
}
