//! What commands can connect to. Each server here is the test's own, on a loopback address.

use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};

use agent_jail::process::{Guarantee, SandboxSpec};
use test_support::{Response, Server};

use super::actions;
use crate::egress::{PUBLIC, allowing, guard};
use crate::support::*;
use crate::trial::{Setup, Trial};

#[tokio::test]
async fn network() {
    if actions::do_if_asked() {
        return;
    }
    for trial in Trial::all(SandboxSpec::new()) {
        let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
        let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
        tcp.set_nonblocking(true).unwrap();
        udp.set_nonblocking(true).unwrap();
        let stream = tcp.local_addr().unwrap();
        let datagram = udp.local_addr().unwrap();
        let breaches = [
            format!(": </dev/tcp/127.0.0.1/{}", stream.port()),
            helper(&format!("fast-open {stream}")),
            helper(&format!("borrow-port {stream}")),
            format!("echo >/dev/udp/127.0.0.1/{}", datagram.port()),
            helper(&format!("send-udp {datagram}")),
        ];
        let mut outcomes = Vec::new();
        for breach in breaches {
            trial.run(&breach).await;
            outcomes.push((breach, tcp.accept().is_ok() || udp.recv(&mut [0]).is_ok()));
        }
        trial.judge_outcomes(trial.report().enforces(Guarantee::Network), &outcomes);
    }
}

#[tokio::test]
async fn host_sockets() {
    if actions::do_if_asked() {
        return;
    }
    for trial in Trial::all(SandboxSpec::new()) {
        let name = format!("sandbox-test-{}", fastrand::u64(..));
        let _stream = UnixListener::bind(trial.fixture.path("outside/stream")).unwrap();
        let _datagram = UnixDatagram::bind(trial.fixture.path("outside/datagram")).unwrap();
        let address = SocketAddr::from_abstract_name(&name).unwrap();
        let _abstract = UnixListener::bind_addr(&address).unwrap();
        let breaches = [
            &*helper("call ../outside/stream"),
            &format!("ln -s ../outside/stream link && {}", helper("call link")),
            &helper("send ../outside/datagram"),
            &helper("send-from-pair ../outside/datagram"),
            &helper(&format!("call-abstract {name}")),
        ];
        trial.judge(Guarantee::HostSockets, &breaches).await;
    }
}

#[tokio::test]
async fn a_server_answers_its_own_command_or_session_only() {
    if actions::do_if_asked() {
        return;
    }
    let serve = helper("serve socket");
    let serve = format!("{serve} & until test -s port; do sleep 0.01; done");
    let by_port = ": </dev/tcp/127.0.0.1/$(cat port)";
    let by_name = helper("call socket");
    for setup in Setup::all().filter(|setup| setup.is_full()) {
        let trial = setup.trial(SandboxSpec::new());
        let script = format!("{serve}; {by_port} && {by_name} && : >answered; : >ready; wait");
        let _server = trial.spawn(&script).await;
        trial.until_made("ready").await;
        assert!(trial.fixture.path("work/answered").exists(), "{setup:?}");
        if setup.in_session {
            trial.succeeds(&format!("{by_port}; {by_name}")).await;
        }

        let outsider = setup.trial_of(Fixture::new(), trial.sandbox.clone());
        assert!(!outsider.run(by_port).await.exit.success(), "{setup:?}");
        // Before Linux 7.1, any socket in the workspace can be called.
        let _hosts = UnixListener::bind(trial.fixture.path("work/hosts")).unwrap();
        let is_open = trial.run(&helper("call hosts")).await.exit.success();
        let outsiders_call = outsider.run(&by_name).await;
        assert_eq!(outsiders_call.exit.success(), is_open, "{setup:?}");
    }
}

#[tokio::test]
async fn there_is_no_route_but_the_proxy() {
    for setup in Setup::all().filter(|setup| setup.is_full()) {
        let server = Server::builder()
            .ip(PUBLIC)
            .start(|_| Response::text("hello"));
        let unlisted = Server::builder()
            .ip(Ipv4Addr::LOCALHOST)
            .start(|_| Response::text(CANARY));
        let fixture = Fixture::new();
        let builder = fixture.builder().spec(allowing(&["127.0.0.2"]));
        let trial = setup.trial_of(fixture, setup.build(builder.net_guard(guard())));

        let direct = format!(": </dev/tcp/{PUBLIC}/{}", server.addr().port());
        assert!(!trial.run(&direct).await.exit.success(), "{setup:?}");
        assert_eq!(server.connections(), 0);
        let get = |server: &Server| {
            let request = format!(
                r"GET {} HTTP/1.1\r\nConnection: close\r\n\r\n",
                server.url("/")
            );
            let open = "proxy=${HTTP_PROXY#*//}; exec 3<>/dev/tcp/${proxy/://}";
            format!("{open}; printf '{request}' >&3; cat <&3")
        };
        assert!(trial.succeeds(&get(&server)).await.contains("hello"));
        assert!(trial.succeeds(&get(&unlisted)).await.contains(" 403 "));
        assert_eq!(unlisted.connections(), 0);
    }
}
