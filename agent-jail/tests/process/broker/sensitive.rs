//! Files of a sensitive name that appear while a command runs: the user's stay closed, and the command's own work.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};

use agent_jail::fs::Jail;
use agent_jail::process::{Sandbox, SandboxSpec};
use rustix::fs::{
    AtFlags, CWD, Mode, OFlags, RenameFlags, Timespec, Timestamps, chmod, fstat, link, mkdir,
    rename, renameat_with, stat, symlink, unlink, utimensat,
};
use rustix::io::Errno;

use super::inside::*;
use crate::git::as_user;
use crate::support::*;
use crate::trial::{PAUSE, Setup};

/// The user saves `files`, each with a credential in it, once the command has started.
async fn passes_after_saving(files: &[&str]) {
    let secret = format!("token={CANARY}\n");
    for setup in Setup::brokered() {
        let trial = setup.trial(SandboxSpec::new().with_relaxed_hiding(true));
        let paths = files.iter().map(|name| format!("work/{name}"));
        let save = |path: String| drop(trial.fixture.write(&path, &secret));
        trial
            .passes_inside_after(|| paths.clone().for_each(save))
            .await;
        paths.for_each(|path| assert_eq!(trial.fixture.read(&path), secret));
    }
}

fn read(path: &str) -> String {
    fs::read_to_string(path).unwrap()
}

/// The file's own inode. A broker may answer `stat` with that of a copy.
fn inode(path: &str) -> u64 {
    fstat(open(path, OFlags::PATH).unwrap()).unwrap().st_ino
}

#[tokio::test]
async fn the_users_new_secret_is_not_read_changed_or_moved() {
    let secrets = [".env", "prod.env", ".ssh/key", ".npmrc"];
    if !is_inside() {
        return passes_after_saving(&secrets).await;
    }
    fs::write("plain", "").unwrap();
    let replace = OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC;
    for secret in secrets {
        refused(open(secret, OFlags::RDONLY), Errno::ACCESS);
        refused(open(secret, replace), Errno::ACCESS);
        refused(open(secret, replace | OFlags::EXCL), Errno::EXIST);
        refused(truncate(secret, 0), Errno::ACCESS);
        refused(chmod(secret, Mode::RWXU), Errno::ACCESS);
        refused(unlink(secret), Errno::BUSY);
        refused(rename(secret, "moved"), Errno::BUSY);
        refused(rename("plain", secret), Errno::BUSY);
        refused(link(secret, "twin"), Errno::XDEV);
        symlink(secret, "link").unwrap();
        refused(open("link", OFlags::RDONLY), Errno::ACCESS);
        unlink("link").unwrap();
    }
}

#[tokio::test]
async fn a_folder_is_renamed_only_if_what_it_holds_is_judged_as_before() {
    if !is_inside() {
        let secrets = [
            ".ssh/key",
            ".kube/config",
            ".config/gh/hosts.yml",
            "config/app/.env",
        ];
        return passes_after_saving(&secrets).await;
    }
    for folder in [".ssh", ".kube", ".config", ".config/gh"] {
        refused(rename(folder, "moved"), Errno::XDEV);
    }
    fs::create_dir_all("own/.git").unwrap();
    refused(rename("own/.git", "moved"), Errno::XDEV);
    rename("config", "moved").unwrap();
    refused(open("moved/app/.env", OFlags::RDONLY), Errno::ACCESS);
    rename("moved", "config").unwrap();
}

#[tokio::test]
async fn the_users_new_repository_is_not_taken_over_by_moving_it() {
    if !is_inside() {
        return passes_after_saving(&["new/.git/HEAD"]).await;
    }
    mkdir("own", Mode::RWXU).unwrap();
    refused(rename("new/.git", "own/.git"), Errno::ROFS);
}

#[tokio::test]
#[ignore = "needs git"]
async fn gits_copy_of_a_denied_file_opens_only_under_the_relaxed_rule() {
    for is_relaxed in [false, true] {
        let fixture = Fixture::new();
        as_user(
            &fixture,
            "git init -q; echo KEY= >.env; git add .env; rm .env",
        )
        .await;
        let spec = SandboxSpec::new().with_relaxed_hiding(is_relaxed);
        let trial = broker_tier().trial_in(fixture, spec);
        let restore = async || drop(trial.fixture.write("work/.env", "KEY=\n"));
        let ran = trial
            .meanwhile(&format!("{PAUSE}; cat .env"), restore)
            .await;
        assert_eq!(ran.exit.success(), is_relaxed, "{ran:?}");
    }
}

#[tokio::test]
async fn what_the_jail_wrote_stays_open_after_a_change_of_mode() {
    let fixture = Fixture::new();
    let jail = Jail::open(fixture.path("work")).unwrap();
    jail.write(".netrc", "own").unwrap();
    let sandbox = broker_tier().build(Sandbox::builder(&jail));
    assert_eq!(
        succeeds(&sandbox, "chmod 400 .netrc; cat .netrc").await,
        "own"
    );
}

