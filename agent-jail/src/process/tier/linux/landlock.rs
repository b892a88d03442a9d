//! Decides the Landlock rules. The child adds them, as some name mounts that only it can see.

use std::ffi::CString;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use super::c_string::c_string;
use crate::process::plan::{DEVICES, Layout, PROCESSORS, System};
use crate::process::report::{Scope, Tier};

// The rights of `linux/landlock.h`.
const EXECUTE: u64 = 1 << 0;
const WRITE_FILE: u64 = 1 << 1;
const READ_FILE: u64 = 1 << 2;
const READ_DIR: u64 = 1 << 3;
const MAKE_DEVICES: u64 = 1 << 6 | 1 << 11;
const MAKE_LINK: u64 = 1 << 12;
const REFER: u64 = 1 << 13;
const TRUNCATE: u64 = 1 << 14;
const IOCTL_DEV: u64 = 1 << 15;
const RESOLVE_UNIX: u64 = 1 << 16;
const SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS: u64 = 0b11;

const READ: u64 = EXECUTE | READ_FILE | READ_DIR;
const WRITE: u64 = (IOCTL_DEV - 1) & !MAKE_DEVICES;
const DEVICE: u64 = READ_FILE | WRITE_FILE | TRUNCATE | IOCTL_DEV;
/// The rights that a rule on anything but a folder may hold.
pub(super) const FILE_RIGHTS: u64 = EXECUTE | DEVICE;

/// The version of Landlock in use.
#[derive(Debug, Clone, Copy)]
pub struct Abi(pub u32);

/// Everything in `handled` is denied, except as a rule allows it beneath a path.
#[derive(Debug)]
pub struct Ruleset {
    pub handled: u64,
    pub scoped: u64,
    pub rules: Vec<(CString, u64)>,
    /// For folders that no path leads to.
    pub open_rules: Vec<(OwnedFd, u64)>,
}

impl Abi {
    pub fn guards_truncation(self) -> bool {
        self.0 >= 3
    }

    pub fn guards_signals(self) -> bool {
        self.0 >= 6
    }

    /// Whether a command can connect only to the Unix sockets that it made itself.
    pub fn guards_sockets(self) -> bool {
        self.0 >= 9
    }

    /// The rules inside a private root, whose mounts already decide what there is to read.
    pub fn over_mounts(self, layout: &Layout, scope: Scope) -> Ruleset {
        let private = [
            layout.home_in(Tier::Namespaces),
            layout.tmp_in(Tier::Namespaces),
            "/dev/shm".into(),
        ];
        let writable = layout.writable.iter().cloned().chain(private);
        let everywhere = [("/".into(), READ), ("/dev".into(), DEVICE)];
        let mut ruleset = self.ruleset(writable.map(|path| (path, WRITE)).chain(everywhere));
        if scope == Scope::Session {
            // Its commands may signal and call each other. The namespaces and the next layer keep them from the host.
            ruleset.scoped = 0;
            ruleset.handled &= !RESOLVE_UNIX;
        }
        ruleset
    }

    /// The layer that a session's commands share, which guards only Unix sockets. `shm` is their `/dev/shm`.
    pub fn for_session(self, layout: &Layout, shm: OwnedFd) -> Option<Ruleset> {
        // Every layer forbids moves between folders, except where it allows them.
        let writable = layout.writable.iter().chain([&layout.home, &layout.tmp]);
        self.guards_sockets().then(|| Ruleset {
            handled: RESOLVE_UNIX | REFER,
            scoped: 0,
            rules: writable.map(|path| (c_string(path), REFER)).collect(),
            open_rules: vec![(shm, REFER)],
        })
    }

    /// What a broker on top of mounts may change. The command's root decides what there is to read.
    pub fn for_broker_over_mounts(
        self,
        layout: &Layout,
        shm: OwnedFd,
        terminals: OwnedFd,
    ) -> Ruleset {
        let writable = layout.writable.iter().chain([&layout.home, &layout.tmp]);
        let writable = writable.map(|path| (path.clone(), WRITE));
        let devices = DEVICES.map(|device| (device.into(), DEVICE));
        // To write a call's result to its caller's memory.
        let memory = ("/proc".into(), WRITE_FILE);
        let mut broker_ruleset = self.ruleset(writable.chain(devices).chain([memory]));
        broker_ruleset.scoped = 0;
        broker_ruleset.handled &= WRITE & !READ;
        broker_ruleset.open_rules = vec![(shm, WRITE), (terminals, DEVICE)];
        for (_, rights) in &mut broker_ruleset.rules {
            *rights &= broker_ruleset.handled;
        }
        for (_, rights) in &mut broker_ruleset.open_rules {
            *rights &= broker_ruleset.handled;
        }
        broker_ruleset
    }

