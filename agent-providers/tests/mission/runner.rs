use std::time::Duration;

use agent_core::capability::{Access, Capability, CodeChange, Rejection, Site, Work};
use agent_core::event::Event;
use agent_core::{CancellationToken, async_trait};
use agent_providers::mission::{
    AgentProvider, Failure, Job, Mission, MissionError, MissionStatus, ProviderRegistry,
};
use serde_json::json;

use crate::support::{
    Doing, Place, Script, assert_done, assert_ended, assert_has, change, doing, manifest, registry,
};

enum Behaviour {
    Declines,
    BreaksOff,
    Hangs,
    NeverStops,
}

#[async_trait]
impl AgentProvider for Behaviour {
    fn accepts(&self, _: &dyn Capability) -> Result<(), Rejection> {
        if let Self::Declines = self {
            Err(Rejection::new("it is too large"))
        } else {
            Ok(())
        }
    }

    async fn perform(&self, job: &Job) -> Result<(), Failure> {
        job.grant()?.jail().write("half", "done").unwrap();
        job.emit(Event::message(job.redactor(), "Begun."));
        match self {
            Self::Hangs => job.stop_token().cancelled().await,
            Self::NeverStops => std::future::pending().await,
            _ => {}
        }
        Ok(())
    }
}

fn behaving(behaviour: Behaviour) -> ProviderRegistry {
    registry(json!({"executables": null}), behaviour)
}

#[tokio::test]
async fn every_ending_leaves_its_receipt() {
    let fatal = |job: &Job| job.emit(Event::error(job.redactor(), "out of credit", true));
    for (registry, task, status, part, changes) in [
        (
            behaving(Behaviour::Declines),
            change(),
            MissionStatus::Refused,
            "declined the task: it is too large",
            0,
        ),
        (
            behaving(Behaviour::BreaksOff),
            CodeChange::new(""),
            MissionStatus::Refused,
            "the task is empty",
            0,
        ),
        (
            behaving(Behaviour::BreaksOff),
            change(),
            MissionStatus::Failed,
            "before its final event",
            1,
        ),
        (
            doing(fatal),
            change(),
            MissionStatus::Failed,
            "out of credit",
            0,
        ),
        (
            doing(|_| panic!("a bug")),
            change(),
            MissionStatus::Failed,
            "Example Agent panicked: a bug",
            0,
        ),
    ] {
        let place = Place::new();
        let finished = place.run(registry, task).await;
        assert_ended(&finished, status, part);
        assert_eq!(finished.receipt.artifacts.len(), changes);
        assert_eq!(
            place.receipts().get(&finished.receipt.id).unwrap(),
            finished.receipt
        );
    }
}

#[tokio::test]
async fn a_mission_can_be_cancelled_time_out_or_be_dropped() {
    let place = Place::new();
    let runner = place.runner(behaving(Behaviour::Hangs));
    let when_begun = || {
        let mission = Mission::new(&place.jail, change());
        let token = CancellationToken::new();
        let fire = token.clone();
        (mission.on_event(move |_| fire.cancel()), token)
    };
    let (mission, begun) = when_begun();
    let cancelled = runner
        .run(mission.cancel_on(begun), "example")
        .await
        .unwrap();
    assert_ended(&cancelled, MissionStatus::Cancelled, "cancelled");
    assert_has(&cancelled.work.diff, "+done");

    let _ = runner
        .run(
            place
                .mission(change())
                .with_timeout(Duration::from_millis(20)),
            "example",
        )
        .await
        .unwrap();
    let (mission, begun) = when_begun();
    assert!(
        begun
            .run_until_cancelled(runner.run(mission, "example"))
            .await
            .is_none()
    );

    let statuses: Vec<_> = place
        .receipts()
        .list()
        .unwrap()
        .map(|receipt| receipt.unwrap().status)
        .collect();
    assert_eq!(
        statuses,
        [
            MissionStatus::Cancelled,
            MissionStatus::TimedOut,
            MissionStatus::Unfinished
        ]
    );
}

