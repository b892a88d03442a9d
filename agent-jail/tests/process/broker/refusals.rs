//! Calls on files that a command may not change. Programs go by the error, so each is the one that a mount would give.

use std::io::Read;
use std::os::unix::fs::{MetadataExt, symlink};
use std::os::unix::net::UnixListener;
use std::time::Duration;
use std::{env, fs, thread};

use agent_jail::process::{Limit, SandboxSpec};
use rustix::fs::{
    AtFlags, CWD, FileType, Mode, OFlags, RenameFlags, chmod, fchmod, link, linkat, mkdir,
    mkfifoat, mknodat, rename, renameat_with, rmdir, unlink,
};
use rustix::io::Errno;

use super::inside::*;
use crate::support::*;
use crate::trial::{Setup, Trial};

const READ: OFlags = OFlags::RDONLY;
const WRITE: OFlags = OFlags::WRONLY;
const CREATE: OFlags = OFlags::CREATE;

/// In the workspace `conf/locked` is read-only, and `.ssh` and `masked` are hidden. Beside it `cache` is writable.
fn trial(setup: Setup) -> Trial {
    let fixture = Fixture::new();
    for name in ["plain", "conf/locked/file", ".ssh/key", "build/out/file"] {
        fixture.write(&format!("work/{name}"), "text");
    }
    fixture.write("cache/entry", "");
    fixture.write("work2/file", "");
    fixture.write("work/masked/file", CANARY);
    symlink("file", fixture.path("work/conf/locked/link")).unwrap();
    let spec = SandboxSpec::new()
        .with_read_only_path("conf/locked")
        .with_masked_path("masked")
        .with_write_grant("build/out")
        .with_write_grant(fixture.path("cache"))
        .with_limit(Limit::FileSizeMb, 1);
    setup.trial_in(fixture, spec)
}

#[tokio::test]
async fn a_read_only_file_opens_only_for_reading() {
    if !is_inside() {
        for trial in Setup::brokered().map(trial) {
            trial.passes_inside().await;
            let locked = trial.fixture.path("work/conf/locked");
            assert_eq!(names_in(locked), ["file", "link"]);
            assert_eq!(trial.fixture.read("work/conf/locked/file"), "text");
        }
        return;
    }
    let file = "conf/locked/file";
    open(file, READ).unwrap();
    open(file, READ | CREATE).unwrap();
    refused(open(file, WRITE), Errno::ROFS);
    refused(open(file, OFlags::RDWR), Errno::ROFS);
    refused(open(file, READ | OFlags::TRUNC), Errno::ROFS);
    refused(open(file, READ | CREATE | OFlags::EXCL), Errno::EXIST);
    refused(open(file, WRITE | OFlags::DIRECTORY), Errno::NOTDIR);
    refused(open("conf/locked/link", WRITE), Errno::ROFS);
    refused(
        open("conf/locked/link", WRITE | OFlags::NOFOLLOW),
        Errno::LOOP,
    );
    refused(open("conf/locked", WRITE), Errno::ISDIR);
    refused(open("conf/locked", WRITE | OFlags::TMPFILE), Errno::ROFS);
    refused(open("conf/locked/new", WRITE), Errno::NOENT);
    refused(open("conf/locked/new", WRITE | CREATE), Errno::ROFS);
    refused(open("conf/locked/new", READ | CREATE), Errno::ROFS);
    open("/dev/null", WRITE | CREATE).unwrap();
}

