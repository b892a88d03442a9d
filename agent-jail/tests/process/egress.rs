//! An allowlist, from inside a command. 127.0.0.2 plays the public internet and 127.0.0.1 the private network.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::mpsc;

use agent_jail::net::{NetGuard, NetPolicy};
use agent_jail::process::{Network, SandboxError, SandboxSpec};
use test_support::{Response, Server};

use crate::support::*;

pub const PUBLIC: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 2);

pub fn allowing(hosts: &[&str]) -> SandboxSpec {
    SandboxSpec::new().with_network(Network::Allowlist(
        hosts.iter().map(|host| host.parse().unwrap()).collect(),
    ))
}

pub fn guard() -> NetGuard {
    let names = [
        ("listed.test", PUBLIC),
        ("unlisted.test", PUBLIC),
        ("inner.test", Ipv4Addr::LOCALHOST),
    ];
    let names: HashMap<String, IpAddr> = names
        .map(|(name, address)| (name.into(), address.into()))
        .into();
    NetGuard::new(NetPolicy::default().exempt_range("127.0.0.2/32".parse().unwrap()))
        .with_resolver(names)
}

#[tokio::test]
#[ignore = "needs Landlock, user namespaces, bash and curl"]
async fn only_listed_public_hosts_are_reached_and_each_refusal_is_told() {
    let [listed, other_port] = [(); 2].map(|()| {
        Server::builder()
            .ip(PUBLIC)
            .start(|_| Response::text("hello"))
    });
    let private = Server::start(|_| Response::text(CANARY));
    let fixture = Fixture::new();
    let (tell, told) = mpsc::channel();
    let spec = allowing(&[
        &format!("listed.test:{}", listed.addr().port()),
        "inner.test",
    ]);
    let builder = fixture.builder().spec(spec).net_guard(guard());
    let sandbox = in_full(builder.on_refusal(move |refusal| tell.send(refusal.clone()).unwrap()));

    let url = listed.url_as("listed.test", "/");
    assert_eq!(
        succeeds(
            &sandbox,
            &format!("curl -sS {url}; curl -sS --proxytunnel {url}")
        )
        .await,
        "hellohello"
    );
    let refused = [
        listed.url_as("unlisted.test", "/"),
        other_port.url_as("listed.test", "/"),
        private.url_as("inner.test", "/"),
    ];
    let script = format!("curl -s {0}; curl -s {0}", refused.join(" "));
    let mut child = sandbox.spawn(bash(&sandbox, &script)).await.unwrap();
    child.wait().await.unwrap();

    let codes: Vec<_> = child
        .refusals()
        .iter()
        .map(|refusal| refusal.reason.code())
        .collect();
    assert_eq!(
        codes,
        ["host_not_allowed", "host_not_allowed", "blocked_loopback"]
    );
    assert_eq!(
        told.try_iter().collect::<Vec<_>>(),
        [child.refusals(), child.refusals()].concat()
    );
    assert_eq!(
        [
            listed.connections(),
            other_port.connections(),
            private.connections()
        ],
        [2, 0, 0]
    );
}

#[test]
fn an_allowlist_without_a_network_namespace_cannot_be_accepted() {
    let fixture = Fixture::new();
    let builder = fixture
        .builder()
        .spec(allowing(&["listed.test"]))
        .accept_baseline();
    for built in [
        builder.clone().without_namespaces().build(),
        builder.dangerously_build_unconfined(),
    ] {
        assert!(
            matches!(built, Err(SandboxError::AllowlistUnenforceable(_))),
            "{built:?}"
        );
    }
}
