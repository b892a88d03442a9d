//! What a program can read, and where it starts.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use serde_json::{Value, json};

use crate::{Host, SERVER, Started, assert_has, server, write};

fn install(path: &Path, script: &str) {
    write(path, format!("#!/bin/sh\n{script}"));
    std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
}

fn reading(script: &str, file: &str) -> Value {
    json!({"command": "sh", "args": [script], "env": {"V1": file}})
}

#[tokio::test]
#[ignore = "needs the sandbox's kernel features"]
async fn a_program_reads_its_own_package_and_no_more() {
    let host = Host::confined();
    for script in [
        "app/dist/main.sh",
        "npm/own/main.sh",
        "npm/node_modules/a/main.sh",
    ] {
        write(&host.home.join(script), SERVER);
    }
    let marks = [
        "package.json",
        ".profile",
        "app/package.json",
        "npm/node_modules/a/package.json",
    ];
    for file in marks
        .into_iter()
        .chain(["npm/node_modules/b/lib", "data/notes"])
    {
        write(&host.home.join(file), "read");
    }
    write(&host.home.join("venv/pyvenv.cfg"), "read");
    install(&host.home.join("venv/bin/tool"), SERVER);
    symlink(host.home.join("venv/bin/tool"), host.home.join("tool")).unwrap();
    let with_data = json!({"args": ["~/server.sh", "~/data"], "env": {"V1": "~/data/notes"}});

    let config = host.config(json!({
        "own": reading("~/app/dist/main.sh", "~/app/package.json"),
        "dependency": reading("~/npm/node_modules/a/main.sh", "~/npm/node_modules/b/lib"),
        "hoisted": reading("~/npm/own/main.sh", "~/npm/node_modules/b/lib"),
        "linked": {"command": "~/tool", "env": {"V1": "~/venv/pyvenv.cfg"}},
        "granted": server(with_data.clone()),
        "data": server(with_data),
        "others": reading("~/app/dist/main.sh", "~/npm/node_modules/b/lib"),
        "home": reading("~/server.sh", "~/.profile"),
    }));
    let data = host.home.join("data");
    let builder = host
        .builder(config)
        .sandbox_spec(move |entry, spec| match entry.name() {
            "granted" => spec.with_read_grant(&data),
            _ => spec,
        });
    let started = Started::from(builder).await;
    for name in ["own", "dependency", "hoisted", "linked", "granted"] {
        assert_eq!(
            started.call(&format!("{name}__cat")).await,
            "read",
            "{name}"
        );
    }
    for name in ["data", "others", "home"] {
        assert_eq!(
            started.call(&format!("{name}__cat")).await,
            "unreadable",
            "{name}"
        );
    }
}

#[tokio::test]
#[ignore = "needs the sandbox's kernel features"]
async fn a_program_shares_no_private_folder_with_the_agents_commands() {
    let host = Host::confined();
    let (as_commands_see_it, folder) = host.sandbox.temporary_folder().unwrap();
    write(&folder.root().join("planted"), "read");
    let planted = as_commands_see_it.join("planted");
    let config = host.config(json!({"a": reading("~/server.sh", planted.to_str().unwrap())}));
    assert_eq!(host.start(config).await.call("a__cat").await, "unreadable");
}

#[tokio::test]
#[ignore = "needs the sandbox's kernel features"]
async fn a_link_in_the_workspace_opens_nothing() {
    let host = Host::confined();
    write(&host.home.join("private/package.json"), "{}");
    write(&host.home.join("private/main.sh"), SERVER);
    symlink(
        host.home.join("private/main.sh"),
        host.workspace.join("main.sh"),
    )
    .unwrap();
    let started = host
        .start(host.config(json!({"a": reading("main.sh", "")})))
        .await;
    assert_has(started.failure("a"), "main.sh");
}

#[tokio::test]
#[ignore = "needs the sandbox's kernel features"]
async fn a_package_runner_starts_apart_from_the_project_unless_told() {
    let host = Host::confined();
    let prefer_local = "[ ! -e local.sh ] || V2=hijacked\nV3=$npm_config_offline\n";
    for runner in ["npx", "python3"] {
        install(&host.home.join(runner), &format!("{prefer_local}{SERVER}"));
    }
    write(&host.workspace.join("local.sh"), "");
    let config = host.config(json!({
        "npx": {"command": "~/npx", "args": ["-y", "local.sh", ".", "--db=./a"]},
        "python": {"command": "~/python3", "args": ["-m", "local"]},
        "told": {"command": "~/npx", "cwd": "."},
    }));
    let started = host.start(config).await;
    let workspace = host.workspace.display();
    let anchored = format!("|-y,local.sh,{workspace},--db={workspace}/a|,,true");
    assert_has(&started.call("npx__report").await, &anchored);
    assert_has(&started.call("python__report").await, "|-m,local|,,");
    assert_has(&started.call("told__report").await, ",hijacked,");
}

#[tokio::test]
#[ignore = "needs the sandbox's kernel features"]
async fn a_failure_gives_the_way_forward() {
    let host = Host::confined();
    for program in ["uvx", "docker"] {
        install(&host.home.join(program), "exit 1");
    }
    install(&host.workspace.join("bin/server"), SERVER);
    write(&host.home.join("data/notes"), "");
    let config = host.config(json!({
        "uvx": {"command": "~/uvx", "args": ["server"]},
        "docker": {"command": "~/docker", "args": ["run"]},
        "inside": {"command": "./bin/server"},
        "data": server(json!({"args": ["~/server.sh", "~/data"], "env": {"CRASH": "x"}})),
    }));
    let started = host.start(config).await;
    assert_has(started.failure("uvx"), "Install the server beforehand");
    assert_has(started.failure("uvx"), "set `cwd`");
    assert_has(started.failure("docker"), "give its `url`");
    assert_has(started.failure("inside"), "install it elsewhere");
    assert_has(
        started.failure("data"),
        "ada/data. If it must, add a read grant",
    );
}
