//! Each way in which a command can be confined, and a fresh workspace in which to try it.

use std::{env, fs};

use agent_jail::process::{
    Child, Guarantee, Report, Sandbox, SandboxBuilder, SandboxSpec, Session, Tier,
};

use crate::support::*;

/// In a script for [`Trial::meanwhile`], waits until the user has acted.
pub const PAUSE: &str = ": >paused; until test -e resumed; do sleep 0.01; done; rm resumed";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Means {
    /// Whatever the machine gives: namespaces, or the broker in a container.
    Best,
    /// The same, but that a session on namespaces has no broker.
    NoBroker,
    Broker,
    Baseline,
    Unconfined,
}

#[derive(Debug, Clone, Copy)]
pub struct Setup {
    pub means: Means,
    pub landlock_abi: u32,
    pub in_session: bool,
}

impl Setup {
    /// Each tier at each Landlock version that changes a mechanism, and no confinement as the control.
    pub fn all() -> impl Iterator<Item = Self> {
        let tiers = [Means::Best, Means::Broker, Means::Baseline].into_iter();
        let tiers = tiers.flat_map(|means| [u32::MAX, 8, 5, 2].map(|abi| (means, abi)));
        let others = [Means::NoBroker, Means::Unconfined].map(|means| (means, u32::MAX));
        tiers.chain(others).flat_map(|(means, landlock_abi)| {
            [false, true].map(|in_session| Self {
                means,
                landlock_abi,
                in_session,
            })
        })
    }

    /// The broker tier and a session on namespaces, with all that the kernel offers.
    pub fn brokered() -> [Self; 2] {
        [(Means::Broker, false), (Means::Best, true)].map(|(means, in_session)| Self {
            means,
            landlock_abi: u32::MAX,
            in_session,
        })
    }

    pub const UNCONFINED: Self = Self {
        means: Means::Unconfined,
        landlock_abi: u32::MAX,
        in_session: false,
    };

    pub fn tier(self) -> Tier {
        match self.means {
            Means::Best => best_tier(),
            Means::NoBroker if has_namespaces() => Tier::Namespaces,
            Means::Broker => Tier::Broker,
            Means::NoBroker | Means::Baseline => Tier::Baseline,
            Means::Unconfined => Tier::Unconfined,
        }
    }

    /// Whether it is one of the two tiers that confine in full.
    pub fn is_full(self) -> bool {
        matches!(self.tier(), Tier::Namespaces | Tier::Broker)
    }

    /// Only the gaps that its tier is known to have are accepted, so it cannot drop a guarantee unnoticed.
    pub fn build(self, builder: SandboxBuilder) -> Sandbox {
        let builder = builder.max_landlock_abi(self.landlock_abi);
        let builder = match self.tier() {
            Tier::Broker => builder.accept_container(),
            Tier::Baseline if self.landlock_abi < 3 => {
                builder.accept_baseline().accept(Guarantee::Writes)
            }
            Tier::Baseline => builder.accept_baseline(),
            _ => builder,
        };
        let sandbox = match self.means {
            Means::Best => builder.build(),
            Means::NoBroker => builder
                .without_broker()
                .accept(Guarantee::NewSecrets)
                .build(),
            Means::Broker => builder.broker_only().build(),
            Means::Baseline => builder.without_namespaces().without_broker().build(),
            Means::Unconfined => builder.dangerously_build_unconfined(),
        };
        let sandbox = sandbox.unwrap_or_else(|error| panic!("{self:?}: {error}"));
        assert_eq!(sandbox.report().tier(), self.tier(), "{self:?}");
        sandbox
    }

    pub fn trial(self, spec: SandboxSpec) -> Trial {
        self.trial_in(Fixture::new(), spec)
    }

    /// Commands can run this program, as a [`helper`].
    pub fn trial_in(self, fixture: Fixture, spec: SandboxSpec) -> Trial {
        let spec = spec.with_read_grant(env::current_exe().unwrap());
        let sandbox = self.build(fixture.builder().spec(spec));
        self.trial_of(fixture, sandbox)
    }

    pub fn trial_of(self, fixture: Fixture, sandbox: Sandbox) -> Trial {
        Trial {
            setup: self,
            session: self.in_session.then(|| sandbox.session().unwrap()),
            sandbox,
            fixture,
        }
    }
}

pub struct Trial {
    pub setup: Setup,
    pub session: Option<Session>,
    pub sandbox: Sandbox,
    pub fixture: Fixture,
}

impl Trial {
    pub fn all(spec: SandboxSpec) -> impl Iterator<Item = Self> {
        Setup::all().map(move |setup| setup.trial(spec.clone()))
    }

    pub fn report(&self) -> &Report {
        let of_session = self.session.as_ref().map(Session::report);
        of_session.unwrap_or(self.sandbox.report())
    }

    pub async fn spawn(&self, script: &str) -> Child {
        let command = bash(&self.sandbox, script);
        let child = match &self.session {
            Some(session) => session.spawn(command).await,
            None => self.sandbox.spawn(command).await,
        };
        child.unwrap_or_else(|error| panic!("{:?}: {error}", self.setup))
    }

    pub async fn run(&self, script: &str) -> Ran {
        collect(self.spawn(script).await).await
    }

    /// The output of a script that must succeed at every step.
    pub async fn succeeds(&self, script: &str) -> String {
        let ran = self.run(&format!("set -e; {script}")).await;
        assert!(ran.exit.success(), "{script}: {ran:?} in {:?}", self.setup);
        ran.text
    }

    /// Runs a script, and has the user `act` at its [`PAUSE`].
    pub async fn meanwhile(&self, script: &str, act: impl AsyncFnOnce()) -> Ran {
        let child = self.spawn(script).await;
        self.until_made("paused").await;
        act().await;
        self.fixture.write("work/resumed", "");
        collect(child).await
    }

    /// Waits for a file in the workspace, and removes it.
    pub async fn until_made(&self, name: &str) {
        let path = self.fixture.path("work").join(name);
        let what = self.setup;
        let what = format!("`{name}` was made in {what:?}");
        eventually(&what, || fs::remove_file(&path).is_ok()).await;
    }
}
