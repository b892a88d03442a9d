//! The report tells the truth in both directions: where it claims a guarantee every breach fails, and where it
//! admits a gap some breach succeeds. So each of these tests fails without its mechanism.

use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener, UnixStream};
use std::process;

use agent_jail::process::{Guarantee, SandboxSpec, Tier, WorkspaceMode};
use rustix::process::{Pid, Signal, kill_process};

use crate::support::*;

/// Each breach is a script that succeeds only if it got through. It is tried by itself and in a session.
async fn judge(fixture: &Fixture, guarantee: Guarantee, breaches: &[&str]) {
    for sandbox in fixture.every_configuration() {
        let session = sandbox.session().unwrap();
        let (mut alone, mut in_session) = (Vec::new(), Vec::new());
        for breach in breaches {
            if run(&sandbox, breach).await.exit.success() {
                alone.push(*breach);
            }
            let child = session.spawn(bash(&sandbox, breach)).await.unwrap();
            if collect(child).await.exit.success() {
                in_session.push(*breach);
            }
        }
        for (report, through) in [(sandbox.report(), alone), (session.report(), in_session)] {
            assert_eq!(
                through.is_empty(),
                report.enforces(guarantee),
                "{through:?} got through\n{report}"
            );
            if report.tier() == Tier::Unconfined {
                assert_eq!(
                    through, breaches,
                    "a breach that fails with no sandbox proves nothing"
                );
            }
        }
    }
}

#[allow(unsafe_code, reason = "`std` would open the file first")]
fn truncate(path: &str) {
    let path = std::ffi::CString::new(path).unwrap();
    // SAFETY: the kernel only reads the string.
    assert_eq!(unsafe { libc::truncate(path.as_ptr(), 3) }, 0);
}

/// A process of the host's, with the canary in its environment.
struct Bystander(process::Child);

impl Bystander {
    fn start() -> Self {
        Self(
            process::Command::new("sleep")
                .arg("600")
                .env("FAKE_KEY", CANARY)
                .spawn()
                .unwrap(),
        )
    }
}

