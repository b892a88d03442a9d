use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use agent_jail::process::{Reach, Sandbox, SandboxSpec};
use agent_tools::permissions::Rule;

use crate::*;

const TEXT: &str = "allow = [\n  { read = \"**\" },\n]\n\n[[deny]]\ncommand = \"git push\"\n";

/// A workspace, and a file of rules beside it.
fn home() -> (TempDir, Jail) {
    let home = TempDir::new().unwrap();
    fs::create_dir_all(home.path().join("project/src")).unwrap();
    fs::write(home.path().join("rules.toml"), TEXT).unwrap();
    let jail = Jail::open(home.path().join("project")).unwrap();
    (home, jail)
}

fn refusal(path: impl AsRef<Path>, reach: impl Into<Reach>) -> String {
    Rules::load(path, reach).unwrap_err().to_string()
}

#[test]
fn a_file_reads_the_same_with_a_bom_and_crlf_and_survives_a_round_trip() {
    let (home, jail) = home();
    let path = home.path().join("project/../rules.toml");
    let rules = Rules::load(&path, &jail).unwrap();
    let expected = Rules::new(Default::default()).allow(Rule::read("**").unwrap());
    assert_eq!(rules, expected.deny(Rule::command("git push").unwrap()));
    fs::write(
        &path,
        format!("\u{feff}\r\n{}\r\n", TEXT.replace('\n', "\r\n")),
    )
    .unwrap();
    assert_eq!(Rules::load(&path, &jail).unwrap(), rules);
    assert_eq!(
        serde_json::from_value::<Rules>(json!(rules)).unwrap(),
        rules
    );
}

#[test]
fn a_mistake_is_named() {
    let mistakes = [
        ("alow = []", "`alow`"),
        ("default = 'yes'", "`yes`"),
        ("deny = [{ comand = 'rm' }]", "`comand`"),
        ("deny = ['rm']", "a rule such as"),
        ("deny = [{}]", "just one of"),
        ("deny = [{ read = 'a', host = 'b' }]", "just one of"),
        ("deny = [{ path = '' }]", "1 to 4,096"),
        (
            "deny = [{ path = 'a[' }]",
            "path = \"a[\" } is wrong: unclosed",
        ),
        ("deny = [{ path = '/private' }]", "workspace's root"),
        ("deny = [{ path = '../a' }]", "`..`"),
        ("deny = [{ path = 'src\\gen' }]", "separated by `/`"),
        ("deny = [{ path = '!a' }]", "no exception"),
        ("deny = [{ path = 'a ' }]", "blank"),
        ("deny = [{ path = 'a', exact = true }]", "`exact`"),
        ("deny = [{ host = 'https://a.test' }]", "no scheme"),
        ("deny = [{ host = 'a.test:443' }]", "no scheme, port"),
        ("deny = [{ command = 'git push:*' }]", "no wildcard"),
        ("deny = [{ command = 'a && b' }]", "operator"),
        ("deny = [{ command = 'A=1 b' }]", "`variable`"),
        ("deny = [{ tool = 'Bash(rm)' }]", "only letters"),
    ];
    for (text, expected) in mistakes {
        let error = format!("\n{text}")
            .parse::<Rules>()
            .unwrap_err()
            .to_string();
        assert!(
            error.contains(expected) && error.contains("line 2"),
            "{text}: {error}"
        );
    }
}

#[test]
fn what_is_no_file_of_rules_is_refused() {
    let (home, jail) = home();
    let path = home.path().join("rules.toml");
    for (content, expected) in [
        (b"\xff\xfea\0".to_vec(), "not UTF-8"),
        (vec![b'\n'; 2 << 20], "1 MiB"),
    ] {
        fs::write(&path, content).unwrap();
        assert!(refusal(&path, &jail).contains(expected));
    }
    assert!(refusal(home.path(), &jail).contains("not a regular file"));
    assert!(refusal(home.path().join("none.toml"), &jail).contains("none.toml"));
}

#[test]
fn rules_are_not_read_from_the_workspace_or_through_it() {
    let (home, jail) = home();
    let at = |name| home.path().join(name);
    fs::write(at("project/rules.toml"), TEXT).unwrap();
    symlink("project/rules.toml", at("into.toml")).unwrap();
    symlink("project", at("alias")).unwrap();
    symlink("../rules.toml", at("project/out.toml")).unwrap();
    symlink("project/out.toml", at("through.toml")).unwrap();
    let names = [
        "project/rules.toml",
        "into.toml",
        "alias/rules.toml",
        "project/out.toml",
        "through.toml",
        "project/src/../../rules.toml",
    ];
    for name in names {
        assert!(
            refusal(at(name), &jail.clone().read_only()).contains("the agent can write to"),
            "{name}"
        );
    }

    symlink("rules.toml", at("beside.toml")).unwrap();
    assert!(Rules::load(at("beside.toml"), &jail).is_ok());
    let both = Reach::from(&jail).and(&Jail::open(&home).unwrap());
    assert!(refusal(at("rules.toml"), both).contains("the agent can write to"));
    fs::hard_link(at("rules.toml"), at("project/twin.toml")).unwrap();
    assert!(refusal(at("rules.toml"), &jail).contains("hard link"));
}

#[test]
fn no_file_is_out_of_reach_of_unconfined_commands() {
    let (home, jail) = home();
    let sandbox = Sandbox::builder(&jail)
        .dangerously_build_unconfined()
        .unwrap();
    assert!(refusal(home.path().join("rules.toml"), &sandbox).contains("write anywhere"));
}

#[test]
#[ignore = "needs the sandbox"]
fn rules_are_not_read_from_what_commands_may_write() {
    let (home, jail) = home();
    let path = home.path().join("settings/rules.toml");
    Jail::open(&home).unwrap().write(&path, TEXT).unwrap();
    let sandbox = |spec| {
        Sandbox::builder(&jail)
            .spec(spec)
            .accept_container()
            .build()
            .unwrap()
    };
    for grant in [&path, path.parent().unwrap()] {
        let granted = sandbox(SandboxSpec::new().with_write_grant(grant));
        assert!(refusal(&path, &granted).contains("the agent can write to"));
    }

    let plain = sandbox(SandboxSpec::new());
    assert!(Rules::load(&path, &plain).is_ok());
    let (_, temporary) = plain.temporary_folder().unwrap();
    temporary.write("rules.toml", TEXT).unwrap();
    assert!(
        refusal(temporary.root().join("rules.toml"), &plain).contains("the agent can write to")
    );
}

#[test]
fn a_pattern_and_a_file_may_be_as_long_as_their_limits() {
    assert!(Rule::read(&"a".repeat(4096)).is_ok());
    assert!(Rule::read(&"a".repeat(4097)).is_err());

    let (home, jail) = home();
    let path = home.path().join("rules.toml");
    fs::write(&path, "#".repeat(1 << 20)).unwrap();
    assert!(Rules::load(&path, &jail).is_ok());
}
