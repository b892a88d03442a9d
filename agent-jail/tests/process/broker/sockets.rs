//! The sockets that the broker tier makes for a command. Each server here is the test's own.

use std::io::IoSlice;
use std::mem::MaybeUninit;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Duration;
use std::{fs, thread};

use agent_jail::process::SandboxSpec;
use rustix::fs::{OFlags, fcntl_getfl};
use rustix::io::{Errno, FdFlags, Result, fcntl_getfd};
use rustix::net::addr::SocketAddrArg;
use rustix::net::netlink::SocketAddrNetlink;
use rustix::net::{
    AddressFamily, SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketAddrUnix,
    SocketFlags, SocketType, bind, connect, getsockname, listen, sendmsg, socket, socket_with,
    sockopt,
};

use super::inside::*;
use crate::support::*;
use crate::trial::PAUSE;

fn stream(family: AddressFamily) -> OwnedFd {
    socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None).unwrap()
}

fn local(port: u16) -> SocketAddrV4 {
    SocketAddrV4::new(Ipv4Addr::LOCALHOST, port)
}

fn port_of(socket: &OwnedFd) -> u16 {
    let address = SocketAddrV4::try_from(getsockname(socket).unwrap());
    address.unwrap().port()
}

/// Listens on a port that others may share.
fn serve_port(port: u16) -> Result<OwnedFd> {
    let socket = stream(AddressFamily::INET);
    sockopt::set_socket_reuseport(&socket, true)?;
    bind(&socket, &local(port))?;
    listen(&socket, 8).map(|()| socket)
}

fn serve_name(address: &SocketAddrUnix) -> Result<OwnedFd> {
    let socket = stream(AddressFamily::UNIX);
    bind(&socket, address)?;
    listen(&socket, 8).map(|()| socket)
}

fn call(family: AddressFamily, address: &impl SocketAddrArg) -> Result<()> {
    connect(stream(family), address)
}

#[tokio::test]
async fn only_streams_and_the_list_of_addresses_are_given() {
    if !is_inside() {
        return broker_tier()
            .trial(SandboxSpec::new())
            .passes_inside()
            .await;
    }
    let datagram = |family| socket(family, SocketType::DGRAM, None);
    refused(datagram(AddressFamily::INET), Errno::PROTONOSUPPORT);
    refused(datagram(AddressFamily::UNIX), Errno::PERM);

    for flags in [
        SocketFlags::empty(),
        SocketFlags::CLOEXEC,
        SocketFlags::NONBLOCK,
    ] {
        let made = socket_with(AddressFamily::INET, SocketType::STREAM, flags, None).unwrap();
        let closes = fcntl_getfd(&made).unwrap().contains(FdFlags::CLOEXEC);
        let never_waits = fcntl_getfl(&made).unwrap().contains(OFlags::NONBLOCK);
        assert_eq!(closes, flags == SocketFlags::CLOEXEC);
        assert_eq!(never_waits, flags == SocketFlags::NONBLOCK);
    }

    // Netlink's port 0 is the kernel. Any other is a process.
    let netlink = || datagram(AddressFamily::NETLINK).unwrap();
    let kernel = SocketAddrNetlink::new(0, 0);
    connect(netlink(), &kernel).unwrap();
    let own = netlink();
    bind(&own, &kernel).unwrap();
    refused(connect(netlink(), &getsockname(&own).unwrap()), Errno::PERM);
}

#[tokio::test]
async fn idle_sockets_are_limited_and_closed_ones_hold_nothing() {
    if !is_inside() {
        return broker_tier()
            .trial(SandboxSpec::new())
            .passes_inside()
            .await;
    }
    let make = || socket(AddressFamily::INET, SocketType::STREAM, None);
    let idle: Vec<_> = (0..128).map(|_| make().unwrap()).collect();
    refused(make(), Errno::MFILE);
    drop(idle);

    // Programs find a free port by binding a socket and closing it. No other test uses this address.
    let address = |port| SocketAddrV4::new(Ipv4Addr::new(127, 0, 0, 77), port);
    let probe = make().unwrap();
    bind(&probe, &address(0)).unwrap();
    let port = port_of(&probe);
    drop(probe);
    bind(make().unwrap(), &address(port)).unwrap();
}

#[tokio::test]
async fn a_closed_port_is_waited_for_while_its_socket_lives_on_elsewhere() {
    if !is_inside() {
        return broker_tier()
            .trial(SandboxSpec::new())
            .passes_inside()
            .await;
    }
    let bind_to = |port| bind(stream(AddressFamily::INET), &local(port));

    let (port, holder) = closed_but_held();
    thread::scope(|scope| {
        scope.spawn(|| {
            thread::sleep(Duration::from_millis(30));
            drop(holder);
        });
        bind_to(port).unwrap();
    });

    let (port, _holder) = closed_but_held();
    refused(bind_to(port), Errno::ADDRINUSE);
}

