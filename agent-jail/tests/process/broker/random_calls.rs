//! Makes seeded random file system calls in a new folder, and prints each with its result.
//!
//! No path leaves that folder, even with no sandbox: only `k/..` goes up, and no call replaces or moves `k`.

use std::fmt::Debug;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::{env, fs};

use fastrand::Rng;
use rustix::fs::*;
use rustix::io::{Result, fcntl_getfd, read, write};
use rustix::process::{chdir, getegid, umask};
use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities};

use crate::support::{names_in, truncate};

const NAMES: [&str; 4] = ["a", "b", "c", "é f"];
const MODES: [u32; 8] = [0o777, 0o755, 0o755, 0o1700, 0o700, 0o644, 0o500, 0];
const ATTRIBUTES: [&str; 4] = ["user.a", "user.a", "user.b", "nonsense"];
/// Any time that a call sets is before this, and the present is after.
const RECENT: i64 = 1_000_000;

struct Calls {
    random: Rng,
    top: String,
    files: [Option<OwnedFd>; 4],
}

pub fn print(seed: u64, count: usize) {
    // A command has none, so the control must not either.
    let none = CapabilitySet::empty();
    let none = CapabilitySets {
        effective: none,
        permitted: none,
        inheritable: none,
    };
    set_capabilities(None, none).unwrap();
    umask(Mode::from_raw_mode(0o022));
    let start = env::current_dir().unwrap();
    let top = start.join("top");
    fs::create_dir_all(top.join("k")).unwrap();
    fs::create_dir(top.join("a")).unwrap();
    fs::write(top.join("b"), "text").unwrap();
    env::set_current_dir(&top).unwrap();

    let mut calls = Calls {
        random: Rng::with_seed(seed),
        top: top.to_str().unwrap().into(),
        files: Default::default(),
    };
    let mut lines: Vec<_> = (0..count).map(|_| calls.make_one()).collect();
    describe_tree(&top, &mut lines);
    for (number, line) in lines.iter().enumerate() {
        println!(
            "seed {seed} line {number}: {}",
            line.replace(&calls.top, "TOP")
        );
    }
    env::set_current_dir(start).unwrap();
    fs::remove_dir_all(top).unwrap();
}

fn describe_tree(path: &Path, lines: &mut Vec<String>) {
    let stat = lstat(path).unwrap();
    let kind = FileType::from_raw_mode(stat.st_mode);
    lines.push(format!(
        "left {path:?} {} {:?}",
        describe(stat),
        path.read_link().ok()
    ));
    if kind.is_dir() || kind.is_file() {
        fs::set_permissions(path, fs::Permissions::from_mode(0o700)).unwrap();
    }
    if kind.is_file() {
        lines.push(format!("holding {:?}", fs::read(path).unwrap()));
    } else if kind.is_dir() {
        let names = names_in(path);
        names
            .iter()
            .for_each(|name| describe_tree(&path.join(name), lines));
    }
}

fn describe(stat: Stat) -> String {
    let size = FileType::from_raw_mode(stat.st_mode)
        .is_file()
        .then_some(stat.st_size);
    let mode = stat.st_mode;
    let links = stat.st_nlink;
    let time = stat.st_mtime.min(RECENT);
    format!("mode {mode:o}, {links} links, size {size:?}, time {time}")
}

fn line(call: &str, arguments: impl Debug, result: Result<impl Debug>) -> String {
    let result = result.map_err(|errno| errno.to_string());
    let line = format!("{call} {arguments:?} => {result:?}");
    let line = line.replace(&"./".repeat(2048), "TOO LONG");
    // A descriptor's number depends on what the control has inherited.
    let parts = line.split("/fd/");
    let parts = parts.map(|part| part.trim_start_matches(char::is_numeric));
    parts.collect::<Vec<_>>().join("/fd/N")
}

impl Calls {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn mode(&mut self) -> Mode {
        Mode::from_raw_mode(self.pick(&MODES))
    }

    fn slot(&mut self) -> usize {
        self.random.usize(..self.files.len())
    }

