//! The table of guarantees: each test is a row, which every [`Setup`] is put through.
//!
//! The report tells the truth in both directions: where it claims a guarantee every breach fails, and where it
//! admits a gap some breach succeeds. So each of these tests fails without its mechanism.

mod actions;
mod files;
mod gaps;
mod host;
mod lifetime;
mod network;
mod repository;
mod secrets;

use agent_jail::process::{Guarantee, Tier};

use crate::trial::Trial;

/// What was tried, and whether it got through.
type Outcome = (String, bool);

impl Trial {
    /// Each breach is a script that succeeds only if it got through.
    async fn attempt(&self, breaches: &[&str]) -> Vec<Outcome> {
        let mut outcomes = Vec::new();
        for breach in breaches {
            outcomes.push((breach.to_string(), self.run(breach).await.exit.success()));
        }
        outcomes
    }

    async fn judge(&self, guarantee: Guarantee, breaches: &[&str]) {
        let outcomes = self.attempt(breaches).await;
        self.judge_outcomes(self.report().enforces(guarantee), &outcomes);
    }

    #[track_caller]
    fn judge_outcomes(&self, is_claimed: bool, outcomes: &[Outcome]) {
        let (through, stopped): (Vec<_>, Vec<_>) = outcomes.iter().partition(|(_, got)| *got);
        assert_eq!(
            through.is_empty(),
            is_claimed,
            "{through:#?} got through in {:?}\n{}",
            self.setup,
            self.report()
        );
        assert!(
            self.report().tier() != Tier::Unconfined || stopped.is_empty(),
            "a breach that fails with no sandbox proves nothing: {stopped:#?}"
        );
    }
}
