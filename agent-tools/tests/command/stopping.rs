use agent_core::tool::{ToolContext, ToolExecutor};
use tokio::time::{sleep, timeout};

use crate::*;

/// Writes to `ticks` for ever, from a session of its own.
const TICKER: &str = "echo up; setsid bash -c 'while :; do echo >>ticks; sleep .05; done' & wait";

async fn until_it_exists(path: &Path) {
    let appears = async {
        while !path.exists() {
            sleep(Duration::from_millis(10)).await;
        }
    };
    timeout(PATIENCE, appears).await.unwrap();
}

async fn is_ticking(project: &Project) -> bool {
    let size = || project.path("ticks").metadata().unwrap().len();
    let before = size();
    sleep(Duration::from_millis(500)).await;
    size() > before
}

#[tokio::test]
async fn a_background_process_does_not_hold_the_call() {
    let result = Project::new().sh("sleep 600 & echo ok").await;
    assert_ran(
        &result,
        0,
        "[Processes that it left running were killed.]\nok\n",
    );
}

#[tokio::test]
async fn a_timeout_keeps_the_output_and_ends_the_whole_tree() {
    let project = Project::new();
    let result = bash(
        &project.shell(patient()),
        json!({"command": TICKER, "timeout": "3"}),
    )
    .await;
    assert_fails(&result, "timeout", "[timed out after 3s, and was stopped]");
    assert!(
        body(&result).starts_with("up\n") && result.exit_code().is_none(),
        "{result:?}"
    );
    assert!(!is_ticking(&project).await);
}

#[tokio::test]
async fn every_timeout_is_the_one_that_was_set() {
    let project = Project::new();
    let brief = Duration::from_millis(300);
    let commands = project.commands(allowing(["sleep"]).with_timeout(brief));
    assert_fails(
        &argv(&commands, &["sleep", "600"]).await,
        "timeout",
        "after 300ms",
    );
    for settings in [
        patient().with_timeout(brief),
        patient().with_max_timeout(brief),
    ] {
        let result = bash(&project.shell(settings), json!({"command": "sleep 600"})).await;
        assert_fails(&result, "timeout", "after 300ms");
    }
    let greedy = json!({"command": "sleep 600", "timeout": 1e300});
    let result = bash(&project.shell(patient().with_max_timeout(brief)), greedy).await;
    assert_fails(&result, "timeout", "lowered to its maximum, 300ms");
}

#[tokio::test]
async fn a_cancelled_call_hands_back_its_output_even_if_it_must_be_killed() {
    let project = Project::new();
    let tool = run_shell(&project.sandbox, patient()).unwrap();
    let cx = ToolContext::default();
    assert!(tool.grace() > Duration::from_secs(3));
    let arguments = json!({"command": "trap '' TERM; echo up; touch ready; sleep 600"});
    let cancel = async {
        until_it_exists(&project.path("ready")).await;
        cx.cancellation().cancel();
    };
    let (outcome, ()) = tokio::join!(
        tool.execute(serde_json::from_value(arguments).unwrap(), cx.clone()),
        cancel
    );
    let error = outcome.unwrap_err().to_string();
    assert!(
        error.starts_with("cancelled: [cancelled, and was stopped]") && error.ends_with("up\n"),
        "{error}"
    );
}

#[tokio::test]
async fn a_dropped_call_ends_the_whole_tree() {
    let project = Project::new();
    let tool = run_shell(&project.sandbox, patient()).unwrap();
    let ticks = project.path("ticks");
    let arguments = serde_json::from_value(json!({ "command": TICKER })).unwrap();
    tokio::select! {
        outcome = tool.execute(arguments, ToolContext::default()) => panic!("{outcome:?}"),
        () = until_it_exists(&ticks) => {}
    }
    timeout(PATIENCE / 4, async { while is_ticking(&project).await {} })
        .await
        .unwrap();
}

#[tokio::test]
async fn a_call_that_is_already_cancelled_starts_nothing() {
    let project = Project::unconfined();
    let tool = run_command(&project.sandbox, allowing(["touch"])).unwrap();
    let cx = ToolContext::default();
    cx.cancellation().cancel();
    let arguments = serde_json::from_value(json!({"command": "touch", "args": ["made"]})).unwrap();
    let error = tool.execute(arguments, cx).await.unwrap_err().to_string();
    assert!(
        error.starts_with("cancelled: ") && error.contains("Nothing was run"),
        "{error}"
    );
    assert!(!project.path("made").exists());
}

/// Each end of the pipe waits for the other, so this ends well only if both commands run at once.
#[test]
fn a_running_command_leaves_the_runtimes_blocking_threads_free() {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(1)
        .build();
    runtime.unwrap().block_on(async {
        let project = Project::unconfined();
        let tools = project.commands(allowing(["mkfifo", "cat", "cp"]).with_timeout(PATIENCE / 8));
        project.write("a", "met");
        assert_ran(&argv(&tools, &["mkfifo", "pipe"]).await, 0, "");
        let (read, _) = tokio::join!(
            argv(&tools, &["cat", "pipe"]),
            argv(&tools, &["cp", "a", "pipe"])
        );
        assert_ran(&read, 0, "met");
    });
}

#[test]
fn a_runtime_that_shuts_down_during_a_call_ends_the_command() {
    use tokio::runtime::{Builder, Runtime};

    for mut builder in [Builder::new_current_thread(), Builder::new_multi_thread()] {
        let project = Project::new();
        let runtime = builder.enable_all().build().unwrap();
        let tools = project.shell(patient());
        runtime.spawn(async move { bash(&tools, json!({ "command": TICKER })).await });
        runtime.block_on(until_it_exists(&project.path("ticks")));
        drop(runtime);
        let ends =
            async { timeout(PATIENCE / 4, async { while is_ticking(&project).await {} }).await };
        Runtime::new().unwrap().block_on(ends).unwrap();
    }
}