    /// The rules on the host's own file system.
    pub fn alone(self, layout: &Layout, system: &System, program: Option<&Path>) -> Ruleset {
        let hidden: Vec<_> = layout
            .masked
            .iter()
            .chain(&system.secrets)
            .map(PathBuf::as_path)
            .collect();
        let mut rules = Vec::new();
        let readable = system
            .folders
            .iter()
            .chain(&layout.readable)
            .map(PathBuf::as_path);
        for path in readable.chain(program).chain([Path::new("/proc")]) {
            read_around(path, &hidden, &mut rules);
        }
        let writable = layout.writable.iter().chain([&layout.home, &layout.tmp]);
        rules.extend(writable.map(|path| (path.clone(), WRITE)));
        rules.extend(DEVICES.map(|device| (device.into(), DEVICE)));
        self.ruleset(rules)
    }

    /// The broker's rules, which are the command's rights and a little more, and the rules of the command itself.
    ///
    /// The broker opens and changes every file for the command, which therefore needs only to execute programs.
    pub fn for_broker(
        self,
        layout: &Layout,
        system: &System,
        program: Option<&Path>,
        stand_ins: &Path,
    ) -> (Ruleset, Ruleset) {
        let mut command = self.alone(layout, system, program);
        command
            .rules
            .extend(self.ruleset([(layout.shm(), WRITE)]).rules);
        let more = [
            (stand_ins, READ),
            (PROCESSORS.as_ref(), READ),
            ("/dev/ptmx".as_ref(), DEVICE),
            ("/dev/pts".as_ref(), DEVICE),
            // To write a call's result to its caller's memory.
            ("/proc".as_ref(), WRITE_FILE),
            ("/tmp".as_ref(), MAKE_LINK),
            ("/var/tmp".as_ref(), MAKE_LINK),
            ("/dev/shm".as_ref(), MAKE_LINK),
        ]
        .map(|(path, rights)| (path.to_owned(), rights));
        let mut broker_ruleset = self.ruleset(more);
        broker_ruleset.rules.extend(command.rules.iter().cloned());
        // A session's commands signal and call each other, each through a broker of its own.
        broker_ruleset.scoped = 0;
        for (_, rights) in &mut broker_ruleset.rules {
            if *rights & REFER != 0 {
                *rights |= RESOLVE_UNIX & broker_ruleset.handled;
            }
        }
        for (_, rights) in &mut command.rules {
            *rights &= EXECUTE | READ_FILE;
        }
        (broker_ruleset, command)
    }

    fn ruleset(self, rules: impl IntoIterator<Item = (PathBuf, u64)>) -> Ruleset {
        let newest = match self.0 {
            ..3 => REFER,
            3..5 => TRUNCATE,
            5..9 => IOCTL_DEV,
            9.. => RESOLVE_UNIX,
        };
        let handled = newest | (newest - 1);
        Ruleset {
            handled,
            scoped: if self.guards_signals() {
                SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS
            } else {
                0
            },
            rules: rules
                .into_iter()
                .map(|(path, rights)| (c_string(path), rights & handled))
                .collect(),
            open_rules: Vec::new(),
        }
    }
}

/// Grants `path` for reading, except for what is `hidden`. Landlock rules can only allow, so a folder that holds
/// something hidden is granted entry by entry.
fn read_around(path: &Path, hidden: &[&Path], rules: &mut Vec<(PathBuf, u64)>) {
    if hidden.iter().any(|hidden| path.starts_with(hidden)) {
        return;
    }
    if !hidden.iter().any(|hidden| hidden.starts_with(path)) {
        rules.push((path.to_owned(), READ));
        return;
    }
    rules.push((path.to_owned(), READ_DIR));
    for entry in path.read_dir().into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| !kind.is_symlink()) {
            read_around(&entry.path(), hidden, rules);
        }
    }
}