    /// Stands for the working directory if the slot is empty or absent.
    fn at(&self, slot: Option<usize>) -> BorrowedFd<'_> {
        let file = slot.and_then(|slot| self.files[slot].as_ref());
        file.map_or(CWD, AsFd::as_fd)
    }

    fn start(&mut self) -> Option<usize> {
        (self.random.u8(..8) == 0).then(|| self.slot())
    }

    fn name(&mut self) -> String {
        let name = self.pick(&NAMES);
        let other = self.pick(&NAMES);
        match self.random.u8(..40) {
            0..6 => format!("{name}/{other}"),
            6..9 => format!("k/{name}"),
            9..11 => format!("{name}/"),
            11 => format!("{name}/."),
            12 => format!(".//{name}"),
            13..16 => format!("{}/{name}", self.top),
            _ => name.into(),
        }
    }

    fn path(&mut self) -> String {
        let name = self.pick(&NAMES);
        let slot = self.slot();
        match (self.random.u8(..60), &self.files[slot]) {
            (0, _) => String::new(),
            (1, _) => "n".repeat(256),
            (2, _) => "./".repeat(2048),
            (3..6, _) => format!("k/../{name}"),
            (6..8, _) => format!("/proc/self/cwd/{name}"),
            (8..10, Some(file)) => format!("/dev/fd/{}/{name}", file.as_raw_fd()),
            _ => self.name(),
        }
    }

    fn at_flags(&mut self, flag: AtFlags) -> AtFlags {
        self.pick(&[AtFlags::empty(), flag])
    }

    fn times(&mut self) -> Timestamps {
        let mut time = || Timespec {
            tv_sec: self.random.i64(0..RECENT),
            tv_nsec: self.pick(&[0, 0, 5, UTIME_NOW, UTIME_OMIT, 2_000_000_000]),
        };
        Timestamps {
            last_access: time(),
            last_modification: time(),
        }
    }

    fn make_one(&mut self) -> String {
        match self.random.u8(..10) {
            0..2 => self.open(),
            2..5 => self.change_names(),
            5..7 => self.change_metadata(),
            7..9 => self.look(),
            _ => self.use_descriptor(),
        }
    }

    fn open(&mut self) -> String {
        let start = self.start();
        let mut path = self.path();
        let mode = self.mode();
        let slot = self.slot();
        if let Some(file) = self.files[slot]
            .as_ref()
            .filter(|_| self.random.u8(..6) == 0)
            .filter(|file| !only_names_a_removed_file(file))
        {
            path = format!("/proc/self/fd/{}", file.as_raw_fd());
        }
        let mut flags = self.pick(&[OFlags::RDONLY, OFlags::WRONLY, OFlags::RDWR]);
        for (flag, one_in) in [
            (OFlags::CREATE, 2),
            (OFlags::CLOEXEC, 2),
            (OFlags::EXCL, 6),
            (OFlags::TRUNC, 6),
            (OFlags::APPEND, 6),
            (OFlags::NOFOLLOW, 6),
            (OFlags::NONBLOCK, 8),
            (OFlags::DIRECTORY, 10),
            (OFlags::PATH, 12),
            (OFlags::TMPFILE, 20),
        ] {
            flags |= if self.random.u8(..one_in) == 0 {
                flag
            } else {
                OFlags::empty()
            };
        }
        let found = statat(self.at(start), &path, AtFlags::empty());
        if found.is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_fifo()) {
            flags |= OFlags::NONBLOCK;
        }
        let result = openat(self.at(start), &path, flags, mode).map(|file| {
            // This flag stays on a descriptor, though it matters only to the open.
            let status =
                fcntl_getfl(&file).map(|flags| flags - OFlags::NOFOLLOW - OFlags::DIRECTORY);
            let opened = (status, fcntl_getfd(&file), fstat(&file).map(describe));
            self.files[slot] = Some(file);
            opened
        });
        line("open", (start, path, flags, mode), result)
    }

    fn change_names(&mut self) -> String {
        let start = self.start();
        let path = self.path();
        let mode = self.mode();
        let second = self.start();
        let other = self.path();
        let target = self.name();
        let follow = self.at_flags(AtFlags::SYMLINK_FOLLOW);
        let plain = RenameFlags::empty();
        let how = self.pick(&[plain, plain, RenameFlags::NOREPLACE, RenameFlags::EXCHANGE]);
        let choice = self.random.u8(..16);
        let at = self.at(start);
        let to = self.at(second);
        let place = (start, &path);
        match choice {
            0..3 => line("mkdir", (place, mode), mkdirat(at, &path, mode)),
            3 => line("mkfifo", (place, mode), mkfifoat(at, &path, mode)),
            4..6 => line("symlink", (&target, place), symlinkat(&target, at, &path)),
            6..8 => {
                let result = linkat(at, &path, to, &other, follow);
                line("link", (place, second, &other, follow), result)
            }
            8..11 => {
                let result = renameat_with(at, &path, to, &other, how);
                line("rename", (place, second, &other, how), result)
            }
            11..14 => line("unlink", place, unlinkat(at, &path, AtFlags::empty())),
            _ => line("rmdir", place, unlinkat(at, &path, AtFlags::REMOVEDIR)),
        }
    }

    fn change_metadata(&mut self) -> String {
        let start = self.start();
        let path = self.path();
        let mode = self.mode();
        let times = self.times();
        let follow = self.at_flags(AtFlags::SYMLINK_NOFOLLOW);
        let name = self.pick(&ATTRIBUTES);
        let how = self.pick(&[XattrFlags::empty(), XattrFlags::CREATE, XattrFlags::REPLACE]);
        let mask = Mode::from_raw_mode(self.pick(&[0, 0o022, 0o077]));
        let folder = self.pick(&["", "", "/k"]);
        let choice = self.random.u8(..12);
        let at = self.at(start);
        let place = (start, &path);
        match choice {
            0..2 => line(
                "chmod",
                (place, mode),
                chmodat(at, &path, mode, AtFlags::empty()),
            ),
            2 => line(
                "chown",
                (place, follow),
                chownat(at, &path, None, Some(getegid()), follow),
            ),
            3..5 => line(
                "utimens",
                (place, &times, follow),
                utimensat(at, &path, &times, follow),
            ),
            5 => line(
                "setxattr",
                (&path, name, how),
                setxattr(&path, name, b"value", how),
            ),
            6 => line(
                "lsetxattr",
                (&path, name, how),
                lsetxattr(&path, name, b"", how),
            ),
            7 => line("removexattr", (&path, name), removexattr(&path, name)),
            8..10 => line("truncate", &path, truncate(&path, choice.into())),
            10 => line("umask", mask, Ok(umask(mask))),
            _ => line("chdir", folder, chdir(format!("{}{folder}", self.top))),
        }
    }

    fn look(&mut self) -> String {
        let start = self.start();
        let path = self.path();
        let name = self.pick(&ATTRIBUTES);
        let follow = self.at_flags(AtFlags::SYMLINK_NOFOLLOW);
        let rights = self.pick(&[
            Access::EXISTS,
            Access::READ_OK,
            Access::WRITE_OK,
            Access::EXEC_OK,
        ]);
        let mut room = vec![0u8; self.pick(&[0, 2, 64, 64])];
        let choice = self.random.u8(..8);
        let at = self.at(start);
        let place = (start, &path);
        match choice {
            0..2 => line(
                "stat",
                (place, follow),
                statat(at, &path, follow).map(describe),
            ),
            2 => {
                let found = statx(at, &path, follow, StatxFlags::BASIC_STATS);
                line(
                    "statx",
                    (place, follow),
                    found.map(|it| (it.stx_mode, it.stx_nlink)),
                )
            }
            3 => line(
                "access",
                (place, rights, follow),
                accessat(at, &path, rights, follow),
            ),
            4 => line("readlink", place, readlinkat(at, &path, Vec::new())),
            5 => line(
                "getxattr",
                (&path, name, room.len()),
                getxattr(&path, name, &mut room[..]),
            ),
            6 => line(
                "llistxattr",
                (&path, room.len()),
                llistxattr(&path, &mut room[..]),
            ),
            _ => line("statfs", &path, statfs(&path).map(|it| it.f_type)),
        }
    }

    fn use_descriptor(&mut self) -> String {
        let slot = self.slot();
        let mode = self.mode();
        let times = self.times();
        let path = self.path();
        let choice = self.random.u8(..9);
        let Some(file) = &self.files[slot] else {
            return self.open();
        };
        match choice {
            0..2 => line("write", slot, write(file, b"data")),
            2 => line("read", slot, read(file, &mut [0; 8])),
            3 => line("fchmod", (slot, mode), fchmod(file, mode)),
            4 => line("futimens", (slot, &times), futimens(file, &times)),
            5 => line("fchown", slot, fchown(file, None, Some(getegid()))),
            6 => line(
                "fsetxattr",
                slot,
                fsetxattr(file, "user.a", b"1", XattrFlags::empty()),
            ),
            7 => {
                let source = format!("/proc/self/fd/{}", file.as_raw_fd());
                let result = linkat(CWD, source, CWD, &path, AtFlags::SYMLINK_FOLLOW);
                line("link descriptor", (slot, &path), result)
            }
            _ => line("close", slot, Ok(self.files[slot].take().is_some())),
        }
    }
}

/// A broker does not open such a descriptor again, as it may be that of a secret which has been replaced.
fn only_names_a_removed_file(file: &OwnedFd) -> bool {
    let name = fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).unwrap();
    fcntl_getfl(file).unwrap().contains(OFlags::PATH) && name.symlink_metadata().is_err()
}
