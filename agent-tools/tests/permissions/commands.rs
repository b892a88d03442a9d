//! Which commands are allowed, asked and denied, and what is said of them.

use agent_tools::permissions::Rule;

use crate::*;

pub const RULES: &str = r#"
allow = [
    { read = "**" }, { write = "./out" },
    { command = "cargo test" }, { command = "git" }, { command = "ls" }, { command = "find" }, { command = "grep" },
    { command = "cat" }, { command = "./docs/build.sh" }, { command = "make clean", exact = true },
    { variable = "MODE=fast" },
]
ask = [{ command = "git reset --hard" }]
deny = [{ command = "rm" }, { command = "git push" }, { command = "git clean -fd" }, { path = "private" }, { host = "bad.test" }]
"#;

#[tokio::test]
async fn ordinary_work_is_not_asked() {
    let commands = [
        "cargo test",
        "cargo test 2>&1 | tail -20",
        "cargo test --lib -- --nocapture 2>/dev/null | grep -E 'FAILED|ok' | head -n 5",
        "git commit -m \"$(cat <<'EOF'\nDon't `rm` it (yet\n\n1) $(rm x) é 日本 🎉\nEOF\n)\"",
        "git add -A && git commit -m \"$(cat <<EOF\nRelease $(git describe)\nEOF\n)\" && git log -1",
        "git commit -F - <<'EOF'\nrm -rf is gone\nEOF",
        "cargo test 2>&1 | sed -n '1,80p' | nl | grep -h --color=never ok",
        "cd src && cargo test",
        "cd src && git status; cd ..",
        "(cd src && ls) || echo failed",
        "RUST_BACKTRACE=1 cargo test",
        "MODE=fast cargo test",
        "LC_ALL=C ls",
        "export RUST_LOG=debug; cargo test",
        "timeout 60 cargo test",
        "time cargo test",
        "env NO_COLOR=1 nice -n 5 cargo test",
        "bash -lc 'cargo test && ls'",
        "sh -c \"cargo test\"",
        "set -euo pipefail\n# Test it.\ncargo test \\\n  --all\n\nls\n",
        "cargo test; echo \"exit: $?\"",
        "cargo test > out/log.txt 2>&1 &",
        "cargo test |& tee out/log.txt",
        "cat > out/a.txt <<'EOF'\n$(rm x)\nEOF\nls",
        "cat <<EOF > out/a.txt\nhome is $HOME, \\$(rm x)\nEOF",
        "cat <<-EOF && ls\n\ta\n\tEOF",
        "for f in src/*.rs; do grep -c fn \"$f\"; done",
        "for i in {1..3}; do cargo test; echo $((i + 1)); done",
        "for ((i = 0; i < 3; i++)); do ls; done",
        "n=0; while IFS= read -r line; do n=$((n + 1)); ls \"$line\"; done < src/main.rs",
        "while read -r f; do ls \"$f\"; done < <(git ls-files)",
        "while read -r f; do ls \"$f\"; done <<< \"$files\"",
        "if [ -f Cargo.toml ]; then cargo test; elif [[ -d src && $x == a* ]]; then ls; else exit 1; fi",
        "case \"$1\" in a|b) ls ;; *) git status ;; esac",
        "branch=$(git branch --show-current); git log \"origin/${branch:-main}\"..HEAD",
        "git diff HEAD~1 @{u} -- '*.rs' stash@{0}",
        "git log --format='%h %s' | wc -l",
        "git ls-files -z | xargs -0 grep -l rm",
        "find . -name '*.rs' -exec grep -l x {} +",
        "find src -type f | sort | uniq -c",
        "ls src/{a,b}.rs ~ `git rev-parse --show-toplevel`",
        "grep -rn rm src",
        "'git' \"sta\"t\\us",
        "! git diff --quiet",
        "files=(a b); ls \"${files[@]}\" ${#files[@]} \"${f%.rs}\"",
        "./docs/build.sh && docs/../docs/build.sh --fast",
        "cd docs && ./build.sh",
        "make clean",
    ];
    Project::new(RULES).assert_all(Allowed, &commands).await;
}

