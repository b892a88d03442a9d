use agent_jail::process::{Sandbox, Trust};
use agent_tools::command::{CommandSettings, ShellSession, ShellSettings, run_command};
use agent_tools::permissions::Rule;

use crate::*;

const RULES: &str = r#"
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
async fn a_redirection_is_a_write_or_a_read_of_where_it_leads() {
    let project = Project::new(RULES);
    project.jail.write("out/a", "").unwrap();
    project.link("out/link", "../private");
    project.link("out/dangling", "../private/new");
    let absolute = format!("ls > {}/private/a", project.jail.root().display());
    let denied = [
        "ls > private/a",
        "ls >> ./private/a",
        "ls &> private/a",
        "ls 2>| private/a",
        "ls >& private/a",
        "ls <> private/a",
        "cat < private/key.txt",
        "ls $(< private/key.txt)",
        "{ ls; } > private/a",
        "exec 3> private/a",
        "ls | tee private/a",
        "ls > out/../private/a",
        "ls > out/link/a",
        "ls > PRIVATE/a",
        "cd private && ls > a",
        "cd out/link && ls > a",
        "cd out; ls > link/a",
        "eval cd private; ls > a",
        "ls > /dev/tcp/bad.test/80",
        &absolute,
    ];
    project.assert_all(Denied, &denied).await;
    let asked = [
        "ls > src/a",
        "ls > out/dangling",
        "ls 3< src/main.rs",
        "cd src && ls > out/a",
        "cd out; ls > a",
        "cd out || ls > a",
        "ls || cd out && ls > a",
        "ls | cd out && ls > a",
        "ls || { cd out && ls; } && ls > a",
        "(cd out) && ls > a",
        "for a in 1 2; do ls > out/a; cd src; done",
        "f() { ls > out/a; }; cd src",
        "ls > /dev/stdin",
        "ls > ~/a",
    ];
    project.assert_all(Asked, &asked).await;
    project
        .assert_all(
            Allowed,
            &["cd out && ls > a", "cd out && ls | cat > a && ls > b"],
        )
        .await;
    let in_private = json!({"command": "ls > a", "workdir": "out/link"});
    assert_eq!(project.fate("run_shell", in_private).await, Denied);
}

#[tokio::test]
async fn a_link_to_a_denied_program_is_denied() {
    let project = Project::new("default = 'allow'\ndeny = [{ command = './docs/deploy.sh' }]");
    project.jail.write("docs/deploy.sh", "").unwrap();
    project.link("src/build", "../docs/deploy.sh");
    project
        .assert_all(Denied, &["src/build", "cd src && ./build"])
        .await;
    project.assert_all(Asked, &["bash docs/deploy.sh"]).await;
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
#[ignore = "needs the sandbox, bash and coreutils"]
async fn the_real_tools_are_judged_by_their_words_and_their_folder() {
    let project = Project::new("");
    let sandbox = Sandbox::builder(&project.jail)
        .accept_container()
        .build()
        .unwrap();
    let rules = r#"allow = [{ command = "touch a" }, { command = "cd" }, { command = "ls" }, { tool = "write_job" }]
        deny = [{ command = "touch canary" }, { write = "./docs" }]"#;
    let session = ShellSession::open(&sandbox, ShellSettings::default()).unwrap();
    let tools = Toolbox::new()
        .with_tools(session.tools())
        .and_then(|it| {
            it.with_tool(
                run_command(&sandbox, CommandSettings::default().allow(["touch"])).unwrap(),
            )
        })
        .unwrap()
        .with_policy(
            "permissions",
            Permissions::new(rules.parse().unwrap(), &project.jail).with_sandbox(&sandbox),
        );
    let call = async |tool, arguments: Value| tools.call(&ToolCall::new(tool, arguments)).await;
    let touch = sandbox.program("touch", Trust::System).unwrap();
    let touch = touch.path().to_str().unwrap();

    call(
        "run_command",
        json!({"program": touch, "arguments": ["canary"]}),
    )
    .await;
    call("run_command", json!({"command": "touch canary"})).await;
    call("run_shell", json!({"cmd": "ls && touch canary"})).await;
    call("run_command", json!({"command": touch, "args": ["a"]})).await;
    assert!(project.path("a").exists() && !project.path("canary").exists());

    let (temporary, _) = sandbox.temporary_folder().unwrap();
    let command = format!("{touch} a > {}/log", temporary.display());
    assert_eq!(
        fate(&tools, "run_shell", json!({ "command": command })).await,
        Allowed
    );
    assert_eq!(
        fate(&tools, "write_job", json!({"id": 1, "input": "ls\n"})).await,
        Asked
    );

    assert_eq!(
        fate(&tools, "run_shell", json!({"command": "ls > b"})).await,
        Asked
    );
    call("run_shell", json!({"command": "cd docs"})).await;
    assert_eq!(
        fate(&tools, "run_shell", json!({"command": "ls > b"})).await,
        Denied
    );
}

#[tokio::test]
async fn an_argument_that_a_command_could_change_against_a_rule_is_asked() {
    let project = Project::new(
        "default = 'allow'\ndeny = [{ write = './docs' }, { path = 'private' }, { path = '*.pem' }]",
    );
    project.link("src/manual", "../docs");
    let asked = [
        "rm docs/guide.md",
        "sed -i s/a/b/ docs/guide.md",
        "rm -r docs",
        "cp src/main.rs docs/new.md",
        "touch src/manual/new.md",
        "cp src/main.rs new.pem",
        "dd if=private/key.txt",
        "cd \"$(git rev-parse --show-toplevel)\" && cat private/key.txt",
    ];
    let allowed = [
        "cat docs/guide.md",
        "git diff docs",
        "pytest docs/guide.md",
        "sed -i s/private/public/ src/main.rs",
        "git tag -m 'Drop key.pem' v1.0",
        "cp src/main.rs src/new.rs",
    ];
    project.assert_all(Asked, &asked).await;
    project.assert_all(Allowed, &allowed).await;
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

#[tokio::test]
async fn a_question_says_when_it_leaves_parts_out() {
    let command: String = (0..9).map(|number| format!("step{number};")).collect();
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
#[ignore = "needs the sandbox's kernel features"]
async fn a_log_in_the_private_tmp_needs_no_rule() {
    let project = Project::new("");
    let sandbox = Sandbox::builder(&project.jail)
        .accept_container()
        .build()
        .unwrap();
    let permissions =
        Permissions::new(RULES.parse().unwrap(), &project.jail).with_sandbox(&sandbox);
    let tools = Toolbox::new()
        .with_tool(idle_shell())
        .unwrap()
        .with_policy("permissions", permissions);
    let fate_of =
        async |command: String| fate(&tools, "run_shell", json!({ "command": command })).await;
    let name = project.dir.path().file_name().unwrap().display();
    assert_eq!(
        fate_of(format!("cargo test > /tmp/{name}.log 2>&1")).await,
        Allowed
    );
    assert_eq!(
        fate_of(format!("ls > {}", project.path("canary").display())).await,
        Asked
    );
}
