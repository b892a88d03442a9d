//! Each way in which a command can be confined, and a fresh workspace in which to try it.

use std::{env, fs};

use agent_jail::process::{
    Child, Guarantee, Report, Sandbox, SandboxBuilder, SandboxSpec, Session, Tier,
};

use crate::support::*;

/// In a script for [`Trial::meanwhile`], waits until the user has acted.
pub const PAUSE: &str = ": >paused; until test -e resumed; do sleep 0.01; done; rm resumed";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mechanism {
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
    pub mechanism: Mechanism,
    pub landlock_abi: u32,
    pub in_session: bool,
}

impl Setup {
    /// Each tier as the kernel gives it and at each older Landlock version that changes a mechanism, and no
    /// confinement as the control.
    pub fn all() -> impl Iterator<Item = Self> {
        let older = [8, 5, 2].into_iter().filter(|abi| *abi < landlock_abi());
        let versions = [u32::MAX].into_iter().chain(older);
        let tiers = [Mechanism::Best, Mechanism::Broker, Mechanism::Baseline].into_iter();
        let tiers = tiers.flat_map(move |tier| versions.clone().map(move |abi| (tier, abi)));
        let others =
            [Mechanism::NoBroker, Mechanism::Unconfined].map(|mechanism| (mechanism, u32::MAX));
        let setups = tiers.chain(others).flat_map(|(mechanism, landlock_abi)| {
            [false, true].map(|in_session| Self {
                mechanism,
                landlock_abi,
                in_session,
            })
        });
        // Outside a session, this would repeat another setup.
        setups.filter(|setup| setup.in_session || setup.mechanism != Mechanism::NoBroker)
    }

    /// The broker tier and a session on namespaces, with all that the kernel offers.
    pub fn brokered() -> [Self; 2] {
        [(Mechanism::Broker, false), (Mechanism::Best, true)].map(|(mechanism, in_session)| Self {
            mechanism,
            landlock_abi: u32::MAX,
            in_session,
        })
    }

    pub const UNCONFINED: Self = Self {
        mechanism: Mechanism::Unconfined,
        landlock_abi: u32::MAX,
        in_session: false,
    };

    pub fn tier(self) -> Tier {
        match self.mechanism {
            Mechanism::Best => best_tier(),
            Mechanism::NoBroker if has_namespaces() => Tier::Namespaces,
            Mechanism::Broker => Tier::Broker,
            Mechanism::NoBroker | Mechanism::Baseline => Tier::Baseline,
            Mechanism::Unconfined => Tier::Unconfined,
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
            Tier::Baseline => accepting_baseline(builder),
            _ => builder,
        };
        let sandbox = match self.mechanism {
            Mechanism::Best => builder.build(),
            Mechanism::NoBroker => builder
                .without_broker()
                .accept(Guarantee::NewSecrets)
                .build(),
            Mechanism::Broker => builder.broker_only().build(),
            Mechanism::Baseline => builder.without_namespaces().without_broker().build(),
            Mechanism::Unconfined => builder.dangerously_build_unconfined(),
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