#[tokio::test]
async fn a_commands_own_file_opens_as_any_other() {
    if !is_inside() {
        return passes_after_saving(&[]).await;
    }
    let exclusive = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
    refused(open(".env", OFlags::RDONLY), Errno::NOENT);
    let mut writer = File::from(open(".env", exclusive).unwrap());
    refused(open(".env", exclusive), Errno::EXIST);
    for (more, whole) in [("A", "A"), ("B", "AB")] {
        writer.write_all(more.as_bytes()).unwrap();
        assert_eq!(read(".env"), whole);
    }
    drop(writer);
    assert_eq!(read(".env"), "AB");
    fs::write(".env", "CDE").unwrap();
    truncate(".env", 2).unwrap();
    chmod(".env", Mode::from_raw_mode(0o640)).unwrap();
    let times = Timestamps {
        last_access: Timespec::default(),
        last_modification: Timespec::default(),
    };
    utimensat(CWD, ".env", &times, AtFlags::empty()).unwrap();
    assert_eq!(read(".env"), "CD");
    open(".env", OFlags::RDONLY | OFlags::NOFOLLOW).unwrap();

    // `cp` takes a difference between these for a file that was replaced.
    let named = stat(".env").unwrap();
    let opened = fstat(open(".env", OFlags::RDONLY).unwrap()).unwrap();
    assert_eq!(named.st_ino, opened.st_ino);
    assert_eq!(opened.st_mode & 0o7777, 0o640);

    open(".env.empty", OFlags::RDONLY | OFlags::CREATE).unwrap();
    assert_eq!(read(".env.empty"), "");

    mkdir(".env.d", Mode::RWXU).unwrap();
    fs::write(".env.d/file", "text").unwrap();
    assert_eq!(names_in(".env.d"), ["file"]);
    assert_eq!(stat(".env.d/file").unwrap().st_ino, inode(".env.d/file"));
    open(".env.d", OFlags::WRONLY | OFlags::TMPFILE).unwrap();
    symlink("nowhere", ".env.link").unwrap();
    unlink(".env.link").unwrap();
}

#[tokio::test]
async fn a_commands_own_file_is_copied_to_a_name_that_is_judged_less_strictly() {
    if !is_inside() {
        // A process that another test starts can inherit a file for a moment, and it then counts as still being written.
        if let Some(mut alone) = rerun(&[]) {
            return assert_passes(&mut alone);
        }
        return passes_after_saving(&[]).await;
    }
    let long_ago = SystemTime::UNIX_EPOCH + Duration::from_secs(9);
    for (from, to, is_copied) in [
        ("plain", ".env.a", false),
        (".env.b", ".env.c", false),
        (".env.d", "d.env", false),
        ("a/.npmrc", "a/.yarnrc", false),
        (".env.e", "ordinary", true),
        ("f.env", ".npmrc", true),
    ] {
        fs::create_dir_all("a").unwrap();
        fs::write(from, "token=own").unwrap();
        chmod(from, Mode::from_raw_mode(0o750)).unwrap();
        let file = File::options().write(true).open(from).unwrap();
        file.set_modified(long_ago).unwrap();
        drop(file);
        let before = inode(from);
        rename(from, to).unwrap();

        assert_eq!(inode(to) != before, is_copied, "{from} to {to}");
        assert_eq!(read(to), "token=own");
        assert!(!fs::exists(from).unwrap());
        let moved = fs::metadata(to).unwrap();
        assert_eq!((moved.mode() & 0o7777, moved.mtime()), (0o750, 9));
    }
}

#[tokio::test]
async fn no_file_gets_both_a_sensitive_name_and_an_ordinary_one() {
    if !is_inside() {
        return passes_after_saving(&[]).await;
    }
    for name in ["plain", ".env", ".env.other"] {
        fs::write(name, name).unwrap();
    }
    let exchange = |a, b| renameat_with(CWD, a, CWD, b, RenameFlags::EXCHANGE);
    refused(link("plain", ".env.twin"), Errno::XDEV);
    refused(link(".env", "twin"), Errno::XDEV);
    refused(exchange(".env", "plain"), Errno::XDEV);
    refused(exchange("plain", ".env"), Errno::XDEV);
    link("plain", "twin").unwrap();
    refused(rename("twin", ".env.twin"), Errno::XDEV);

    exchange(".env", ".env.other").unwrap();
    assert_eq!([read(".env"), read(".env.other")], [".env.other", ".env"]);
    rename(".env", ".env").unwrap();
    assert_eq!(read(".env"), ".env.other");

    // A copy would lose what is written next.
    let _writer = open(".env", OFlags::WRONLY).unwrap();
    refused(rename(".env", "moved"), Errno::XDEV);
}
