//! Credential files, what git runs, and the read-only mode.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use agent_jail::fs::DenyList;

use crate::{names_in, on_both_paths};

#[test]
fn a_credential_file_is_neither_read_nor_replaced_under_any_spelling() {
    on_both_paths(|site| {
        for path in [
            ".netrc",
            "a/Prod.ENV",
            ".kube/config",
            "keys/id_rsa",
            ".cargo/credentials.toml",
            "a.e\u{200C}nv",
            "b.en\u{200C}v",
        ] {
            site.put(path, "secret");
            site.refuses(path, "sensitive_path");
            site.refuses(site.root.join(path), "sensitive_path");
        }
        site.put("plain", "secret");
        site.link("folder", ".kube");
        site.link("leaf", ".netrc");
        site.link("test.env", "plain");
        for path in [
            "folder/config",
            "leaf",
            "test.env",
            "test.env/",
            ".kube/./config",
            ".kube/../.kube//config",
            ".netrc/",
            ".netrc/.",
        ] {
            assert_eq!(site.read(path), Err("sensitive_path"), "{path}");
        }
        let listing = site.jail.entry("keys").unwrap().read_dir().unwrap();
        assert_eq!(
            listing.entries[0].open_file().unwrap_err().code(),
            "sensitive_path"
        );
        let lenient = site
            .jail
            .clone()
            .with_deny_list(DenyList::default().exempt(".netrc"));
        lenient.open_file(".netrc").unwrap();
    });
}

#[test]
fn settings_open_unless_a_credential_is_among_them() {
    on_both_paths(|site| {
        site.put(".npmrc", "save-exact=true\n");
        assert_eq!(site.read(".npmrc").as_deref(), Ok("save-exact=true\n"));
        site.put(".npmrc", "save-exact=true\n_authToken=secret\n");
        site.refuses(".npmrc", "sensitive_path");
    });
}

#[test]
fn a_bare_repositorys_settings_are_judged_too() {
    on_both_paths(|site| {
        let settings = "[remote \"origin\"]\nurl = https://me:secret@example.org/app\n";
        for name in ["HEAD", "objects/x", "refs/x", "config"] {
            site.put(&format!(".bare/{name}"), settings);
        }
        assert_eq!(site.read(".bare/config"), Err("sensitive_path"));
        site.put(".bare/config", "[core]\n");
        assert_eq!(site.read(".bare/config").as_deref(), Ok("[core]\n"));
        site.put("app/config", settings);
        assert_eq!(site.read("app/config").as_deref(), Ok(settings));
    });
}

#[test]
fn what_the_jail_wrote_opens_until_someone_else_writes_to_it() {
    on_both_paths(|site| {
        site.jail.write("test.env", "A=").unwrap();
        site.jail.write("test.env", "B=").unwrap();
        assert_eq!(site.read("test.env").as_deref(), Ok("B="));
        site.put("test.env", "B=secret");
        site.refuses("test.env", "sensitive_path");
    });
}

/// Before Linux 6.13, two writes within one tick of the clock get the same time.
#[test]
fn a_write_of_the_same_size_right_after_the_jails_own_is_noticed() {
    on_both_paths(|site| {
        for name in (0..10).map(|number| format!("{number}.env")) {
            site.jail.write(&name, "A=sample").unwrap();
            site.put(&name, "A=secret");
            site.refuses(&name, "sensitive_path");
        }
    });
}

#[test]
#[ignore = "needs git"]
fn gits_stored_copy_opens_with_either_line_ending() {
    on_both_paths(|site| {
        site.put("app/example.env", "A=\n");
        for args in [&["init", "-q"][..], &["add", "."]] {
            assert!(
                Command::new("git")
                    .args(args)
                    .current_dir(&site.root)
                    .status()
                    .unwrap()
                    .success()
            );
        }
        for content in ["A=\n", "A=\r\n"] {
            site.put("app/example.env", content);
            assert_eq!(site.read("app/example.env").as_deref(), Ok(content));
        }
        site.put("app/example.env", "A=1");
        site.refuses("app/example.env", "sensitive_path");
    });
}