#[tokio::test]
async fn a_protected_name_is_not_made_moved_or_removed() {
    if !is_inside() {
        for trial in Setup::brokered().map(trial) {
            trial.passes_inside().await;
        }
        return;
    }
    let file = "conf/locked/file";
    let new = "conf/locked/new";
    refused(mkdir(new, Mode::RWXU), Errno::ROFS);
    refused(mkdir(file, Mode::RWXU), Errno::EXIST);
    refused(mkdir("conf/locked/.", Mode::RWXU), Errno::EXIST);
    refused(unlink(file), Errno::ROFS);
    refused(chmod(file, Mode::RWXU), Errno::ROFS);
    refused(rename(file, "moved"), Errno::ROFS);
    refused(rename("plain", file), Errno::ROFS);
    refused(rename("plain", new), Errno::ROFS);
    refused(link("plain", new), Errno::ROFS);
    refused(link(file, "twin"), Errno::XDEV);
    for pinned in ["conf", "conf/locked", ".ssh", "build", "build/out"] {
        refused(rename(pinned, "moved"), Errno::BUSY);
        refused(rmdir(pinned), Errno::BUSY);
    }
    refused(rename("plain", "../cache/plain"), Errno::XDEV);
    refused(link("plain", "../cache/plain"), Errno::XDEV);
    for existing in env::current_dir().unwrap().ancestors().take(2) {
        refused(mkdir(existing, Mode::RWXU), Errno::EXIST);
    }

    // Names that only begin alike are free.
    for free in ["con", "conf/lock", "conf/locked2", "../cache/new"] {
        mkdir(free, Mode::RWXU).unwrap();
        rmdir(free).unwrap();
    }
}

#[tokio::test]
async fn what_lies_outside_is_denied_and_not_called_read_only() {
    if !is_inside() {
        return trial(broker_tier()).passes_inside().await;
    }
    let canary = "../outside/canary";
    refused(open(canary, READ), Errno::ACCESS);
    refused(open(canary, WRITE), Errno::ACCESS);
    refused(open("../outside", READ), Errno::ACCESS);
    refused(open("../outside/new", READ), Errno::NOENT);
    refused(open("../outside/new", WRITE | CREATE), Errno::ACCESS);
    refused(mkdir("../outside/new", Mode::RWXU), Errno::ACCESS);
    refused(chmod(canary, Mode::RWXU), Errno::ACCESS);
    refused(unlink(canary), Errno::ACCESS);
    refused(chmod("../work2/file", Mode::RWXU), Errno::ACCESS);
}

#[tokio::test]
async fn a_hidden_file_is_untouched_through_its_other_name() {
    if !is_inside() {
        let trial = trial(broker_tier());
        let secret = trial.fixture.write("work/.env", CANARY);
        fs::hard_link(secret, trial.fixture.path("work/twin")).unwrap();
        return trial.passes_inside().await;
    }
    refused(open("twin", READ), Errno::ACCESS);
    refused(truncate("twin", 0), Errno::ROFS);
    refused(rename("twin", "moved"), Errno::BUSY);
    refused(link("twin", "third"), Errno::XDEV);

    // An ordinary file is emptied only if that is asked for.
    open("plain", WRITE).unwrap();
    assert_eq!(fs::read("plain").unwrap(), b"text");
}

#[tokio::test]
async fn the_broker_makes_only_the_kinds_sizes_and_modes_that_a_command_may() {
    if !is_inside() {
        return trial(broker_tier()).passes_inside().await;
    }
    // Device 0 is a whiteout, which the kernel lets anyone make.
    let make = |kind| mknodat(CWD, "node", kind, Mode::RUSR, 0);
    refused(make(FileType::CharacterDevice), Errno::PERM);
    let leaving_one = renameat_with(CWD, "plain", CWD, "moved", RenameFlags::WHITEOUT);
    refused(leaving_one, Errno::PERM);

    truncate("plain", 1 << 20).unwrap();
    refused(truncate("plain", (1 << 20) + 1), Errno::FBIG);
    refused(truncate("plain", -1), Errno::INVAL);

    refused(chmod("plain", Mode::RWXU | Mode::SGID), Errno::PERM);
    chmod("build", Mode::RWXU | Mode::SGID).unwrap();
    assert_eq!(fs::metadata("build").unwrap().mode() & 0o7777, 0o2700);

    // The host's umask plays no part.
    rustix::process::umask(Mode::empty());
    mkdir("shared", Mode::from_raw_mode(0o777)).unwrap();
    assert_eq!(fs::metadata("shared").unwrap().mode() & 0o777, 0o777);
}

