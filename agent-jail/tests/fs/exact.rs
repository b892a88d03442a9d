//! Entries of any kind, by paths with no link in them.

use std::os::unix::fs::MetadataExt;

use agent_jail::fs::FileKind;

use super::*;

#[test]
fn it_replaces_a_link_and_follows_none() {
    on_both_paths(|site| {
        site.put("folder/file", "inside");
        site.link("out", &site.outside);
        site.link("in", "folder");
        site.link("leaf", site.outside.join("file"));
        for path in [
            "out/file",
            "in/file",
            "folder/../leaf",
            "../root-OTHER/file",
        ] {
            assert!(site.jail.exact(path).is_err(), "{path}");
        }

        let leaf = site.jail.exact("leaf").unwrap();
        assert_eq!(leaf.read_link().unwrap(), site.outside.join("file"));
        assert!(leaf.open_file().is_err() && leaf.set_permissions(0o777).is_err());
        assert!(site.jail.exact("alias").unwrap().hard_link(&leaf).is_err());
        leaf.write(b"new", 0o4755).unwrap();
        assert_eq!(
            leaf.kind_and_permissions().unwrap(),
            (FileKind::File, 0o755)
        );
        assert_eq!(names_in(&site.root), ["folder", "in", "leaf", "out"]);
    });
}

#[test]
fn it_makes_and_removes_every_kind() {
    on_both_paths(|site| {
        let at = |path| site.jail.exact(path).unwrap();
        at("./folder").create_dir().unwrap();
        at("folder/file").write(b"text", 0o444).unwrap();
        at("folder/link").symlink("file".as_ref()).unwrap();
        for _ in 0..2 {
            at("twin").hard_link(&at("folder/file")).unwrap();
        }
        assert_eq!(site.read("folder/link").unwrap(), "text");
        assert_eq!(site.root.join("twin").metadata().unwrap().nlink(), 2);
        assert!(at("folder").remove().is_err() && at("folder").write(b"", 0o644).is_err());
        for path in ["twin", "folder/file", "folder/link", "folder"] {
            at(path).remove().unwrap();
        }
        assert!(names_in(&site.root).is_empty());
    });
}

#[test]
fn it_refuses_what_a_slot_refuses() {
    on_both_paths(|site| {
        site.put(".netrc", "password canary");
        site.put(".git/HEAD", "ref: refs/heads/main\n");
        site.put(".git/config", "[core]\nhooksPath = hooks\n");
        site.put("hooks/pre-commit", "true");
        site.put("plain", "plain");
        assert_eq!(
            site.jail.exact(".env").unwrap_err().code(),
            "sensitive_path"
        );
        let plain = site.jail.exact("plain").unwrap();
        let read_only = site.jail.clone().read_only();
        for exact in [
            site.jail.exact(".netrc"),
            site.jail.exact("hooks/pre-commit"),
            read_only.exact("plain"),
        ] {
            let exact = exact.unwrap();
            let outcomes = [
                exact.write(b"x", 0o755),
                exact.symlink("plain".as_ref()),
                exact.hard_link(&plain),
                plain.hard_link(&exact),
                exact.set_permissions(0o777),
                exact.remove(),
            ];
            assert!(
                outcomes.iter().all(Result::is_err),
                "{exact:?}: {outcomes:?}"
            );
        }
    });
}
