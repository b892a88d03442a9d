use std::fs;

use agent_jail::fs::DenyList;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::{Site, on_both_paths};

const NAMES: [&str; 16] = [
    "a",
    "b",
    "file",
    "..",
    "..",
    ".",
    "",
    "in",
    "up",
    "out",
    "abs",
    "hidden",
    ".git",
    "root",
    "root-OTHER",
    "new",
];

fn check<S: Strategy>(cases: u32, strategy: S, test: impl Fn(S::Value)) {
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    };
    let passes = |value| {
        test(value);
        Ok(())
    };
    TestRunner::new(config).run(&strategy, passes).unwrap();
}

/// Paths through a maze of links. They climb once at most, so all stay in the test's own folder.
fn paths(site: &Site) -> impl Strategy<Value = String> {
    for path in ["file", "a/file", "a/b/file", ".git/file"] {
        site.put(path, path);
    }
    for (link, target) in [
        ("in", "a/b"),
        ("a/up", ".."),
        ("a/b/out", "../../../root-OTHER"),
        ("hidden", ".git"),
    ] {
        site.link(link, target);
    }
    site.link("out", &site.outside);
    site.link("a/abs", site.root.join("a/b"));
    let starts = vec!["./".to_owned(), format!("{}/", site.root.display())];
    let climbs_once_at_most =
        |names: &Vec<&str>| names.iter().filter(|name| **name == "..").count() < 2;
    let names =
        prop::collection::vec(select(&NAMES[..]), 0..5).prop_filter("climbs", climbs_once_at_most);
    (select(starts), names).prop_map(|(start, names)| format!("{start}{}/file", names.join("/")))
}

#[test]
fn a_read_gives_what_the_system_would_and_only_from_inside() {
    on_both_paths(|site| {
        check(3000, paths(site), |path| {
            let real = site.root.join(&path).canonicalize().ok();
            let real = real
                .as_ref()
                .and_then(|real| real.strip_prefix(&site.root).ok());
            match site.read(&path) {
                Ok(content) => {
                    assert_eq!(Some(content.as_str()), real.and_then(|real| real.to_str()));
                    assert!(!content.contains(".git"));
                    assert_eq!(Some(site.jail.entry(&path).unwrap().path()), real);
                }
                Err("lexical_escape") => assert!(path.contains("..")),
                Err("sensitive_path") => assert!(path.contains(".git") || path.contains("hidden")),
                Err("realpath_escape") if path.contains("out") => {}
                Err(code) => assert_eq!(real, None, "{code}"),
            }
        });
    });
}

#[test]
fn a_write_lands_where_the_system_would_put_it_and_only_inside() {
    on_both_paths(|site| {
        check(300, paths(site), |path| {
            if site.jail.write(&path, &path).is_ok() {
                let real = site.root.join(&path).canonicalize().unwrap();
                assert!(real.starts_with(&site.root) && !real.to_str().unwrap().contains(".git"));
                assert_eq!(fs::read_to_string(real).unwrap(), path);
            }
        });
        assert_eq!(crate::names_in(&site.root.join(".git")), ["file"]);
    });
}

#[test]
fn patterns_match_as_their_definition_says() {
    fn by_definition(pattern: &[u8], name: &[u8]) -> bool {
        match (pattern, name) {
            ([b'*', rest @ ..], _) => {
                (0..=name.len()).any(|skip| by_definition(rest, &name[skip..]))
            }
            ([p, pattern @ ..], [n, name @ ..]) => {
                p.eq_ignore_ascii_case(n) && by_definition(pattern, name)
            }
            _ => pattern.is_empty() && name.is_empty(),
        }
    }
    check(3000, ("[abA*]{1,6}", "[abB]{1,7}"), |(pattern, name)| {
        let denied = DenyList::default()
            .deny(&pattern)
            .unwrap()
            .denies(name.as_ref());
        assert_eq!(denied, by_definition(pattern.as_bytes(), name.as_bytes()));
    });
}