/// The port of a server that no process of the command has open, and what keeps it alive: a message that nobody reads.
/// A process that the host is starting does the same by accident.
fn closed_but_held() -> (u16, UnixStream) {
    let server = serve_port(0).unwrap();
    let (sender, holder) = UnixStream::pair().unwrap();
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let sockets = [server.as_fd()];
    let mut control = SendAncillaryBuffer::new(&mut space);
    assert!(control.push(SendAncillaryMessage::ScmRights(&sockets)));
    sendmsg(
        sender,
        &[IoSlice::new(b".")],
        &mut control,
        SendFlags::empty(),
    )
    .unwrap();
    (port_of(&server), holder)
}

#[tokio::test]
async fn a_port_is_shared_with_no_server_outside() {
    if !is_inside() {
        let users = serve_port(0).unwrap();
        let trial = broker_tier().trial(SandboxSpec::new());
        trial
            .fixture
            .write("work/port", &port_of(&users).to_string());
        return trial.passes_inside().await;
    }
    let users = fs::read_to_string("port").unwrap().parse().unwrap();
    refused(serve_port(users), Errno::ADDRINUSE);
    refused(call(AddressFamily::INET, &local(users)), Errno::CONNREFUSED);

    let first = serve_port(0).unwrap();
    let own = port_of(&first);
    let _second = serve_port(own).unwrap();
    call(AddressFamily::INET, &local(own)).unwrap();
}

#[tokio::test]
async fn a_port_is_closed_to_commands_once_a_server_outside_joins_it() {
    if is_inside() {
        let own = serve_port(0).unwrap();
        fs::write("port", port_of(&own).to_string()).unwrap();
        let status = std::process::Command::new("sh")
            .args(["-c", PAUSE])
            .status();
        assert!(status.unwrap().success());
        let address = local(port_of(&own));
        return refused(call(AddressFamily::INET, &address), Errno::CONNREFUSED);
    }
    let trial = broker_tier().trial(SandboxSpec::new());
    let mut users = None;
    let join = async || {
        let port = trial.fixture.read("work/port").parse().unwrap();
        users = Some(serve_port(port).unwrap());
    };
    let ran = trial.meanwhile(&helper("inside"), join).await;
    assert!(ran.text.contains(" 1 passed"), "{}", ran.text);
}

#[tokio::test]
async fn a_named_socket_answers_only_if_the_session_made_it() {
    let file = |name| SocketAddrUnix::new(name).unwrap();
    let unlisted = |name: &str| SocketAddrUnix::new_abstract_name(name.as_bytes()).unwrap();
    if !is_inside() {
        let trial = broker_tier().trial(SandboxSpec::new());
        let name = format!("sandbox-test-{}", fastrand::u64(..));
        let _by_name = serve_name(&unlisted(&name)).unwrap();
        let _by_file = UnixListener::bind(trial.fixture.path("work/users")).unwrap();
        trial.fixture.write("work/name", &name);
        return trial.passes_inside().await;
    }
    let call = |address: &SocketAddrUnix| call(AddressFamily::UNIX, address);
    refused(call(&file("users")), Errno::CONNREFUSED);
    refused(serve_name(&file("users")), Errno::ADDRINUSE);
    refused(serve_name(&file("../outside/new")), Errno::ACCESS);
    let own = [file("first"), file("second")];
    let _servers = own.each_ref().map(|name| serve_name(name).unwrap());
    own.iter().try_for_each(call).unwrap();

    let name = unlisted(&fs::read_to_string("name").unwrap());
    refused(call(&name), Errno::CONNREFUSED);
    let server = serve_name(&name).unwrap();
    call(&name).unwrap();
    let read_back = getsockname(&server).unwrap().try_into().unwrap();
    call(&read_back).unwrap();
}

#[tokio::test]
async fn a_call_to_a_busy_server_waits_without_holding_up_the_broker() {
    if !is_inside() {
        return broker_tier()
            .trial(SandboxSpec::new())
            .passes_inside()
            .await;
    }
    let address = SocketAddrUnix::new("socket").unwrap();
    let server = serve_name(&address).unwrap();
    let call_at_once = || {
        let socket = socket_with(
            AddressFamily::UNIX,
            SocketType::STREAM,
            SocketFlags::NONBLOCK,
            None,
        );
        connect(socket?, &address)
    };
    while call_at_once().is_ok() {}
    refused(call_at_once(), Errno::AGAIN);
    thread::scope(|scope| {
        scope.spawn(|| call(AddressFamily::UNIX, &address).unwrap());
        // This only lets the caller be first.
        thread::sleep(Duration::from_millis(30));
        fs::write("served", "").unwrap();
        rustix::net::accept(&server).unwrap();
    });
}
