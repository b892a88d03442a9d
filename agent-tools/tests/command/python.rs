use std::os::unix::fs::symlink;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::*;

#[tokio::test]
async fn code_that_is_not_in_a_file_is_refused_in_every_form() {
    let project = Project::unconfined();
    let bin = TempDir::new().unwrap();
    project.write("a.py", "");
    let tools = project.commands(allowing([&stub(bin.path(), "python3")]));
    for (args, saying) in [
        ("-c print(1)", "\"-c\""),
        ("-cpass a.py", "\"-c\""),
        ("-uBc a.py", "\"-c\""),
        ("-W ignore -c a.py", "\"-c\""),
        ("-Xdev -m a.py", "\"-m\""),
        ("-mjson.tool a.py", "\"-m\""),
        ("-Im a.py", "\"-m\""),
        ("-i a.py", "\"-i\""),
        ("-iu a.py", "\"-i\""),
        ("--command=pass a.py", "\"--command\""),
        ("--module a.py", "\"--module\""),
        ("--interactive a.py", "\"--interactive\""),
        ("- a.py", "\"-\""),
        ("-- -", "\"-\""),
        ("-W a.py", "needs a script"),
        ("--check-hash-based-pycs a.py", "needs a script"),
        ("-u --", "needs a script"),
        ("", "needs a script"),
    ] {
        let words: Vec<_> = ["python3"]
            .into_iter()
            .chain(args.split_whitespace())
            .collect();
        assert_fails(&argv(&tools, &words).await, "script_required", saying);
    }
}

#[tokio::test]
async fn the_rules_follow_python_under_any_name_and_bind_nothing_else() {
    let project = Project::unconfined();
    let bin = TempDir::new().unwrap();
    let alias = bin.path().join("py");
    symlink(stub(bin.path(), "python3.12"), &alias).unwrap();
    let names = [
        "python",
        "python2.7",
        "python3.13t",
        "python3.11-dbg",
        "pypy3",
    ]
    .map(|name| stub(bin.path(), name));
    for python in names.iter().map(String::as_str).chain(alias.to_str()) {
        assert_fails(
            &project.run(&[python, "-c", "pass"]).await,
            "script_required",
            "-c",
        );
    }
    for other in ["python3-config", "python-lsp"] {
        // The next check in line answers, so the stub never runs.
        assert_fails(
            &project.run(&[&stub(bin.path(), other), "-c", ";"]).await,
            "shell_metacharacter",
            ";",
        );
    }
}

#[tokio::test]
async fn the_script_is_a_regular_file_in_the_jail() {
    let project = Project::unconfined();
    let outside = TempDir::new().unwrap();
    let python = stub(outside.path(), "python3");
    let canary = stub(outside.path(), "canary.py");
    project.write("package/__main__.py", "");
    fs::write(project.path(".env"), "").unwrap();
    symlink(&canary, project.path("link.py")).unwrap();
    for (script, code) in [
        ("absent.py", "not_found"),
        ("package", "not_regular_file"),
        (&canary, "lexical_escape"),
        ("link.py", "realpath_escape"),
        (".env", "sensitive_path"),
    ] {
        assert_fails(&project.run(&[&python, script]).await, code, script);
    }
}

#[tokio::test]
#[ignore = "needs the sandbox and python3"]
async fn options_reach_python_and_what_follows_the_script_reaches_the_script() {
    let project = Project::new();
    project.write(
        "a.py",
        "import sys; print(sys.flags.optimize, sys.warnoptions, sys.argv)",
    );
    let result = project
        .run(&[
            "python3", "-BOW", "ignore", "-Xutf8", "--", "a.py", "-c", "-m", "-",
        ])
        .await;
    assert_ran(&result, 0, "1 ['ignore'] ['a.py', '-c', '-m', '-']");
}

/// Python itself is the judge of what a command line means.
#[test]
#[ignore = "needs the sandbox and python3"]
fn whatever_is_admitted_runs_the_script_and_nothing_else() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let project = Project::new();
    project.write(
        "a.py",
        "import sys\nprint('script', sys.argv[0], sys.flags.inspect)",
    );
    let tools = project.commands(allowing(["python3"]));
    let ran = std::cell::Cell::new(0);
    let word = prop_oneof!["-[uBE]{0,2}[cmiWX]?", "-[WX][cmi]", "--", "a\\.py", "pass"];
    let config = Config {
        cases: 200,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..Config::default()
    };
    let check = |args: Vec<String>| {
        let words: Vec<_> = ["python3"]
            .into_iter()
            .chain(args.iter().map(|arg| &**arg))
            .chain(["a.py"])
            .collect();
        let result = runtime.block_on(argv(&tools, &words));
        if result.error().is_none() {
            ran.set(ran.get() + 1);
            prop_assert!(result.text().contains("script a.py 0"), "{}", result.text());
        }
        Ok(())
    };
    TestRunner::new(config)
        .run(&prop::collection::vec(word, 1..4), check)
        .unwrap();
    assert!(ran.get() > 20, "{}", ran.get());
}
