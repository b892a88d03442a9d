//! Everyday work, in the default sandbox and, where it needs no socket, in the baseline too.

use crate::*;

fn both_tiers() -> [Project; 2] {
    [std::convert::identity, baseline].map(|tier| {
        Project::at(TempDir::new().unwrap(), |builder| {
            in_full(tier(builder).toolchains_from_env())
        })
    })
}

#[tokio::test]
#[ignore = "needs the sandbox, cargo, clippy and a linker"]
async fn cargo_tests_a_crate_before_and_after_its_fix() {
    for project in both_tiers() {
        project.write("Cargo.toml", "[package]\nname = 'sum'\nedition = '2024'\n");
        let source = "/// ```\n/// assert_eq!(sum::add(1, 1), 2);\n/// ```\n\
                  pub fn add(a: u8, b: u8) -> u8 { a - b }\n#[test] fn adds() { assert_eq!(add(3, 2), 5) }";
        project.write("src/lib.rs", source);
        assert_ran(
            &project.run(&["cargo", "test"]).await,
            101,
            "test adds ... FAILED",
        );
        project.write("src/lib.rs", &source.replace("a - b", "a + b"));
        let result = project.run(&["cargo", "test"]).await;
        assert_ran(&result, 0, "test adds ... ok");
        assert_eq!(
            result.text().matches("1 passed").count(),
            2,
            "{}",
            result.text()
        );
        assert_ran(&project.run(&["cargo", "clippy"]).await, 0, "Finished");
    }
}

#[tokio::test]
#[ignore = "needs the sandbox and git"]
async fn git_shows_status_and_diff_and_nothing_is_left_behind() {
    let project = repository(SandboxSpec::new());
    let listing = || {
        let names = fs::read_dir(project.path(".git"))
            .unwrap()
            .map(|entry| entry.unwrap().file_name());
        names.collect::<std::collections::BTreeSet<_>>()
    };
    let before = listing();
    assert_ran(
        &project.run(&["git", "status", "--porcelain"]).await,
        0,
        "[no output]",
    );
    assert_eq!(git(project.dir.path(), "status --porcelain --ignored"), "");
    project.write("a.txt", "two\n");
    assert_ran(
        &project.run(&["git", "status", "--porcelain"]).await,
        0,
        " M a.txt",
    );
    assert_ran(&project.run(&["git", "diff"]).await, 0, "-one\n+two\n");
    assert_eq!(listing(), before);
    let project = Project::at(project.dir, |builder| baseline(builder).build().unwrap());
    assert_ran(
        &project.sh("git status --porcelain && git diff").await,
        0,
        "-one\n+two\n",
    );
}

#[tokio::test]
#[ignore = "needs the sandbox and python3"]
async fn python_uses_asyncio_and_multiprocessing() {
    let script = r#"
import asyncio, multiprocessing, sys

async def main():
    child = await asyncio.create_subprocess_exec("echo", "child", stdout=asyncio.subprocess.PIPE)
    print((await child.communicate())[0].decode().strip(), await asyncio.to_thread(abs, -1))

if __name__ == "__main__":
    asyncio.run(main())
    for method in sys.argv[1:]:
        with multiprocessing.get_context(method).Pool(2) as pool:
            print(method, pool.map(abs, [-1, -2]))
"#;
    let [with_toolchains, without_shm] = both_tiers();
    for project in [Project::new(), with_toolchains] {
        project.write("a.py", script);
        let result = project
            .run(&["python3", "a.py", "fork", "spawn", "forkserver"])
            .await;
        assert_ran(
            &result,
            0,
            "child 1\nfork [1, 2]\nspawn [1, 2]\nforkserver [1, 2]",
        );
    }

    // Without namespaces, the semaphores would be in the host's own /dev/shm.
    without_shm.write("a.py", script);
    assert_ran(&without_shm.run(&["python3", "a.py"]).await, 0, "child 1");
    assert_ran(
        &without_shm.run(&["python3", "a.py", "fork"]).await,
        1,
        "includes /dev/shm",
    );
    let spec = SandboxSpec::new().with_write_grant("/dev/shm");
    let with_shm = Project::at(without_shm.dir, |builder| {
        baseline(builder)
            .max_landlock_abi(8)
            .spec(spec)
            .build()
            .unwrap()
    });
    assert_ran(
        &with_shm.run(&["python3", "a.py", "fork", "spawn"]).await,
        0,
        "fork [1, 2]\nspawn [1, 2]",
    );
    // Before its ninth version, Landlock cannot tell a command's own Unix sockets from the host's.
    assert_ran(
        &with_shm.run(&["python3", "a.py", "forkserver"]).await,
        1,
        "Unix sockets",
    );
}

#[tokio::test]
#[ignore = "needs the sandbox and node"]
async fn node_starts_a_child() {
    for project in both_tiers() {
        let script = "console.log(require('child_process').execFileSync(process.execPath, ['-p', '6 * 7']) + '!')";
        project.write("a.js", script);
        assert_ran(&project.run(&["node", "a.js"]).await, 0, "42\n!");
    }
}

#[tokio::test]
#[ignore = "needs the sandbox, bash and gcc"]
async fn gcc_builds_a_program_that_then_runs() {
    for project in both_tiers() {
        project.write(
            "a.c",
            "#include <stdio.h>\nint main(void) { printf(\"%d\\n\", 6 * 7); return 7; }",
        );
        assert_ran(
            &project.run(&["gcc", "a.c", "-o", "a"]).await,
            0,
            "[no output]",
        );
        assert_ran(&project.sh("./a").await, 7, "42\n");
    }
}

#[tokio::test]
#[ignore = "needs the sandbox, bash, python3 and curl"]
async fn a_test_server_listens_on_a_loopback_of_its_own() {
    // The host holds the same address and port, so the two loopbacks cannot be one.
    let project = Project::new();
    let hosts = test_support::Server::queue([]);
    project.write("page.txt", "served inside");
    let port = hosts.addr().port();
    let url = hosts.url("/page.txt");
    let command = format!(
        "python3 -m http.server -b 127.0.0.1 {port} & until curl -sf {url}; do sleep .1; done; kill $!"
    );
    assert_ran(&project.sh(&command).await, 0, "served inside");
    assert_eq!(hosts.connections(), 0);
}

#[tokio::test]
async fn links_caches_devices_and_temporary_files_work() {
    for project in both_tiers() {
        let here_document = format!(
            "test $(wc -c <<END\n{}\nEND\n) = 100001",
            "x".repeat(100_000)
        );
        for command in [
            "mkdir a b; touch a/f; ln a/f b/f",
            r#"mkdir -p "${XDG_CACHE_HOME:-$HOME/.cache}/x""#,
            "test -d ~/.cache/x",
            "head -c 8 /dev/urandom >/dev/null && echo e >/dev/stderr",
            "mktemp",
            "diff <(echo a) <(echo a)",
            &here_document,
        ] {
            assert_ran(&project.sh(command).await, 0, "");
        }
    }
}
