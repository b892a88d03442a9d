use agent_jail::fs::DenyList;

use crate::{names_in, on_both_paths};

#[test]
fn built_in_names_are_denied_at_any_depth_in_any_case() {
    on_both_paths(|site| {
        let paths = [
            ".git/config",
            "a/b/.ssh/key",
            ".AWS/x",
            ".GnuPG/x",
            ".env",
            "a/.Env.local",
            ".envrc",
            "b/.ssh",
        ];
        for path in paths.into_iter().chain([
            ".\u{17F}sh/key",
            ".g\u{200C}it/config",
            "a/\u{200C}.git/config",
            "\u{200C}.env",
        ]) {
            site.put(path, "secret");
            site.refuses(path, "sensitive_path");
            site.refuses(site.root.join(path), "sensitive_path");
        }
    });
}

#[test]
fn rules_match_whole_components() {
    on_both_paths(|site| {
        for path in [
            ".gitignore",
            ".github/ci.yml",
            "app.environment.ts",
            "repo.git",
            "env",
        ] {
            site.jail.write(path, "open").unwrap();
            assert_eq!(site.read(path).as_deref(), Ok("open"));
        }
    });
}

#[test]
fn both_names_of_a_link_are_judged() {
    on_both_paths(|site| {
        site.put(".git/config", "secret");
        site.put("plain", "open");
        site.link("folder", ".git");
        site.link("leaf", site.root.join(".git/config"));
        site.link(".env", "plain");
        site.link("dangling", "new/.ssh");
        site.refuses("folder/config", "sensitive_path");
        site.refuses(".env", "sensitive_path");
        site.refuses("dangling/key", "sensitive_path");
        assert_eq!(site.read("leaf"), Err("sensitive_path"));
        assert!(!names_in(&site.root).contains(&"new".into()));
    });
}

#[test]
fn a_host_adds_patterns_and_exempts_exact_names() {
    on_both_paths(|site| {
        let list = DenyList::default()
            .deny("*.pem")
            .unwrap()
            .deny("id_*_clé*")
            .unwrap()
            .exempt(".env.example");
        let jail = site.jail.clone().with_deny_list(list);
        for denied in [
            "tls/a.PEM",
            "id_rsa_CLÉ.bak",
            ".env.EXAMPLE",
            ".env.example2",
            ".git/.env.example",
        ] {
            assert_eq!(
                jail.write(denied, "").unwrap_err().code(),
                "sensitive_path",
                "{denied}"
            );
            site.put(denied, "secret");
            let error = jail.open_file(denied).unwrap_err();
            assert_eq!(error.code(), "sensitive_path", "{denied}");
        }
        for allowed in [".env.example", "a.pem.md", "id_clé"] {
            jail.write(allowed, "").unwrap();
        }
        assert_eq!(site.read(".env.example"), Err("sensitive_path"));
    });
}

#[test]
fn a_pattern_that_would_silently_match_nothing_is_refused() {
    for pattern in ["", "secrets/", "config/*.key", "*.{pem,key}", "key?"] {
        DenyList::default().deny(pattern).unwrap_err();
    }
    let error = serde_json::from_str::<DenyList>(r#"{"patterns": ["a/b"]}"#).unwrap_err();
    assert!(error.to_string().contains("\"a/b\""), "{error}");
}

#[test]
fn the_stored_form_opens() {
    let stored = r#"{"patterns":["*.pem"],"exempt":[".env.example"]}"#;
    let list = DenyList::default()
        .deny("*.pem")
        .unwrap()
        .exempt(".env.example");
    assert_eq!(serde_json::from_str::<DenyList>(stored).unwrap(), list);
    assert_eq!(serde_json::to_string(&list).unwrap(), stored);
    serde_json::from_str::<DenyList>(r#"{"pattern": []}"#).unwrap_err();
}