#[tokio::test]
async fn an_adapter_that_ignores_the_stop_is_dropped() {
    let place = Place::new();
    let token = CancellationToken::new();
    let mission = Mission::new(&place.jail, change())
        .cancel_on(token.clone())
        .on_event(move |_| token.cancel());
    let finished = place
        .runner(behaving(Behaviour::NeverStops))
        .run(mission, "example")
        .await
        .unwrap();
    assert_ended(&finished, MissionStatus::Cancelled, "cancelled");
}

#[tokio::test]
async fn a_flood_of_calls_reaches_the_listener_and_is_not_all_kept() {
    let place = Place::new();
    let flood = doing(|job| {
        (0..25_000).for_each(|_| job.emit(Event::tool_result(job.redactor(), "1", true, None, "")));
    });
    let kept = place.run(flood, change()).await.work.events.len();
    assert!(
        (24_000..25_000).contains(&kept) && place.events().len() > 25_000,
        "{kept}"
    );
}

#[tokio::test]
async fn an_unknown_provider_starts_nothing() {
    let place = Place::new();
    let runner = place.runner(doing(|_| panic!("started")));
    // Spawning also shows that the future can move between threads.
    let mission = place.mission(change());
    let result = tokio::spawn(async move { runner.run(mission, "other").await })
        .await
        .unwrap();
    assert!(matches!(result, Err(MissionError::Choice(_))));
    assert_eq!(place.receipts().list().unwrap().count(), 0);
}

#[tokio::test]
async fn a_host_brings_its_own_capability() {
    struct Echo;
    #[async_trait]
    impl Capability for Echo {
        fn name(&self) -> &str {
            "echo"
        }
        fn access(&self) -> Access {
            Access::read()
        }
        fn prompt(&self) -> String {
            "hello".into()
        }
        async fn check(&self, work: &Work, site: &dyn Site) -> Result<(), Rejection> {
            let is_same = site.read("word".as_ref(), 5).await? == work.answer.as_bytes();
            if is_same {
                Ok(())
            } else {
                Err(Rejection::new("another word"))
            }
        }
    }
    let place = Place::new();
    let adapter = Doing(|job: &Job| job.emit(Event::message(job.redactor(), &job.task().prompt())));
    let registry = ProviderRegistry::new().with_capability("echo");
    let registry = registry
        .with_provider(manifest(json!({"capabilities": ["echo"]})), adapter)
        .unwrap();
    place.write("word", "hello there");
    assert_done(&place.run(registry.clone(), Echo).await);
    place.write("word", "goodbye");
    assert_ended(
        &place.run(registry, Echo).await,
        MissionStatus::Rejected,
        "another word",
    );
}

#[tokio::test]
#[ignore = "needs the sandbox"]
async fn a_large_prompt_and_a_large_output_do_not_block_each_other() {
    let place = Place::new();
    let script = "yes | head -c 100000 | tr -d '\\n' >&2; head -c 70000000 /dev/zero; echo; wc -c >size; printf 'last'";
    let finished = place
        .run(
            registry(
                json!({}),
                Script(script.into(), |it, _| it.stdin("é".repeat(500_000))),
            ),
            change(),
        )
        .await;
    assert_done(&finished);
    assert_eq!(
        (place.read("size").trim(), &*finished.work.answer),
        ("1000000", "last")
    );
    assert_has(place.events().join("\n"), "over 64 MiB");
}

#[tokio::test]
#[ignore = "needs the sandbox"]
async fn a_stopped_program_has_ended_before_its_changes_are_listed() {
    let place = Place::new();
    let token = CancellationToken::new();
    let script = "trap 'sleep 0.2; touch late; exit' TERM; echo begun; sleep 600 & wait";
    let mission = Mission::new(&place.jail, change())
        .cancel_on(token.clone())
        .on_event(move |_| token.cancel());
    let finished = place
        .runner(registry(json!({}), Script::new(script)))
        .run(mission, "example")
        .await
        .unwrap();
    assert_ended(&finished, MissionStatus::Cancelled, "cancelled");
    assert_eq!(finished.receipt.artifacts[0].path, "late");
}
