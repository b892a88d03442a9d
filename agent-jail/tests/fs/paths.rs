use std::os::unix::net::UnixListener;
use std::path::Path;
use std::process::Command;

use agent_jail::fs::{FileKind, Jail};

use crate::on_both_paths;

#[test]
fn every_spelling_of_an_inside_path_opens() {
    on_both_paths(|site| {
        let absolute = site.put("a/b/file", "inside");
        for path in [
            "a/b/file",
            "./a//b/./file",
            "a/../a/b/file",
            absolute.to_str().unwrap(),
        ] {
            assert_eq!(site.read(path).as_deref(), Ok("inside"), "{path}");
            assert_eq!(site.jail.entry(path).unwrap().path(), Path::new("a/b/file"));
        }
        assert_eq!(
            site.jail
                .entry("a/b/..")
                .unwrap()
                .read_dir()
                .unwrap()
                .entries[0]
                .path(),
            Path::new("a/b")
        );
    });
}

#[test]
fn a_root_opened_through_a_link_answers_to_both_names() {
    on_both_paths(|site| {
        let real = site.put("real/file", "inside");
        site.link("alias", "real");
        let jail = Jail::open(site.root.join("alias")).unwrap();
        assert_eq!(jail.root(), site.root.join("real"));
        jail.open_file(real).unwrap();
        jail.open_file(site.root.join("alias/file")).unwrap();
    });
}

#[test]
fn only_an_existing_folder_can_be_a_root() {
    on_both_paths(|site| {
        assert_eq!(
            Jail::open(site.root.join("absent")).unwrap_err().code(),
            "not_found"
        );
        assert_eq!(
            Jail::open(site.put("file", "")).unwrap_err().code(),
            "not_a_directory"
        );
    });
}

#[test]
fn text_that_leaves_the_root_is_a_lexical_escape() {
    on_both_paths(|site| {
        site.put("a/file", "");
        for path in [
            "..",
            "../root-OTHER/file",
            "a/../../root-OTHER/file",
            "absent/../../new",
        ] {
            site.refuses(path, "lexical_escape");
        }
        site.refuses(site.outside.join("file"), "lexical_escape");
        site.refuses(site.root.join("../root-OTHER/file"), "lexical_escape");
    });
}

#[test]
fn links_that_leave_the_root_are_a_realpath_escape() {
    on_both_paths(|site| {
        site.link("absolute", &site.outside);
        site.link("relative", "../root-OTHER");
        site.link("chained", "relative");
        site.link("here", ".");
        for path in [
            "absolute/file",
            "relative/file",
            "chained/new/file",
            "here/../root-OTHER/file",
        ] {
            site.refuses(path, "realpath_escape");
        }
        site.link("leaf", site.outside.join("file"));
        assert_eq!(site.read("leaf"), Err("realpath_escape"));
        assert_eq!(
            site.jail.entry("relative").unwrap_err().code(),
            "realpath_escape"
        );
    });
}

#[test]
fn a_link_cannot_climb_out_through_a_folder_that_a_write_would_create() {
    on_both_paths(|site| {
        site.link("climb", "absent/../../root-OTHER");
        site.refuses("climb/file", "not_found");
        assert_eq!(crate::names_in(&site.root), ["climb"]);
    });
}

#[test]
fn links_that_stay_inside_are_followed() {
    on_both_paths(|site| {
        let file = site.put("a/b/file", "inside");
        site.link("absolute", file);
        site.link("a/up", "../a/b/file");
        site.link("around", "../root/a/b/file");
        site.link("folder", "a/b");
        for path in [
            "absolute",
            "a/up",
            "around",
            "folder/file",
            "folder/../b/file",
        ] {
            assert_eq!(site.read(path).as_deref(), Ok("inside"), "{path}");
            assert_eq!(site.jail.entry(path).unwrap().path(), Path::new("a/b/file"));
        }
    });
}

#[test]
fn unusable_paths_get_their_own_codes() {
    on_both_paths(|site| {
        site.put("a/file", "");
        site.link("loop", "loop");
        for root in ["", ".", "a/..", site.root.to_str().unwrap()] {
            site.refuses(root, "is_cwd_dir");
        }
        site.refuses("a/fi\0le", "nul_byte");
        site.refuses("a\0", "nul_byte");
        site.refuses("a", "not_regular_file");
        site.refuses("a/file/below", "not_a_directory");
        site.refuses("loop/file", "io_error");
        site.refuses("d/".repeat(300) + "file", "io_error");
        site.refuses("n".repeat(5000), "io_error");
        assert_eq!(site.read("absent/file"), Err("not_found"));
    });
}

