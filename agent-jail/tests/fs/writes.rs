use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use crate::{CANARY, names_in, on_both_paths};

#[test]
fn a_write_creates_parents_and_leaves_nothing_else() {
    on_both_paths(|site| {
        assert_eq!(site.jail.write("a/b/c/file", "new").unwrap().new_dirs, 3);
        assert_eq!(site.read("a/b/c/file").as_deref(), Ok("new"));
        assert_eq!(names_in(&site.root.join("a/b/c")), ["file"]);
        assert_eq!(
            site.jail.write("folder/", "").unwrap_err().code(),
            "not_regular_file"
        );
    });
}

#[test]
fn an_open_reader_keeps_the_whole_old_file() {
    on_both_paths(|site| {
        site.put("file", "old");
        let reader = site.jail.open_file("file").unwrap();
        site.jail.write("file", "new").unwrap();
        assert_eq!(std::io::read_to_string(reader).unwrap(), "old");
    });
}

#[test]
fn permission_bits_are_kept_and_set_id_bits_are_not() {
    on_both_paths(|site| {
        for (before, after) in [
            (0o755, 0o755),
            (0o600, 0o600),
            (0o666, 0o666),
            (0o4755, 0o755),
        ] {
            let file = site.put("file", "old");
            fs::set_permissions(&file, Permissions::from_mode(before)).unwrap();
            site.jail.write("file", "new").unwrap();
            assert_eq!(
                fs::metadata(file).unwrap().permissions().mode() & 0o7777,
                after
            );
        }
    });
}

#[test]
fn a_read_only_file_is_not_replaced() {
    on_both_paths(|site| {
        fs::set_permissions(site.put("file", "old"), Permissions::from_mode(0o444)).unwrap();
        assert_eq!(
            site.jail.write("file", "new").unwrap_err().code(),
            "permission_denied"
        );
        assert_eq!(site.read("file").as_deref(), Ok("old"));
    });
}

#[test]
fn a_link_is_never_written_through() {
    on_both_paths(|site| {
        site.put("real/file", "old");
        site.link("inside", "real/file");
        site.link("outside", site.outside.join("file"));
        site.link("dangling", site.outside.join("new"));
        for link in ["inside", "outside", "dangling"] {
            let error = site.jail.write(link, "new").unwrap_err();
            assert_eq!(error.code(), "symlink_leaf");
            assert_eq!(
                error.to_string().contains("real/file"),
                link == "inside",
                "{error}"
            );
            assert!(!error.to_string().contains("OTHER"), "{error}");
        }
        site.link("folder", "real");
        site.jail.write("folder/file", "new").unwrap();
        assert_eq!(site.read("real/file").as_deref(), Ok("new"));
    });
}

#[test]
fn a_hard_link_is_split_and_reported() {
    on_both_paths(|site| {
        fs::hard_link(site.outside.join("file"), site.root.join("twin")).unwrap();
        assert_eq!(site.jail.write("twin", "new").unwrap().other_links, 1);
        assert_eq!(
            fs::read_to_string(site.outside.join("file")).unwrap(),
            CANARY
        );
    });
}

#[test]
fn staged_content_that_is_dropped_leaves_no_trace() {
    on_both_paths(|site| {
        site.put("file", "old");
        for path in ["file", "a/b/file"] {
            drop(site.jail.slot(path).unwrap().stage(b"new").unwrap());
        }
        assert_eq!(names_in(&site.root), ["file"]);
        assert_eq!(site.read("file").as_deref(), Ok("old"));
    });
}

#[test]
fn removal_takes_files_and_empty_folders() {
    on_both_paths(|site| {
        site.put("a/file", "");
        site.jail.remove_dir("a").unwrap_err();
        site.jail.slot("a/file").unwrap().remove().unwrap();
        site.jail.remove_dir("a").unwrap();
        site.jail.remove_dir(".").unwrap_err();
        assert!(names_in(&site.root).is_empty());
    });
}

#[test]
#[cfg(all(target_os = "linux", feature = "process"))]
#[ignore = "needs root, to act as another user"]
fn a_file_that_only_its_owner_may_write_is_not_replaced() {
    on_both_paths(|site| {
        fs::set_permissions(&site.root, Permissions::from_mode(0o777)).unwrap();
        fs::set_permissions(site.put("file", "old"), Permissions::from_mode(0o644)).unwrap();
        let as_another_user = || {
            rustix::thread::set_thread_uid(rustix::fs::Uid::from_raw(65534)).unwrap();
            site.jail.write("own", "new").unwrap();
            site.jail.write("file", "new").unwrap_err().code()
        };
        assert_eq!(
            std::thread::scope(|it| it.spawn(as_another_user).join()).unwrap(),
            "permission_denied"
        );
        assert_eq!(site.read("file").as_deref(), Ok("old"));
    });
}
