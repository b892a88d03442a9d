//! Images on the path of a call.

use std::sync::Mutex;

use agent_core::audit::MemorySink;
use agent_core::tool::ToolError;
use agent_core::toolbox::{Policy, Proposal};

use crate::*;

/// Changes each result.
struct Amend<F>(F);

#[agent_core::async_trait]
impl<F: Fn(&mut ToolOutput) + Send + Sync> Policy for Amend<F> {
    async fn amend(&self, _: &Proposal<'_>, result: &mut Result<ToolOutput, ToolError>) {
        self.0(result.as_mut().unwrap());
    }
}

async fn amended(amend: fn(&mut ToolOutput)) -> ToolResult {
    let toolbox = camera().with_policy("amend", Amend(amend));
    toolbox.call(&snapping([1]).calls[0]).await
}

#[tokio::test]
async fn a_policy_sees_images_and_what_it_withholds_has_none() {
    let counted = amended(|output| output.text = output.images.len().to_string()).await;
    assert_eq!((counted.text(), counted.images()), ("1", &[shot(1)][..]));
    assert_eq!(
        amended(|output| *output = "Hidden.".into()).await.images(),
        []
    );

    let withheld = amended(|_| panic!("it broke")).await;
    assert_eq!(withheld.error().unwrap().as_str(), "withheld");
    assert_eq!(withheld.images(), []);
}

#[tokio::test]
async fn an_image_that_a_server_could_refuse_becomes_a_note() {
    let mixed = amended(|output| {
        let bad = [
            &b""[..],
            &PNG[..50],
            &png(9000, 9, 0),
            &png(9, 9, Image::MAX_BYTES),
        ];
        output
            .images
            .extend(bad.map(|bytes| Image::new("image/png", bytes)));
    });
    let mixed = mixed.await;
    assert_eq!(mixed.images(), [shot(1)]);
    for words in [
        "2 left out: its content",
        "3 left out: it is cut",
        "8000 pixels",
        "3750000 bytes",
    ] {
        assert_says(mixed.text(), words);
    }

    let many = amended(|output| output.images = (0..23).map(shot).collect()).await;
    assert_eq!(many.images().len(), 20);
    assert_says(many.text(), "3 more left out");
}

#[tokio::test]
async fn updates_and_audit_records_name_an_image_and_hold_none() {
    let audit = MemorySink::new();
    let without_text = Amend(|output: &mut ToolOutput| output.text.clear());
    let toolbox = camera()
        .with_policy("bare", without_text)
        .with_audit(audit.clone());
    let agent = Agent::new(snapping_in_turn([1])).with_toolbox(toolbox);
    let updates = Mutex::new(Vec::new());
    let run = agent
        .run(UserMessage::new("").with_image(shot(0)))
        .on_update(|update| updates.lock().unwrap().push(update));
    assert_eq!(ids(&run.await.history), [0, 1]);

    let seen = json!([*updates.lock().unwrap(), audit.records()]).to_string();
    assert_says(&seen, "[image]");
    assert_says(&seen, "[image/png, 2001x1000,");
    assert_eq!(audit.records().len(), 1);
    assert!(!seen.contains(&shot(1).base64()[..16]), "{seen}");
}

#[tokio::test]
async fn a_screen_that_changes_is_no_repeat() {
    let count = std::sync::atomic::AtomicU32::new(0);
    let next = Amend(move |output: &mut ToolOutput| {
        output.images = vec![shot(
            count.fetch_add(1, std::sync::atomic::Ordering::Relaxed),
        )];
    });
    let changing =
        Agent::new(snapping_in_turn([1; 8])).with_toolbox(camera().with_policy("next", next));
    assert_eq!(changing.run("Go.").await.status, Status::Ok);

    let still = agent(snapping_in_turn([1; 8])).run("Go.").await;
    assert_eq!(
        (still.status, ids(&still.history)),
        (Status::Repeating, vec![1; 5])
    );
}
