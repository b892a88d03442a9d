//! Creates a set of namespaces, for one command or for a session.
//!
//! The first child enters them and starts the others as children of the host: PID 1, which builds a root and
//! becomes `cat`, and then the command if there is one.

use std::ffi::CStr;
use std::net::{Ipv4Addr, SocketAddrV4, TcpListener};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::fs::{CWD, Mode, OFlags, open};
use rustix::io::{Errno, write};
use rustix::net::{self, AddressFamily, SocketFlags, SocketType};
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::{RawPid, getegid, geteuid};

use super::confine::{self, Confinement, Exec, Run};
use super::failure::{Failed, Outcome, Step};
use super::mount::locate;
use super::vfork::{Stack, adopt, finish, vfork};
use super::{overmounts, root, sys};
use crate::process::plan::PROXY_PORT;
use crate::process::running::leader::Leader;
use crate::process::running::namespace::PidNamespace;
use crate::process::running::procfs::Procfs;
use crate::process::tier::linux::c_string::c_string;
use crate::process::tier::linux::errno::replace_errno;
use crate::process::tier::linux::mounts::{Mount, Overmounts, Root};

const NAMESPACES: i32 =
    libc::CLONE_NEWUSER | libc::CLONE_NEWNS | libc::CLONE_NEWNET | libc::CLONE_NEWIPC;

/// What a session's commands join, in this order. The first gives the right to join the others.
const JOINED: [&CStr; 4] = [
    c"/proc/self/ns/user",
    c"/proc/self/ns/pid_for_children",
    c"/proc/self/ns/net",
    c"/proc/self/ns/ipc",
];

/// The namespaces to create.
pub struct Isolation {
    init: Exec,
    proxied: bool,
    root: Vec<Mount>,
    id_files: [(&'static CStr, String); 3],
}

impl Isolation {
    pub fn new(cat: &Path, proxied: bool, root: &Root) -> Self {
        let unchanged = |id: u32| format!("{id} {id} 1");
        Self {
            init: Exec::init(cat),
            proxied,
            root: root.mounts(),
            id_files: [
                (c"/proc/self/setgroups", "deny".into()),
                (c"/proc/self/uid_map", unchanged(geteuid().as_raw())),
                (c"/proc/self/gid_map", unchanged(getegid().as_raw())),
            ],
        }
    }
}

/// The host's hold on a set of namespaces.
#[derive(Debug)]
pub struct NamespaceSet {
    pub pid: PidNamespace,
    pub proxy: Option<TcpListener>,
    /// The folder that holds their `proc` and `dev/pts`.
    pub top: OwnedFd,
    /// For a session, the namespaces that its commands join.
    pub joined: Vec<OwnedFd>,
}

/// What the namespaces are for.
#[derive(Clone, Copy)]
enum Purpose<'a> {
    Command(&'a Overmounts<'a>, Option<&'a Run<'a>>),
    /// PID 1 makes these mounts in this folder, and then leaves for a mount namespace of its own.
    Session(&'a CStr, &'a [Mount]),
}

/// What the children leave for the host. The first shares its descriptors, in order to open these.
#[derive(Default)]
struct Created {
    /// These two are 0 until there is a child to reap.
    init: RawPid,
    command: RawPid,
    mounts: Option<OwnedFd>,
    top: Option<OwnedFd>,
    listener: Option<OwnedFd>,
    joined: [Option<OwnedFd>; JOINED.len()],
}

/// Starts a command in namespaces of its own. Its PID namespace cannot end until the leader has been reaped.
pub fn isolated(
    isolation: &Isolation,
    overmounts: &Overmounts<'_>,
    confinement: &Confinement,
    run: Option<&Run<'_>>,
) -> Result<(Leader, NamespaceSet), Failed> {
    let (leader, namespaces) = create(isolation, Purpose::Command(overmounts, run), confinement)?;
    Ok((
        leader.ok_or(Errno::SRCH).step("start a process")?,
        namespaces,
    ))
}

/// Creates the namespaces of a session. Its mount namespace is the host's, with `staged` beneath `stage`.
pub fn create_for_session(
    isolation: &Isolation,
    stage: &Path,
    staged: &[Mount],
    confinement: &Confinement,
) -> Result<NamespaceSet, Failed> {
    let stage = c_string(stage);
    let (_, namespaces) = create(isolation, Purpose::Session(&stage, staged), confinement)?;
    Ok(namespaces)
}

fn create(
    isolation: &Isolation,
    purpose: Purpose<'_>,
    confinement: &Confinement,
) -> Result<(Option<Leader>, NamespaceSet), Failed> {
    // Declared first, so that they outlast any child that has to be killed below.
    let mut stack = Stack::new()?;
    let mut inner_stack = Stack::new()?;
    let mut created = Created::default();
    let (lifeline, held) = pipe_with(PipeFlags::CLOEXEC).step("create a pipe")?;
    let mut first = 0;
    let job = || {
        enter(isolation, &mut created)?;
        start_children(
            isolation,
            purpose,
            confinement,
            lifeline.as_fd(),
            &mut inner_stack,
            &mut created,
        )
    };
    // SAFETY: the job only makes system calls.
    let outcome = unsafe { vfork(NAMESPACES | libc::CLONE_FILES, &mut stack, &mut first, job) };
    let finished = finish(adopt(first).as_mut());
    // On an error these are killed and reaped in reverse order, since PID 1 cannot exit until the command is reaped.
    let mut init = adopt(created.init);
    let command = adopt(created.command);
    outcome?;
    finished?;
    let (Some(mounts), Some(top)) = (created.mounts.take(), created.top.take()) else {
        // PID 1 was killed before it had built the root.
        finish(init.as_mut())?;
        return Err(Errno::SRCH).step("build the root")?;
    };
    let proc = Procfs::at(&top, "proc").step("open /proc")?;
    let init = init.ok_or(Errno::SRCH).step("start a process")?;
    let namespaces = NamespaceSet {
        pid: PidNamespace::new(init, proc, mounts, held),
        proxy: created.listener.take().map(Into::into),
        top,
        joined: created.joined.into_iter().flatten().collect(),
    };
    Ok((command, namespaces))
}

/// Sets up the namespaces that the first child was started in.
fn enter<'a>(isolation: &'a Isolation, created: &mut Created) -> Outcome<'a> {
    for (path, text) in &isolation.id_files {
        let file = open(*path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty());
        // A kernel without the file has no user namespaces, or no `/proc` through which to set one up.
        let file = file.map_err(replace_errno(Errno::NOENT, Errno::NOSYS));
        file.and_then(|file| write(file, text.as_bytes()))
            .step_on("write", path)?;
    }
    let mounts = open(c"/proc/self/ns/mnt", OFlags::CLOEXEC, Mode::empty());
    created.mounts = Some(mounts.step("open the mount namespace")?);
    let socket = net::socket_with(
        AddressFamily::INET,
        SocketType::STREAM,
        SocketFlags::CLOEXEC,
        None,
    );
    let socket = socket.step("open a socket")?;
    sys::raise_loopback(socket.as_fd()).step("bring up the private loopback")?;
    if isolation.proxied {
        let bound = net::bind(&socket, &SocketAddrV4::new(Ipv4Addr::LOCALHOST, PROXY_PORT));
        bound
            .and_then(|()| net::listen(&socket, 1024))
            .step("listen for the proxy")?;
        created.listener = Some(socket);
    }
    sys::unshare(libc::CLONE_NEWPID).step("create a PID namespace")
}

