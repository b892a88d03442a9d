//! No picture fails more than the task that brought it.

use std::time::Duration;

use agent_core::Outcome;
use agent_core::run::{Run, Step};
use agent_providers::model::Feature;

use crate::*;

fn refusal(status: u16) -> Response {
    Response::json(&json!({"error": {"message": "No, thanks."}})).status(status)
}

/// A server that refuses every request with the image `id`, in words that give no hint.
fn refusing(id: u32, status: u16) -> Server {
    Server::start(move |request| {
        match String::from_utf8_lossy(&request.body).contains(shot(id).base64()) {
            true => refusal(status),
            false => answer(request),
        }
    })
}

async fn after(
    history: Vec<Message>,
    task: impl Into<UserMessage>,
    model: ModelBuilder,
) -> Outcome {
    let agent = agent(model.build().unwrap());
    agent.drive(agent.new_run(task).with_history(history)).await
}

#[track_caller]
fn failure(outcome: &Outcome) -> &ProviderError {
    match &outcome.status {
        Status::ProviderError(error) => error,
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn a_request_that_is_refused_for_a_tools_image_goes_again_without() {
    let on_each_route = ROUTES.map(|route| (route, 400));
    let with_each_status = [404, 413, 415, 422, 500].map(|status| (ROUTES[0], status));
    for (route, status) in on_each_route.into_iter().chain(with_each_status) {
        let server = refusing(2, status);
        let outcome = after(parallel_calls(), showing(9), builder(route, &server)).await;
        assert_eq!(
            (&outcome.status, outcome.turns),
            (&Status::Ok, 2),
            "{route:?}, {status}"
        );
        assert_eq!(ids(&outcome.history), [9]);
        assert_says(
            text_of(&outcome.history[2]),
            "[2 images left out: the server refused",
        );
        assert_says(last_body(&server), shot(9).base64());
    }
}

#[tokio::test]
async fn a_failure_with_another_cause_costs_no_image() {
    for (status, requests) in [(400, 2), (500, 2), (401, 1), (429, 1), (503, 1)] {
        let server = Server::start(move |_| refusal(status));
        let outcome = after(parallel_calls(), "More.", builder(ROUTES[0], &server)).await;
        assert_eq!(
            (failure(&outcome).status, server.request_count()),
            (Some(status), requests)
        );
        assert_eq!(ids(&outcome.history), [1, 2, 3]);
    }
}

#[tokio::test]
async fn an_outage_costs_no_image_that_the_model_has_taken() {
    let outage = ProviderError::new(ErrorKind::Retryable, "Oops.").with_status(500);
    let model = ScriptedProvider::new()
        .turn(snapping([1]))
        .call("other", json!({}))
        .fail(outage)
        .say("Done.");
    let outcome = agent(model).run("Go.").await;
    assert_eq!(
        (failure(&outcome).status, ids(&outcome.history)),
        (Some(500), vec![1])
    );
}

#[test]
fn a_task_that_is_given_up_after_a_refusal_costs_the_next_no_image() {
    let mut first = Run::new("More.").with_history(parallel_calls());
    assert!(matches!(first.step(&[], Duration::ZERO), Step::Ask(_)));
    first.replied(Err(ProviderError::new(ErrorKind::Permanent, "No.")));
    let mut second = Run::new("Again.").following(first);
    let step = second.step(&[], Duration::ZERO);
    assert!(matches!(step, Step::Ask(request) if ids(request.messages) == [1, 2, 3]));
}

#[tokio::test]
async fn new_images_are_shown_after_a_refusal() {
    let refused = ProviderError::new(ErrorKind::Permanent, "No.").with_status(400);
    let model = ScriptedProvider::new()
        .turn(snapping([1]))
        .fail(refused)
        .turn(snapping([2]))
        .say("Done.");
    assert_eq!(agent(model.clone()).run("Go.").await.status, Status::Ok);
    let sent = Vec::from_iter(
        model
            .requests()
            .iter()
            .map(|request| ids(&request.messages)),
    );
    assert_eq!(sent, [vec![], vec![1], vec![], vec![2]]);
}

#[tokio::test]
async fn a_users_bad_image_fails_its_own_task_and_not_the_next() {
    let server = refusing(7, 400);
    let first = after(Vec::new(), showing(7), builder(ROUTES[3], &server)).await;
    assert_eq!(
        (failure(&first).status, server.request_count()),
        (Some(400), 1)
    );

    let second = after(first.history, showing(8), builder(ROUTES[3], &server)).await;
    assert_eq!((second.status, ids(&second.history)), (Status::Ok, vec![8]));
}

#[tokio::test]
async fn a_model_without_vision_refuses_only_the_present_tasks_images() {
    for route in ROUTES {
        let server = Server::start(answer);
        let blind = || builder(route, &server).lacks(Feature::Images);
        let first = after(parallel_calls(), showing(7), blind()).await;
        assert_says(failure(&first), "cannot read images");
        assert_eq!(server.connections(), 0);

        let second = after(first.history, "Then guess.", blind()).await;
        assert_eq!((&second.status, second.turns), (&Status::Ok, 1));
        assert_says(
            last_body(&server),
            r"Look.\n[image left out: this model cannot read images]",
        );

        let third = after(second.history, "Now look.", builder(route, &server)).await;
        assert_eq!(third.status, Status::Ok);
        assert_says(last_body(&server), shot(7).base64());
    }
}

#[tokio::test]
async fn a_users_images_past_the_limits_are_refused_unsent() {
    let heavy = |mebibytes: usize| Image::new("image/png", &png(2000, 9, mebibytes << 20));
    for (images, words) in [
        (vec![heavy(20)], "scale it down"),
        (vec![heavy(1); 50], "fewer or smaller"),
        (vec![shot(1); 501], "fewer or smaller"),
    ] {
        let server = Server::start(answer);
        let task = images
            .into_iter()
            .fold(UserMessage::new("Look."), UserMessage::with_image);
        let first = after(Vec::new(), task, builder(ROUTES[0], &server)).await;
        assert_eq!(
            (failure(&first).kind, server.connections()),
            (ErrorKind::Unsupported, 0)
        );
        assert_says(failure(&first), words);

        let second = after(first.history, "Never mind.", builder(ROUTES[0], &server)).await;
        assert_eq!((second.status, second.turns), (Status::Ok, 1));
    }
}

#[tokio::test]
#[ignore = "needs a live model server"]
async fn a_real_model_that_nobody_declared_blind_is_no_failure() {
    use agent_providers::model::Protocol::{Anthropic, Chat, Ollama, Responses};
    let variable = |name| std::env::var(name).unwrap_or_else(|_| panic!("{name} must be set"));
    let turn = snapping([1]);
    let result = ToolResult::success(&turn.calls[0], "Snapped.")
        .with_images(vec![Image::from_bytes(PNG).unwrap()]);
    let history = vec![
        Message::user("Go."),
        Message::Assistant(turn),
        Message::Tool(result),
    ];
    for (protocol, path) in [
        (Chat, "/v1"),
        (Responses, "/v1"),
        (Anthropic, ""),
        (Ollama, ""),
    ] {
        let model = Model::builder(protocol).base_url(variable("LIVE_MODEL_URL") + path);
        let model = model
            .model(variable("LIVE_MODEL_NAME"))
            .temperature(0.0)
            .max_output_tokens(2)
            .context_window(4096);
        let agent = Agent::new(model.build().unwrap());
        let outcome = agent
            .drive(agent.new_run("Say hello.").with_history(history.clone()))
            .await;
        assert!(
            matches!(outcome.status, Status::Ok | Status::CutOff),
            "{protocol:?}: {outcome:?}"
        );
    }
}