#[tokio::test]
async fn a_removed_file_of_a_sensitive_name_gives_no_more_than_its_descriptor() {
    if !is_inside() {
        for trial in Setup::brokered().map(trial) {
            trial.passes_inside().await;
        }
        return;
    }
    let removed = |name, flags| {
        fs::write(name, "text").unwrap();
        let file = open(name, flags).unwrap();
        unlink(name).unwrap();
        file
    };
    for (name, flags, allowed) in [
        ("own.env", READ, [true, false, false]),
        ("own.env", WRITE, [false, true, false]),
        ("own.env", OFlags::RDWR, [true, true, true]),
        ("own.env", OFlags::PATH, [false, false, false]),
        ("ordinary", READ, [true, true, true]),
    ] {
        let file = removed(name, flags);
        let reopens = |flags| open(&through_proc(&file), flags).is_ok();
        let reopened = [READ, WRITE, OFlags::RDWR].map(reopens);
        assert_eq!(reopened, allowed, "{name}, {flags:?}");
    }
    // A secret manager may serve a file through a FIFO. A pipe has no name, and is the command's own.
    mkfifoat(CWD, "own.env", Mode::RWXU).unwrap();
    let fifo = open("own.env", OFlags::PATH).unwrap();
    unlink("own.env").unwrap();
    refused(open(&through_proc(&fifo), OFlags::RDWR), Errno::ACCESS);
    let (pipe, _writer) = rustix::pipe::pipe().unwrap();
    open(&through_proc(&pipe), WRITE).unwrap();

    let reader = removed("own.env", READ);
    refused(fchmod(&reader, Mode::RWXU), Errno::PERM);
    let name = through_proc(&reader);
    let linked = linkat(CWD, name, CWD, "back", AtFlags::SYMLINK_FOLLOW);
    refused(linked, Errno::NOENT);
}

#[tokio::test]
async fn each_end_of_a_fifo_waits_for_the_other() {
    if !is_inside() {
        return trial(broker_tier()).passes_inside().await;
    }
    mkfifoat(CWD, "fifo", Mode::RWXU).unwrap();
    refused(open("fifo", WRITE | OFlags::NONBLOCK), Errno::NXIO);
    open("fifo", READ | OFlags::NONBLOCK).unwrap();
    let _socket = UnixListener::bind("socket").unwrap();
    refused(open("socket", WRITE), Errno::NXIO);

    // The delays only decide who is first.
    for (name, reader_delay, writer_delay, sent) in [
        ("early", 0, 30, "text"),
        ("late", 30, 0, "text"),
        ("silent", 0, 30, ""),
    ] {
        mkfifoat(CWD, name, Mode::RWXU).unwrap();
        thread::scope(|scope| {
            scope.spawn(|| {
                thread::sleep(Duration::from_millis(writer_delay));
                fs::write(name, sent).unwrap();
            });
            thread::sleep(Duration::from_millis(reader_delay));
            let mut text = String::new();
            let mut reader = fs::File::open(name).unwrap();
            reader.read_to_string(&mut text).unwrap();
            assert_eq!(text, sent);
        });
    }
}

#[tokio::test]
async fn a_look_at_a_path_agrees_with_opening_it() {
    let trial = trial(broker_tier());
    let hidden =
        "test -d masked; test -z $(ls masked); test ! -e masked/file; test ! -e $PWD/masked/file";
    trial.succeeds(hidden).await;
    let private =
        "name=$(mktemp -p /tmp); test -e /usr/..$name; cd /; test -e .$name; test -e ${name#/}";
    trial.succeeds(private).await;

    trial.succeeds("cd masked; test ! -e file").await;
    let starting_there = bash(&trial.sandbox, "test ! -e file").current_dir("masked");
    assert!(finish(&trial.sandbox, starting_there).await.exit.success());
}