fn start_children<'a>(
    isolation: &'a Isolation,
    purpose: Purpose<'a>,
    confinement: &'a Confinement,
    lifeline: BorrowedFd<'_>,
    stack: &mut Stack,
    created: &mut Created,
) -> Outcome<'a> {
    let mut is_built = false;
    let init = || {
        mount_all(isolation, purpose)?;
        is_built = true;
        confine::init(confinement, &isolation.init, lifeline)
    };
    // PID 1 gets descriptors of its own. In the host's table, another thread's child could copy one and so
    // keep a mount busy.
    // SAFETY: the job only makes system calls, and `create` reaps the child before it frees anything.
    unsafe { vfork(libc::CLONE_PARENT, stack, &mut created.init, init) }?;
    if !is_built {
        return Ok(());
    }
    match purpose {
        Purpose::Command(_, run) => {
            // Changing the root has moved this process too.
            created.top = Some(locate(CWD, c"/").step("open the root")?);
            let command = || confine::command(confinement, run, None);
            // SAFETY: as for PID 1.
            unsafe { vfork(libc::CLONE_PARENT, stack, &mut created.command, command) }
        }
        Purpose::Session(stage, _) => {
            created.top = Some(locate(CWD, stage).step_on("open", stage)?);
            for (path, namespace) in JOINED.into_iter().zip(&mut created.joined) {
                *namespace =
                    Some(open(path, OFlags::CLOEXEC, Mode::empty()).step_on("open", path)?);
            }
            Ok(())
        }
    }
}

fn mount_all<'a>(isolation: &'a Isolation, purpose: Purpose<'a>) -> Outcome<'a> {
    root::make_private()?;
    match purpose {
        Purpose::Command(overmounts, _) => {
            root::build(&isolation.root)?;
            overmounts::apply(overmounts)
        }
        Purpose::Session(stage, staged) => {
            root::fill(locate(CWD, stage).step_on("open", stage)?.as_fd(), staged)?;
            sys::unshare(libc::CLONE_NEWNS).step("create a mount namespace")?;
            root::build(&isolation.root)
        }
    }
}
