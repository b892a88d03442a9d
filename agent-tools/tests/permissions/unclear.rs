//! Commands whose effect cannot be known before they run.

use crate::commands::RULES;
use crate::*;

#[tokio::test]
async fn what_cannot_be_known_is_asked_even_if_every_command_is_allowed() {
    let commands = [
        "ls 'a",
        "ls \"a",
        "ls $(",
        "ls &&",
        "if ls; then",
        "ls )",
        "cat <<E\nno end",
        "$a",
        "\"$a\" x",
        "$(ls) x",
        "r? x",
        "/bin/r[m] x",
        "{rm,x}",
        "$'\\x72m' x",
        "r\\\nm x",
        "git $a",
        "git \"$a\"",
        "git p*",
        "git {push,x}",
        "ls | xargs git",
        "xargs -I% git %",
        "ls | xargs env",
        "eval \"$a\"",
        "sh -c \"$a\"",
        "ls | sh",
        "bash <<E\nls\nE",
        "bash <(ls)",
        "sh -c 'ls &>/dev/null rm x'",
        "env -S 'rm x'",
        "timeout $a ls",
        "find . $a",
        "strace -f rm x",
        "unknown git push",
        "git stash push",
        "git clean $a",
        "time ! ls",
        "coproc ls",
        "a='b[$(rm x)]'; ls $((a))",
        "for a in 'b[$(rm x)]'; do ((a)); done",
        "read a; [[ $a -eq 1 ]]",
        "ls $(($(ls)))",
        "ls ${b:$A}",
        "ls ${!a}",
        "ls ${a@P}",
        "ls $[a]",
        "ls {$,}{a@P}",
        "ls {Z..a}rm{Z..a}",
        "test -v 'a[$(rm x)]'",
        "[ $a ]",
        "[[ -v 'a[$(rm x)]' ]]",
        "printf -v 'a[$(rm x)]' b",
        "unset 'a[$(rm x)]'",
        "declare -n a=PATH",
        "declare -i a=b",
        "a=(b); declare a='($(rm x))'",
        "let a",
        "alias ls=x",
        "hash -p x ls",
        "set -a",
        "cat() { ls; }",
        "ls >&254",
        "ls >&0",
        "ls >& 'out/$(rm x)'",
        "source <(ls)",
        ". /dev/stdin <<< 'rm x'",
        "ls {PATH}>out/a",
        "ls > $a",
        "ls > /proc/self/cwd/private/a",
        "cd $a && ls > a",
        "cat private/key.txt",
        "cat private/*",
        "curl https://BAD.test/a",
    ];
    let rules = format!("default = 'allow'\n{RULES}");
    Project::new(&rules).assert_all(Asked, &commands).await;
}

#[tokio::test]
async fn size_and_nesting_are_bounded() {
    let project = Project::new(RULES);
    let nested = |open: &str, close: &str, depth| {
        format!("ls {}ls{}", open.repeat(depth), close.repeat(depth))
    };
    let past = [
        nested("$(ls ", ")", 10_000),
        nested("${a:-", "}", 10_000),
        nested("$((", "))", 10_000),
        nested("\"${a:-\"", "", 10_000),
        nested("$(", "", 1_000),
        "env ".repeat(10_000) + "ls",
        "eval ".repeat(1_000) + "ls",
        "ls;".repeat(20_001),
        format!("ls {}", "a".repeat(300_000)),
    ];
    for command in &past {
        assert_eq!(project.fate_of(command).await, Asked, "{command:.40}");
    }
    let within = [
        nested("$(ls ", ")", 10),
        "ls && ".repeat(2_000) + "ls",
        format!("cat <<E\n{}E", " $(ls)\n".repeat(1_000)),
        format!("{}ls{}", "( ".repeat(2_000), " )".repeat(2_000)),
        format!("cat > out/a <<'E'\n{}E", "it's (a) `line`\n".repeat(7_000)),
    ];
    for command in &within {
        assert_eq!(project.fate_of(command).await, Allowed, "{command:.40}");
    }
}

#[tokio::test]
async fn only_rules_that_allow_everything_pass_what_cannot_be_parsed() {
    assert_eq!(
        Project::with(Rules::allow_all()).fate_of("ls 'a").await,
        Allowed
    );
    assert_eq!(
        Project::new("allow = [{ tool = 'run_shell' }]")
            .fate_of("ls 'a")
            .await,
        Asked
    );
    assert_eq!(
        Project::new("default = 'deny'").fate_of("ls 'a").await,
        Denied
    );
}

/// The session keeps it, and a later script could set it with no rule, and another run it as arithmetic.
#[tokio::test]
async fn a_variable_that_needs_no_rule_is_not_exported_unasked() {
    let project = Project::new("default = 'allow'\ndeny = [{ command = 'rm' }]");
    let asked = ["export a='b[$(rm x)]'", "a=1; export a", "declare -x a=1"];
    project.assert_all(Asked, &asked).await;
    project
        .assert_all(Allowed, &["export A=b", "a=b ls", "export no_proxy=a"])
        .await;
}