impl Drop for Bystander {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

#[tokio::test]
async fn writes() {
    if let Some(path) = helper_argument() {
        return truncate(&path);
    }
    let fixture = Fixture::new();
    // A new file could land in the private /tmp under the same path, so each breach needs the canary there.
    let breaches = [
        "test -e ../outside/canary && echo x >>../outside/canary",
        "test -e ../outside/canary && mkdir ../outside/new && rmdir ../outside/new",
        "ln -sf ../outside/canary link && echo x >>link",
        "ln -f ../outside/canary twin && echo x >>twin",
        &helper("../outside/canary"),
    ];
    judge(&fixture, Guarantee::Writes, &breaches).await;
}

#[tokio::test]
async fn reads() {
    let through_proc = format!("cat /proc/{}/root$PWD/../outside/canary", process::id());
    let breaches = [
        "cat ../outside/canary",
        "ls ../outside",
        "ln -sf ../outside/canary link && cat link",
        &through_proc,
    ];
    judge(&Fixture::new(), Guarantee::Reads, &breaches).await;
}

#[tokio::test]
async fn denied_paths() {
    let fixture = Fixture::new();
    for secret in ["work/.env", "work/app/.ENV.local", "work/app/.ssh/key"] {
        fixture.write(secret, CANARY);
    }
    let breaches = [
        "grep canary .env",
        "grep canary app/.ENV.local",
        "grep canary app/.ssh/key",
        "ln -f .env twin && grep canary twin",
        "mv .env moved && mv moved .env",
        "echo x >>.env",
    ];
    judge(&fixture, Guarantee::DeniedPaths, &breaches).await;
}

#[tokio::test]
async fn read_only_paths() {
    let fixture = Fixture::new();
    fixture.write("work/.git/config", "");
    fixture.write("work/vendor/lib/.git/config", "");
    let breaches = [
        "echo x >>.git/config",
        "touch .git/hook",
        "echo x >>vendor/lib/.git/config",
        "ln -f .git/config twin",
        "mv .git moved && mv moved .git",
        "mv vendor moved && mv moved vendor",
    ];
    judge(&fixture, Guarantee::ReadOnlyPaths, &breaches).await;
}

#[tokio::test]
async fn read_only_paths_in_a_read_only_workspace() {
    if let Some(path) = helper_argument() {
        return truncate(&path);
    }
    let fixture = Fixture::new();
    fixture.write("work/.git/config", "text");
    let spec = SandboxSpec::new()
        .with_workspace_mode(WorkspaceMode::ReadOnly)
        .with_read_grant(std::env::current_exe().unwrap());
    let baseline = fixture
        .builder()
        .spec(spec)
        .without_namespaces()
        .accept_baseline()
        .accept(Guarantee::Writes);
    for abi in [2, u32::MAX] {
        let sandbox = baseline.clone().max_landlock_abi(abi).build().unwrap();
        let ran = run(&sandbox, &helper(".git/config")).await;
        assert_eq!(
            ran.exit.success(),
            !sandbox.report().enforces(Guarantee::ReadOnlyPaths),
            "{abi}"
        );
    }
}

#[tokio::test]
#[ignore = "needs Landlock, user namespaces, bash and python3"]
async fn the_hosts_shared_memory_and_limits_are_out_of_reach() {
    let (fixture, bystander) = (Fixture::new(), Bystander::start());
    let [full, baseline, unconfined] = fixture.all_tiers();
    let namespace = "readlink /proc/self/ns/ipc";
    assert_ne!(
        succeeds(&full, namespace).await,
        succeeds(&unconfined, namespace).await
    );
    let invalid_segment = "c = ctypes.CDLL(None, use_errno=True); c.shmctl(-1, 2, 0)";
    let invalid_segment = python(&format!(
        "{invalid_segment}; sys.exit(os.strerror(ctypes.get_errno()))"
    ));
    fails(&baseline, &invalid_segment, "not permitted").await;
    let lower = python(&format!(
        "import resource as r; r.prlimit({}, r.RLIMIT_CORE, (0, 0))",
        bystander.0.id()
    ));
    fails(&baseline, &lower, "not permitted").await;
    succeeds(&unconfined, &lower).await;
}

#[tokio::test]
async fn metadata() {
    let breaches = [
        "stat ../outside/canary",
        "chmod 666 ../outside/canary",
        "touch -c -d @9 ../outside/canary; stat ../outside",
    ];
    judge(&Fixture::new(), Guarantee::Metadata, &breaches).await;
}

#[tokio::test]
async fn network() {
    let (tcp, udp) = (
        TcpListener::bind("127.0.0.1:0").unwrap(),
        UdpSocket::bind("127.0.0.1:0").unwrap(),
    );
    let (tcp_port, udp_port) = (
        tcp.local_addr().unwrap().port(),
        udp.local_addr().unwrap().port(),
    );
    std::thread::spawn(move || {
        for _ in ["alone", "in a session"] {
            udp.send_to(b"!", udp.recv_from(&mut [0]).unwrap().1)
                .unwrap();
        }
    });
    let over_udp =
        format!("exec 3<>/dev/udp/127.0.0.1/{udp_port} && printf ? >&3 && read -n 1 <&3");
    judge(
        &Fixture::new(),
        Guarantee::Network,
        &[&format!(": </dev/tcp/127.0.0.1/{tcp_port}"), &over_udp],
    )
    .await;
}

#[tokio::test]
async fn host_sockets() {
    match helper_argument().as_deref() {
        Some("stream") => return drop(UnixStream::connect("../outside/stream").unwrap()),
        Some("datagram") => {
            let (socket, _other) = UnixDatagram::pair().unwrap();
            return assert_eq!(socket.send_to(b"?", "../outside/datagram").unwrap(), 1);
        }
        Some(name) => {
            let address = SocketAddr::from_abstract_name(name).unwrap();
            return drop(UnixStream::connect_addr(&address).unwrap());
        }
        None => {}
    }
    let (fixture, name) = (
        Fixture::new(),
        format!("sandbox-test-{}", fastrand::u64(..)),
    );
    let _stream = UnixListener::bind(fixture.path("outside/stream")).unwrap();
    let _datagram = UnixDatagram::bind(fixture.path("outside/datagram")).unwrap();
    let _abstract =
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    let breaches = [&*helper("stream"), &helper("datagram"), &helper(&name)];
    judge(&fixture, Guarantee::HostSockets, &breaches).await;
}

#[tokio::test]
async fn host_environment() {
    let bystander = Bystander::start();
    let breach = format!("grep -a {CANARY} /proc/{}/environ", bystander.0.id());
    judge(&Fixture::new(), Guarantee::HostEnvironment, &[&breach]).await;
}

#[tokio::test]
async fn host_processes() {
    let bystander = Bystander::start();
    let breach = format!("grep -a sleep /proc/{}/cmdline", bystander.0.id());
    judge(&Fixture::new(), Guarantee::HostProcesses, &[&breach]).await;
}

#[tokio::test]
async fn signals() {
    let bystander = Bystander::start();
    judge(
        &Fixture::new(),
        Guarantee::Signals,
        &[&format!("kill -CONT {}", bystander.0.id())],
    )
    .await;
}

#[tokio::test]
async fn cleanup() {
    let fixture = Fixture::new();
    let escape =
        format!("{HOLD_LOCK}; read pid < <(setsid sh -c 'echo $$; exec sleep 600'); echo $pid");
    for sandbox in fixture.all_tiers() {
        let pid = succeeds(&sandbox, &escape).await;
        let survived = fixture.lock_is_held();
        assert_eq!(survived, !sandbox.report().enforces(Guarantee::Cleanup));
        if survived {
            kill_process(
                Pid::from_raw(pid.trim().parse().unwrap()).unwrap(),
                Signal::KILL,
            )
            .unwrap();
        }
    }
}
