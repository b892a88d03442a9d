//! Scripts on either side of the line between what is understood and what is asked.

use crate::commands::RULES;
use crate::*;

/// It allows all that it understands, unless that may be denied.
fn lenient() -> Project {
    Project::new(&format!("default = 'allow'\n{RULES}"))
}

#[tokio::test]
async fn a_builtin_needs_no_rule_unless_it_could_show_or_set_variables() {
    let allowed = [
        "pushd src; ls; popd",
        "ls & jobs -l; wait",
        "unset a; ls",
        "printf '%5s is 100%\\n' a; ls",
        "[ -v a ] && ls",
        "[ \"$a\" = b ] && ls",
        "[ -f src/*.rs ] && ls",
        "export RUST_LOG=$a; ls",
        "command -v rm && ls",
        "command -V rm && ls",
        "exec 2>&1; ls",
        "timeout 5 make clean",
    ];
    let asked = [
        "pushd out && ls > out/a",
        "export; ls",
        "declare -p a; ls",
        "env; ls",
        "printf %5n PATH; ls",
        "printf %ln PATH; ls",
        "env -u PATH ls",
    ];
    let project = Project::new(RULES);
    project.assert_all(Allowed, &allowed).await;
    project.assert_all(Asked, &asked).await;
}

#[tokio::test]
async fn a_word_is_known_up_to_its_first_expansion() {
    let allowed = [
        "/bin/echo a",
        "f() { ls; }; f",
        "a~b",
        "MODE=a* ls",
        "git a\"$b\"",
        "git a$?",
        "git a\"$1\"",
        "git a\"${b}\"",
        "git a{b,c}",
        "git {a}",
        "ls {1..3} {../a,b}",
        "ls \"a$\" a$ \"$\\a\"",
    ];
    let asked = [
        "~",
        "a=b; ./a:~",
        "git a$b",
        "git a$1",
        "git a=$b",
        "git -c export a=$b",
        "git a\"$@\"",
        "git a\"${b[@]}\"",
        "git $\"a\"",
        "git pu$?",
        "git pu[s]h",
        "git pu{s,t}h",
        "time A=/a ls",
        "select a in b; do ls; done",
    ];
    let project = lenient();
    project.assert_all(Allowed, &allowed).await;
    project.assert_all(Asked, &asked).await;
}