#[test]
fn nothing_that_git_would_run_can_be_written() {
    on_both_paths(|site| {
        site.put(
            ".git/config",
            "[core]\nhooksPath = .husky/_\n[include]\npath = ../shared\n",
        );
        site.put("shared", "[filter \"x\"]\nclean = ./tools/clean %f\n");
        site.put(".husky/pre-commit", "test");
        site.link("alias", ".husky");
        for path in [
            ".husky/pre-commit",
            ".HUSKY/_/new",
            "alias/new",
            "shared",
            "tools/clean",
        ] {
            assert_eq!(
                site.jail.write(path, "x").unwrap_err().code(),
                "sensitive_path",
                "{path}"
            );
        }
        assert_eq!(site.read(".husky/pre-commit").as_deref(), Ok("test"));
        site.jail.write("tools/other", "").unwrap();

        let opened = DenyList::default().exempt(".git");
        let jail = site.jail.clone().with_deny_list(opened);
        jail.write(".husky/pre-commit", "new").unwrap();
        jail.write(".git/hooks/new", "").unwrap();
    });
}

#[cfg(all(feature = "process", target_os = "linux"))]
#[test]
#[ignore = "needs root"]
fn a_locked_repository_stops_writes_only_if_a_command_could_have_locked_it() {
    on_both_paths(|site| {
        site.put(".git/config", "[core]\nhooksPath = hooks\n");
        site.put("app/file", "");
        for (folder, mode) in [("", 0o777), ("app", 0o777), (".git", 0)] {
            fs::set_permissions(site.root.join(folder), Permissions::from_mode(mode)).unwrap();
        }
        let as_another_user = || {
            rustix::thread::set_thread_uid(rustix::fs::Uid::from_raw(65534)).unwrap();
            let error = site.jail.write("hooks/pre-commit", "").unwrap_err();
            assert!(error.to_string().contains("make it searchable"), "{error}");
            let beneath = agent_jail::fs::Jail::open(site.root.join("app")).unwrap();
            beneath.write("new", "").unwrap();
        };
        std::thread::scope(|it| it.spawn(as_another_user).join()).unwrap();
    });
}

#[test]
fn a_bare_repository_cannot_be_put_together_in_any_order() {
    on_both_paths(|site| {
        let parts = ["HEAD", "objects/x", "refs/x"];
        for last in 0..3 {
            let write = |at: usize| site.jail.write(format!("{last}/{}", parts[at % 3]), "");
            write(last + 1).and_then(|_| write(last + 2)).unwrap();
            assert_eq!(write(last).unwrap_err().code(), "sensitive_path");
        }
        let slots = parts.map(|part| site.jail.slot(format!("batch/{part}")).unwrap());
        let [head, ..] = &mut slots.map(|slot| slot.stage(b"").ok());
        assert_eq!(
            head.take().unwrap().commit().unwrap_err().code(),
            "sensitive_path"
        );
    });
}

#[test]
fn a_written_file_is_never_setuid_or_setgid() {
    on_both_paths(|site| {
        let path = site.put("tool", "old");
        fs::set_permissions(&path, Permissions::from_mode(0o6755)).unwrap();
        site.jail.write("tool", "new").unwrap();
        assert_eq!(
            path.metadata().unwrap().permissions().mode() & 0o7777,
            0o755
        );
    });
}

#[test]
fn a_read_only_jail_changes_nothing() {
    on_both_paths(|site| {
        site.put("file", "old");
        fs::create_dir(site.root.join("empty")).unwrap();
        let jail = site.jail.clone().read_only();
        let errors = [
            jail.write("new/file", "").unwrap_err(),
            jail.slot("file").unwrap_err(),
            jail.remove_dir("empty").unwrap_err(),
        ];
        assert_eq!(errors.map(|error| error.code()), ["read_only"; 3]);
        assert_eq!(names_in(&site.root), ["empty", "file"]);
        jail.open_file("file").unwrap();
        site.jail.write("file", "new").unwrap();
    });
}
