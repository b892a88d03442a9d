//! Where each kind of rule stops matching.

use crate::*;

#[tokio::test]
async fn a_pattern_matches_each_of_its_names_in_turn() {
    let project = Project::new("allow = [{ write = 'src/gen' }, { write = 'docs/*/img' }]");
    for (path, expected) in [
        ("src/gen/a", Allowed),
        ("gen/a", Asked),
        ("src/a/gen", Asked),
        ("docs/a/img/b", Allowed),
        ("docs/img/b", Asked),
        ("docs/a/b/img", Asked),
    ] {
        let arguments = json!({"path": path, "content": ""});
        assert_eq!(
            project.fate("write_file", arguments).await,
            expected,
            "{path}"
        );
    }
}

#[tokio::test]
async fn a_lone_star_covers_even_what_is_not_known() {
    let project = Project::new("default = 'allow'\ndeny = [{ write = '*' }, { host = '*' }]");
    project
        .assert_all(Denied, &["ls > $a", "ls < /dev/tcp/a.test/80"])
        .await;
}

#[tokio::test]
async fn a_star_in_a_calls_host_is_no_pattern() {
    let project = Project::new("allow = [{ command = 'ls' }, { host = '*.a.test' }]");
    project
        .assert_all(Allowed, &["ls < /dev/tcp/b.a.test/80"])
        .await;
    project
        .assert_all(Asked, &["ls < '/dev/tcp/*.a.test/80'"])
        .await;
}

#[tokio::test]
async fn a_variable_needs_both_its_name_and_its_value() {
    let project = Project::new(
        "allow = [{ command = 'ls' }, { variable = 'A=1' }, { variable = 'B_*' }, { variable = 'D=*' }]",
    );
    project
        .assert_all(Allowed, &["A=1 ls", "B_C=$a ls", "D=* ls"])
        .await;
    project
        .assert_all(Asked, &["A=2 ls", "A+=1 ls", "C=1 ls", "D=1 ls"])
        .await;
}

#[tokio::test]
async fn a_rule_restricts_only_what_could_be_its_command() {
    let project = Project::new(
        "default = 'allow'
        deny = [{ command = 'git push' }, { command = 'git reset --hard' }, { command = 'python -' }]",
    );
    let allowed = ["git stat*", "git \"stat$a\"", "git reset -- a", "python -V"];
    project.assert_all(Allowed, &allowed).await;
    project
        .assert_all(Asked, &["git \"pu$a\"", "strace git $a"])
        .await;
    project.assert_all(Denied, &["python -"]).await;
}

#[tokio::test]
async fn an_exact_rule_restricts_the_command_with_no_further_words() {
    let project =
        Project::new("default = 'allow'\ndeny = [{ command = 'git stash', exact = true }]");
    project
        .assert_all(Denied, &["git stash", "/usr/bin/git stash"])
        .await;
    project.assert_all(Asked, &["git stash $a"]).await;
    project.assert_all(Allowed, &["git stash list"]).await;
}

#[tokio::test]
async fn a_program_in_a_missing_folder_is_known_only_by_a_direct_path() {
    let project = Project::new("allow = [{ command = './new/run' }]");
    project.assert_all(Allowed, &["new/run"]).await;
    project.assert_all(Asked, &["new/a/../run"]).await;
}

#[tokio::test]
async fn a_tool_is_restricted_by_name_whatever_it_does() {
    let project = Project::new(
        "default = 'allow'\nask = [{ tool = 'read_*' }]\ndeny = [{ tool = 'run_shell' }]",
    );
    let file = json!({"path": "src/main.rs"});
    assert_eq!(project.fate("stat_file", file.clone()).await, Allowed);
    assert_eq!(project.fate("read_file", file).await, Asked);
    assert_eq!(project.fate_of("ls").await, Denied);
}

#[tokio::test]
async fn an_exact_rule_for_a_tool_covers_only_calls_that_name_no_effect() {
    let project = Project::new("allow = [{ tool = 'act', exact = true }]");
    assert_eq!(project.fate_with([]).await, Allowed);
    assert_eq!(project.fate_with([Effect::Write("a".into())]).await, Asked);
}

#[tokio::test]
async fn a_program_that_is_started_with_unknown_words_may_be_the_denied_one() {
    let project = Project::new("default = 'allow'\ndeny = [{ command = 'git push' }]");
    let run = Effect::Run("git".into());
    let command = Effect::Command {
        line: "git status".into(),
        folder: ".".into(),
    };
    assert_eq!(project.fate_with([run.clone()]).await, Asked);
    assert_eq!(project.fate_with([run, command]).await, Allowed);
}

#[tokio::test]
async fn a_file_that_is_opened_both_ways_needs_both_rules() {
    let project = Project::new("allow = [{ command = 'ls' }, { write = 'a' }, { path = 'b' }]");
    project.assert_all(Allowed, &["ls > a", "ls <> b"]).await;
    project.assert_all(Asked, &["ls <> a", "ls 3< a"]).await;
}

#[tokio::test]
async fn a_rule_for_a_program_above_the_workspace_allows_none_in_it() {
    let project = Project::new("allow = [{ command = '../run' }, { command = 'src/../build' }]");
    project.assert_all(Allowed, &["./build"]).await;
    project.assert_all(Asked, &["./run"]).await;
}