#[tokio::test]
async fn a_word_is_spelled_as_bash_would_pass_it() {
    let project = Project::new("");
    for (word, expected) in [
        (r"$'a\tb\nc'", "'a\tb c'"),
        (r#"$'\"\\'"#, r#"'"\'"#),
        (r#""\a\$\\""#, r"'\a$\'"),
        ("\"a\\\nb\"", "ab"),
        ("ab$c", "…"),
        ("\"ab$c\"", "ab…"),
        ("a[", "'a['"),
        ("\"$(cat <<'E'\na\nE\n)\"", "a"),
        ("\"$(cat <<'E'\na\nE\nE\n)\"", "…"),
        ("\"$(cat <<'E'\na\nE\ntrue\n)\"", "…"),
    ] {
        let request = project
            .request("run_shell", json!({ "command": format!("run {word}") }))
            .await;
        let expected = format!("This call would run `run {expected}`.");
        assert_eq!(request.reason.lines().last(), Some(&*expected), "{word}");
    }
}

#[tokio::test]
async fn a_parameter_is_asked_if_its_quotes_could_hide_code() {
    let allowed = [
        "ls ${#} ${?} ${*} ${a[*]} ${a[1]} ${a:1:2} ${a:=B} ${a:-B} ${a-b}",
        "ls ${a:-'b'} ${a:-$'b'} ${a:-\"\\b\"} \"${a:-\"b\"}\"",
    ];
    let asked = [
        "ls \"${a:-'$(rm x)'}\"",
        "ls \"${a:-$'b'}\"",
        "ls \"${a:-\"\\$(rm x)\"}\"",
        "ls \"${a:-\"$\"(rm x)}\"",
        "ls ${a:-{b}}",
        "ls ${a:-<(ls)}",
        "ls ${1=a}",
        "ls ${!#}",
        "ls \"$\\\n(rm x)\"",
        "ls `ls \\\"a\\\"`",
    ];
    let project = lenient();
    project.assert_all(Allowed, &allowed).await;
    project.assert_all(Asked, &asked).await;
}

#[tokio::test]
async fn arithmetic_is_on_whole_names_and_numbers() {
    let allowed = [
        "ls $(((1 + 2) * (a - ${b}) + $# + ${#c[@]} + RANDOM))",
        "for a in 1 2; do ls $((a)); done",
    ];
    let asked = [
        "ls $(($a$b))",
        "ls $((${a}b))",
        "ls $((\"1\"))",
        "for a; do ls $((a)); done",
        "for a in {b,c}; do ls $((a)); done",
        "for a in {1}; do ls $((a)); done",
        "a=([b]=1)",
    ];
    let project = lenient();
    project.assert_all(Allowed, &allowed).await;
    project.assert_all(Asked, &asked).await;
    project.assert_all(Denied, &["[[ -f <(rm x) ]]"]).await;
}

#[tokio::test]
async fn a_comment_or_a_here_document_is_asked_if_its_end_is_in_doubt() {
    let allowed = [
        "ls # a",
        "a=(\nb\n); ls",
        "ls\\\n a",
        "ls a b\n\\ls",
        "ls $(ls) # a",
    ];
    let asked = [
        "bash -c 'ls # a'",
        "ls $(cat <<E\nEa\nE\n)",
        "cat <<E\na\\\nE\n#$(rm x)\nE",
        "cat <<E; a=(\nb)\nE",
        "cat <<E $(ls\n)\nE",
        "[[ a == b # ]]\n]]",
    ];
    let project = lenient();
    project.assert_all(Allowed, &allowed).await;
    project.assert_all(Asked, &asked).await;
}

#[tokio::test]
async fn a_wrapper_is_seen_through_only_as_far_as_its_options_are_known() {
    let allowed = [
        "timeout --signal=KILL --kill-after 1 --foreground 5 ls",
        "timeout --signal= 5 ls",
        "env -- ls",
        "bash -o pipefail -c ls",
        "bash --version",
        "bash docs/build.sh",
        "source docs/build.sh",
        "find \"$a\" -name b",
        "find . -exec ls \"a$b\" \\;",
        "ls | xargs",
    ];
    let asked = [
        "nice -z ls",
        "timeout -- $a ls",
        "bash -o posix -c ls",
        "bash -c +x ls",
        "bash -- -",
        "bash /dev/fd/0",
        "zsh -c ls",
        "find . \"$a\" ls \\;",
        "find . \"$a\" ls {} +",
        "sh -c 'ls &>/dev/null a'",
        "find . -exec ls \"$a\" b \\;",
        "xargs -I% git \"a$b\"",
        "ls | sort --compress-program rm",
    ];
    let denied = [
        "find . -exec ls \\; -exec rm x \\;",
        "find . -exec git -C + push \\;",
    ];
    let project = lenient();
    project.assert_all(Denied, &denied).await;
    project.assert_all(Allowed, &allowed).await;
    project.assert_all(Asked, &asked).await;
}

#[tokio::test]
async fn a_redirection_is_asked_if_its_folder_is_in_doubt() {
    let too_many = format!("{}ls > out/a", "cd out; ".repeat(40));
    let too_long = format!("cd out/{} && ls > a", "a/../".repeat(1000));
    let allowed = [
        "for a in 1; do ls; done; cd out && ls > a",
        "trap ls EXIT; ls > out/a",
        "(cd out && ls > a)",
    ];
    let asked = [
        "while ls > out/a; do cd out; done",
        "for a in 1 2; do ls > out/a; eval cd out; done",
        "trap 'ls > out/a' EXIT; cd out",
        "! cd out && ls > a",
        "cd out && ls; ls > a",
        "cd out && ls\nls > a",
        "cd - && ls > out/a",
        &too_many,
        &too_long,
    ];
    let project = Project::new(RULES);
    project.jail.write("out/a", "").unwrap();
    project
        .assert_all(Denied, &["cd private && cd .; ls > a"])
        .await;
    project.assert_all(Allowed, &allowed).await;
    project.assert_all(Asked, &asked).await;
}

#[tokio::test]
async fn the_limits_count_words_and_depth() {
    let project = Project::new(RULES);
    let words = format!("ls{}", " ''".repeat(20_000));
    let side_by_side = format!("ls{}", " $(ls)".repeat(30));
    assert_eq!(project.fate_of(&words).await, Asked);
    assert_eq!(project.fate_of(&side_by_side).await, Allowed);
}
