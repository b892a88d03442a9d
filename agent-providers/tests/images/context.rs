//! Images in the window, in one request, and in the hard budget.

use std::time::Duration;

use agent_core::run::{Run, Step};

use crate::*;

fn sent(model: &ScriptedProvider) -> Vec<Vec<u32>> {
    Vec::from_iter(
        model
            .requests()
            .iter()
            .map(|request| ids(&request.messages)),
    )
}

fn window(tokens: u64) -> Limits {
    Limits::default().with_context_window(tokens)
}

#[tokio::test]
async fn a_long_run_sends_its_newest_twenty_images_and_seldom_rewrites() {
    let model = snapping_in_turn(1..=45);
    let outcome = agent(model.clone()).run(showing(0)).await;
    assert_eq!(outcome.status, Status::Ok);
    assert_says(
        text_of(&outcome.history[2]),
        "[image left out: newer images took its place]",
    );
    let sent = sent(&model);
    for (turn, ids) in (0..).zip(&sent) {
        assert!(
            ids.len() <= 20 && ids[0] == 0 && ids.last() == Some(&turn),
            "{ids:?}"
        );
    }
    let rewrites = sent
        .windows(2)
        .filter(|pair| !pair[1].starts_with(&pair[0]));
    assert_eq!(rewrites.count(), 3);
}

#[tokio::test]
async fn heavy_images_are_held_to_the_bytes_of_a_request() {
    let call =
        |model: ScriptedProvider, id| model.call("snap", json!({"id": id, "padding": 3_000_000}));
    let model = (1..=5).fold(ScriptedProvider::new(), call).say("Done.");
    assert!(agent(model.clone()).run("Go.").await.status.is_ok());
    assert_eq!(
        sent(&model)[3..],
        [[1, 2, 3].as_slice(), &[3, 4], &[3, 4, 5]]
    );
}

#[tokio::test]
async fn of_too_many_at_once_the_first_are_shown_and_the_model_is_told() {
    let model = ScriptedProvider::new().turn(snapping(1..=25)).say("Done.");
    let outcome = agent(model.clone()).run("Go.").await;
    assert_eq!(sent(&model)[1], Vec::from_iter(1..=20));
    assert_says(
        text_of(&outcome.history[26]),
        "ask for fewer or smaller ones",
    );
}

#[tokio::test]
async fn a_tasks_own_images_all_stay_and_a_tool_can_still_show_one() {
    let task = (1..=30)
        .map(shot)
        .fold(UserMessage::new("Look."), UserMessage::with_image);
    let model = snapping_in_turn([31]);
    assert!(agent(model.clone()).run(task).await.status.is_ok());
    assert_eq!(sent(&model)[1], Vec::from_iter(1..=31));
}

#[tokio::test]
async fn old_results_lose_their_images_before_anything_else_goes() {
    let model = snapping_in_turn(2..=12);
    let agent = agent(model.clone()).with_limits(window(16_000));
    let earlier = vec![
        Message::User(showing(0)),
        Message::Assistant(AssistantMessage::new("Seen.", vec![])),
    ];
    let outcome = agent
        .drive(agent.new_run(showing(1)).with_history(earlier))
        .await;
    assert_eq!((&outcome.status, outcome.history.len()), (&Status::Ok, 26));
    assert_says(
        text_of(&outcome.history[4]),
        "Snapped.\n[image left out: there was no room",
    );
    for (turn, ids) in (1..).zip(sent(&model)) {
        assert!(
            ids.len() <= 7 && ids.starts_with(&[0, 1]) && ids.last() == Some(&turn),
            "{ids:?}"
        );
    }
}

#[tokio::test]
async fn a_small_window_gets_as_many_of_the_newest_images_as_fit() {
    for (tokens, shown) in [(8_000, vec![1, 2]), (2_000, vec![])] {
        let model = ScriptedProvider::new().turn(snapping(1..=6)).say("Done.");
        let outcome = agent(model.clone())
            .with_limits(window(tokens))
            .run("Go.")
            .await;
        assert_eq!((&outcome.status, &sent(&model)[1]), (&Status::Ok, &shown));
        assert_says(
            text_of(&outcome.history[7]),
            "no room in the context window",
        );
    }
}

#[test]
fn a_hard_budget_counts_the_most_that_an_image_can_cost() {
    let is_sent = |model: &str, side: Option<u32>, budget: f64| {
        let image = side.map(|side| Image::new("image/png", &png(side, side, 0)));
        let task = image
            .into_iter()
            .fold(UserMessage::new("Look."), UserMessage::with_image);
        let mut run = Run::new(task).with_limits(Limits::default().with_hard_cost_usd(budget));
        let model = Model::new(Preset::OPENAI_RESPONSES, model, "made-up").unwrap();
        run.check_model(&model.info(run.settings()));
        matches!(run.step(&[], Duration::ZERO), Step::Ask(_))
    };
    // At $2.50 for a million tokens, $0.02 buys 8,000, and the shortest reply costs 1,536 of them.
    assert!(is_sent("gpt-5.4", None, 0.02) && !is_sent("gpt-5.4", Some(100), 0.02));
    assert!(is_sent("gpt-5.4", Some(100), 0.03) && !is_sent("gpt-5.4", Some(4000), 0.03));
    // This model bills up to $0.0072 for an image.
    assert!(
        !is_sent("gpt-4o-mini", Some(2000), 0.007) && is_sent("gpt-4o-mini", Some(2000), 0.008)
    );
}