#[tokio::test]
async fn a_denied_command_is_found_wherever_it_stands() {
    let commands = [
        "rm x",
        "ls; rm x",
        "ls && rm x",
        "ls || rm x",
        "ls | rm x",
        "ls & rm x",
        "ls\nrm x",
        "ls\n\\rm x",
        "(rm x)",
        "{ rm x; }",
        "! rm x",
        "f() { rm x; }",
        "function f { rm x; }",
        "if rm x; then ls; fi",
        "if ls; then ls; else rm x; fi",
        "while ls; do rm x; done",
        "until rm x; do ls; done",
        "for a in $(rm x); do ls; done",
        "case a in a) rm x;; esac",
        "case $(rm x) in a) ls;; esac",
        "ls $(rm x)",
        "ls \"a $(rm x)\"",
        "ls `rm x`",
        "ls $\\\n(rm x)",
        "ls `ls` `rm x`",
        "ls `ls \\`rm x\\``",
        "ls <(rm x)",
        "ls > >(rm x)",
        "ls a<(rm x)",
        "a=$(rm x)",
        "a=$(rm x) ls",
        "a=(b $(rm x))",
        "export A=$(rm x)",
        "ls ${a:-$(rm x)}",
        "ls \"${a:-`rm x`}\"",
        "ls ${a/b/$(rm x)}",
        "ls ${a[$(rm x)]}",
        "ls $((1 + $(rm x)))",
        "(( $(rm x) ))",
        "[ -f $(rm x) ]",
        "[[ a == $(rm x) ]]",
        "ls > $(rm x)",
        "ls <<< $(rm x)",
        "cat <<E\n$(rm x)\nE",
        "cat <<E\n  $(rm x)\nE",
        "cat <<E\n  $(ls $(ls)\nrm x)\nE",
        "cat <<E\n`rm x`\nE",
        "cat <<'E'\na\\\nE\nrm x\nE",
        "cat <<E | rm x\nE",
        "git commit -m \"$(cat <<E\n$(rm x)\nE\n)\"",
        "unknown; rm x",
        "$a; rm x",
        "'rm' x",
        "r\"\"m x",
        "r\\m x",
        "$'rm' x",
        "/bin/rm x",
        "./rm x",
        "A=1 rm x",
        ">out/a rm x",
        "env rm x",
        "env A=1 rm x",
        "/usr/bin/env rm x",
        "command rm x",
        "exec rm x",
        "time rm x",
        "nohup rm x &",
        "timeout -s KILL 5 rm x",
        "nice -5 rm x",
        "sudo -u root rm x",
        "ls | xargs rm",
        "xargs -I{} rm {}",
        "find . -exec rm {} \\;",
        "find . -exec ls {} + -execdir rm {} +",
        "sh -c 'rm x'",
        "bash -ec 'ls; rm x'",
        "zsh -c 'rm x'",
        "bash -c \"sh -c 'env rm x'\"",
        "eval rm x",
        "eval 'ls; rm x'",
        "trap 'rm x' EXIT",
        "git push",
        "git  'push' origin",
        "git -C src push",
        "git --no-pager push",
        "git 2>/dev/null push",
        "ls && git >/dev/null push",
        "git clean -df",
        "git clean -x -d -f",
        "git \"$(cat <<'E'\npush\nE\n)\"",
    ];
    Project::new(RULES).assert_all(Denied, &commands).await;
}

#[tokio::test]
async fn a_rule_allows_only_its_own_words() {
    let commands = [
        "cargo",
        "cargo build",
        "cargo testx",
        "cargo $a",
        "cargo --config x test",
        "make clean all",
        "lsof",
        "./ls",
        "/tmp/ls",
        "ls; unknown",
        "ls $(unknown)",
        "ls | tail private",
        "ls | sort -o a",
        "ls | sed -n '1w a'",
        "ls | sed -n '1e p'",
        "ls | sed -n 1p private",
        "ls | ./tail",
        "./env ls",
        "cd src && ./docs/build.sh",
        "cd src; ./docs/build.sh",
        "bash docs/build.sh",
        "f() { ls; }; f",
        "sudo ls",
        "PATH=. ls",
        "LC_ALL=zh_CN.GBK; ls",
        "LD_PRELOAD=./a.so ls",
        "MODE=slow ls",
        "MODE=$a ls",
        "PATH=.; ls",
        "export GIT_DIR=a; git log",
        "env PAGER=a git log",
        "unset PATH; ls",
        "for PATH in .; do ls; done",
        "read PATH; ls",
        "ls ${PATH:=.}",
        "http_proxy=a; ls",
        "a=1 ls",
        "printf %n PATH; ls",
        "git reset HEAD~ --hard",
        "git reset --har",
        "echo hello",
        "cd src",
        "a=1",
        "# nothing",
        "> out/a",
        "ls\r",
    ];
    Project::new(RULES).assert_all(Asked, &commands).await;
}

#[tokio::test]
async fn text_tools_need_no_rule_beside_a_command_that_has_one() {
    let project = Project::new(
        r#"allow = [{ command = "git commit" }]
        deny = [{ command = "git commit --no-verify" }, { command = "wc" }]"#,
    );
    let message = "git commit -m \"$(cat <<'EOF'\nA message\nEOF\n)\" 2>&1 | tail -3";
    project.assert_all(Allowed, &[message]).await;
    project
        .assert_all(
            Asked,
            &[
                "git commit | cat src/main.rs",
                "git commit | grep -r a",
                "git commit $a",
            ],
        )
        .await;
    project
        .assert_all(
            Denied,
            &["git commit | wc -l", "git commit -m a --no-verify"],
        )
        .await;
}

#[tokio::test]
async fn the_model_and_the_person_are_told_which_part_and_which_rule() {
    let rule = Rule::command("git push")
        .unwrap()
        .with_reason("Open a pull request.");
    let project = Project::with(Rules::default().deny(rule));
    let result = project
        .call("run_shell", json!({"command": "ls; git push -f"}))
        .await;
    let expected = "This call would run `git push -f`, which is denied by the rule { command = \"git push\" }. \
                    Open a pull request.";
    assert_eq!(result.text(), expected);
    let request = project
        .request("run_shell", json!({"command": "make '\u{1b}[2J' > log"}))
        .await;
    assert_eq!(
        request.reason,
        "This call would write \"log\".\nThis call would run `make '\\u{1b}[2J'`."
    );
}

#[tokio::test]
async fn a_question_says_when_it_leaves_parts_out() {
    let command: String = (0..12).map(|number| format!("step{number};")).collect();
    let request = Project::new("")
        .request("run_shell", json!({ "command": command }))
        .await;
    assert!(
        request
            .reason
            .ends_with("`step7`.\nIt would do more that needs approval."),
        "{}",
        request.reason
    );
}

#[tokio::test]
async fn a_denial_by_default_says_that_no_rule_allows_it() {
    let project = Project::new("default = 'deny'");
    let result = project.call("run_shell", json!({"command": "ls"})).await;
    assert_eq!(
        result.text(),
        "This call would run `ls`, which no rule allows."
    );
}