#[test]
fn a_fifo_or_a_socket_is_refused_without_waiting() {
    on_both_paths(|site| {
        assert!(
            Command::new("mkfifo")
                .arg(site.root.join("fifo"))
                .status()
                .unwrap()
                .success()
        );
        let _listener = UnixListener::bind(site.root.join("socket")).unwrap();
        site.refuses("fifo", "not_regular_file");
        site.refuses("socket", "not_regular_file");
        assert_eq!(site.jail.entry("fifo").unwrap().kind(), FileKind::Fifo);
    });
}

#[test]
fn a_listing_is_sorted_withholds_denied_names_and_follows_no_link() {
    on_both_paths(|site| {
        site.put("b", "four");
        site.put("a/file", "");
        site.put(".env", "");
        site.link("c", &site.outside);
        let listing = site.jail.entry(".").unwrap().read_dir().unwrap();
        let found: Vec<_> = listing
            .entries
            .iter()
            .map(|it| (it.name().to_str().unwrap(), it.kind()))
            .collect();
        assert_eq!(
            found,
            [
                ("a", FileKind::Directory),
                ("b", FileKind::File),
                ("c", FileKind::Symlink)
            ]
        );
        assert_eq!(listing.denied, 1);
        assert_eq!(listing.entries[1].metadata().unwrap().size, 4);
        listing.entries[2].read_dir().unwrap_err();
    });
}

#[test]
fn an_entry_swapped_for_a_link_after_it_was_found_opens_nothing() {
    on_both_paths(|site| {
        let file = site.put("file", "inside");
        let entry = site.jail.entry("file").unwrap();
        std::fs::remove_file(file).unwrap();
        site.link("file", site.outside.join("file"));
        entry.open_file().unwrap_err();
    });
}

#[test]
fn the_limits_of_a_path_are_named_and_bind_the_text_of_links_too() {
    on_both_paths(|site| {
        site.link("deep", "d/".repeat(300));
        site.link("winding", "../root/".repeat(50) + "file");
        let limits = [
            ("n/".repeat(2500), "4096 bytes"),
            ("d/".repeat(300) + "file", "256 folders"),
            ("deep/file".into(), "256 folders"),
            ("winding/file".into(), "40 links"),
        ];
        for (path, limit) in limits {
            let error = site.jail.write(path, "").unwrap_err().to_string();
            assert!(error.contains(limit), "{error}");
        }
        assert_eq!(crate::names_in(&site.root), ["deep", "winding"]);
    });
}

// The walk holds a descriptor for each folder, which is more than macOS allows by default.
#[cfg(target_os = "linux")]
#[test]
fn each_limit_of_a_path_can_be_reached_and_not_passed() {
    on_both_paths(|site| {
        site.put("file", "");
        site.link("1", "file");
        for count in 2..=41 {
            site.link(&count.to_string(), (count - 1).to_string());
        }
        site.put(&("d/".repeat(257) + "file"), "");
        for depth in [256, 257] {
            site.link(&format!("old{depth}"), "d/".repeat(depth));
            site.link(&format!("new{depth}"), "n/".repeat(depth));
        }
        let bytes = |count: usize| format!(".{}file", "/".repeat(count - 5));
        let names = |count: usize| "n/".repeat(count - 1) + "file";
        for (most, too_much, limit) in [
            (bytes(4096), bytes(4097), "4096 bytes"),
            (names(256), names(257), "256 folders"),
            ("old256/file".into(), "old257/file".into(), "256 folders"),
            ("new256/file".into(), "new257/file".into(), "256 folders"),
        ] {
            site.jail.slot(most).unwrap();
            let error = site.jail.slot(too_much).unwrap_err().to_string();
            assert!(error.contains(limit), "{error}");
        }
        site.jail.entry("40").unwrap();
        let error = site.jail.entry("41").unwrap_err().to_string();
        assert!(error.contains("40 links"), "{error}");
    });
}
