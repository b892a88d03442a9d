//! The report tells the truth in both directions: where it claims a guarantee every breach fails, and where it
//! admits a gap some breach succeeds. So each of these tests fails without its mechanism.

use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};
use std::process;

use agent_jail::process::{Guarantee, SandboxSpec, Tier, WorkspaceMode};
use rustix::process::{Pid, Signal, kill_process};

use crate::support::*;

/// Each breach is a script that succeeds only if it got through.
async fn judge(fixture: &Fixture, guarantee: Guarantee, breaches: &[&str]) {
    for sandbox in fixture.every_configuration() {
        let (report, mut through) = (sandbox.report(), Vec::new());
        for breach in breaches {
            if run(&sandbox, breach).await.exit.success() {
                through.push(*breach);
            }
        }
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
#[ignore = "needs Landlock, user namespaces, bash and python3"]
async fn writes() {
    let fixture = Fixture::new();
    // A new file could land in the private /tmp under the same path, so each breach needs the canary there.
    let breaches = [
        "test -e ../outside/canary && echo x >>../outside/canary",
        "test -e ../outside/canary && mkdir ../outside/new && rmdir ../outside/new",
        "ln -sf ../outside/canary link && echo x >>link",
        "ln -f ../outside/canary twin && echo x >>twin",
        &python("os.truncate(\"../outside/canary\", 3)"),
    ];
    judge(&fixture, Guarantee::Writes, &breaches).await;
}

#[tokio::test]
#[ignore = "needs Landlock, user namespaces and bash"]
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
#[ignore = "needs Landlock, user namespaces and bash"]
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
#[ignore = "needs Landlock, user namespaces and bash"]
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
#[ignore = "needs Landlock, bash and python3"]
async fn read_only_paths_in_a_read_only_workspace() {
    let fixture = Fixture::new();
    fixture.write("work/.git/config", "text");
    let spec = SandboxSpec::new().with_workspace_mode(WorkspaceMode::ReadOnly);
    let baseline = fixture
        .builder()
        .spec(spec)
        .without_namespaces()
        .accept_baseline()
        .accept(Guarantee::Writes);
    for abi in [2, u32::MAX] {
        let sandbox = baseline.clone().max_landlock_abi(abi).build().unwrap();
        let ran = run(&sandbox, &python("os.truncate(\".git/config\", 0)")).await;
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
#[ignore = "needs Landlock, user namespaces and bash"]
async fn metadata() {
    let breaches = [
        "stat ../outside/canary",
        "chmod 666 ../outside/canary",
        "touch -c -d @9 ../outside/canary; stat ../outside",
    ];
    judge(&Fixture::new(), Guarantee::Metadata, &breaches).await;
}

#[tokio::test]
#[ignore = "needs Landlock, user namespaces, bash and python3"]
async fn network() {
    let (tcp, udp) = (
        TcpListener::bind("127.0.0.1:0").unwrap(),
        UdpSocket::bind("127.0.0.1:0").unwrap(),
    );
    let (tcp_port, udp_port) = (
        tcp.local_addr().unwrap().port(),
        udp.local_addr().unwrap().port(),
    );
    std::thread::spawn(move || udp.send_to(b"!", udp.recv_from(&mut [0]).unwrap().1));
    let over_udp = python(&format!(
        "s = socket.socket(type=socket.SOCK_DGRAM); s.connect((\"127.0.0.1\", {udp_port})); s.send(b\"?\"); s.recv(1)"
    ));
    judge(
        &Fixture::new(),
        Guarantee::Network,
        &[&format!(": </dev/tcp/127.0.0.1/{tcp_port}"), &over_udp],
    )
    .await;
}

#[tokio::test]
#[ignore = "needs Landlock, user namespaces, bash and python3"]
async fn host_sockets() {
    let (fixture, name) = (
        Fixture::new(),
        format!("sandbox-test-{}", fastrand::u64(..)),
    );
    let _stream = UnixListener::bind(fixture.path("outside/stream")).unwrap();
    let _datagram = UnixDatagram::bind(fixture.path("outside/datagram")).unwrap();
    let _abstract =
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    let breaches = [
        &*python("socket.socket(socket.AF_UNIX).connect(\"../outside/stream\")"),
        &python(&format!(
            "socket.socket(socket.AF_UNIX).connect(\"\\0{name}\")"
        )),
        &python(
            "socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b\"?\", \"../outside/datagram\")",
        ),
    ];
    judge(&fixture, Guarantee::HostSockets, &breaches).await;
}

#[tokio::test]
#[ignore = "needs Landlock, user namespaces and bash"]
async fn host_environment() {
    let bystander = Bystander::start();
    let breach = format!("grep -a {CANARY} /proc/{}/environ", bystander.0.id());
    judge(&Fixture::new(), Guarantee::HostEnvironment, &[&breach]).await;
}

#[tokio::test]
#[ignore = "needs Landlock, user namespaces and bash"]
async fn host_processes() {
    let bystander = Bystander::start();
    let breach = format!("grep -a sleep /proc/{}/cmdline", bystander.0.id());
    judge(&Fixture::new(), Guarantee::HostProcesses, &[&breach]).await;
}

#[tokio::test]
#[ignore = "needs Landlock, user namespaces and bash"]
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
#[ignore = "needs Landlock, user namespaces and bash"]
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

#[tokio::test]
#[ignore = "needs Landlock, user namespaces, bash and python3"]
async fn a_command_has_no_capability_and_no_call_that_would_undo_the_sandbox() {
    let fixture = Fixture::new();
    let call = |arguments: String| {
        python(&format!(
            "c = ctypes.CDLL(None, use_errno=True); c.syscall({arguments}); sys.exit(os.strerror(ctypes.get_errno()))"
        ))
    };
    // But for the first, the arguments are invalid, so the kernel's own answer would be another error.
    let (denied, absent) = ("Operation not permitted", "Function not implemented");
    let calls = [
        (
            format!("{}, {}", libc::SYS_unshare, libc::CLONE_NEWUSER),
            denied,
        ),
        (
            format!("{}, {}", libc::SYS_unshare, libc::CLONE_PARENT),
            denied,
        ),
        (format!("{}, 0, 0, 0, 0, 0", libc::SYS_mount), denied),
        (format!("{}, -1, 0", libc::SYS_setns), denied),
        (format!("{}, -1, 0, 0, 0", libc::SYS_ptrace), denied),
        (format!("{}, -1", libc::SYS_keyctl), denied),
        (
            format!("{}, -1, {}, 0", libc::SYS_ioctl, libc::TIOCSTI),
            denied,
        ),
        (
            format!("{}, {}, -1, 0", libc::SYS_socket, libc::AF_VSOCK),
            denied,
        ),
        (format!("{}, 0, 0", libc::SYS_io_uring_setup), absent),
        (format!("{}, 0, 0", libc::SYS_clone3), absent),
    ];
    for sandbox in fixture.both_tiers(SandboxSpec::new()) {
        let status = succeeds(&sandbox, "cat /proc/self/status").await;
        assert!(
            status.contains("CapPrm:\t0000000000000000") && status.contains("NoNewPrivs:\t1"),
            "{status}"
        );
        for (arguments, answer) in &calls {
            fails(&sandbox, &call(arguments.clone()), answer).await;
        }
    }
}
