//! What a program can read, and where it starts.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use agent_tools::mcp::ServerEntry;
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
        .configure_sandbox(move |entry, spec| match entry.name() {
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
async fn a_folder_opens_only_if_it_is_the_programs_code() {
    let host = Host::confined();
    for file in [
        "keys/id",
        "lib/tool/__init__.py",
        "weather/pyproject.toml",
        ".config/package.json",
    ] {
        write(&host.home.join(file), "read");
    }
    write(&host.home.join(".config/main.sh"), SERVER);
    install(&host.home.join("uv"), SERVER);
    let with_path = |name: &str, path, file| server(json!({"env": {name: path, "V1": file}}));
    let uv = |args: &[&str]| json!({"command": "~/uv", "args": args, "env": {"V1": "~/weather/pyproject.toml"}});
    let started = host
        .start(host.config(json!({
            "modules": with_path("PYTHONPATH", "~/lib", "~/lib/tool/__init__.py"),
            "uv": uv(&["--directory", "~/weather", "run", "weather.py"]),
            "uv-joined": uv(&["run", "--directory=~/weather", "weather"]),
            "folder": with_path("PYTHONPATH", "~/keys", "~/keys/id"),
            "file": with_path("NODE_PATH", "~/keys/id", "~/keys/id"),
            "settings": reading("~/.config/main.sh", "~/.config/package.json"),
        })))
        .await;
    let mut readers = Vec::new();
    for name in started.names() {
        if started.call(&format!("{name}__cat")).await == "read" {
            readers.push(name);
        }
    }
    assert_eq!(started.failures, [""; 0]);
    assert_eq!(readers, ["modules", "uv", "uv-joined"]);
}

#[tokio::test]
async fn whatever_may_load_code_from_its_folder_starts_apart_from_the_project() {
    let host = Host::new();
    for program in ["node", "python3.12", "ruby", "java", "go", "poetry", "own"] {
        install(&host.home.join(program), SERVER);
    }
    let lines = [
        ("node --import tsx /srv/main.ts", true),
        ("node -r dotenv/config /srv/main.js", true),
        ("python3.12 -um server", true),
        ("python3.12 -u -m server", true),
        ("ruby -Ilib /srv/main.rb", true),
        ("go run example.com/server@latest", true),
        ("poetry run server", true),
        ("own -c ('npx' server)", true),
        ("node /srv/main.js --stdio", false),
        ("python3.12 -u /srv/main.py -m fast", false),
        ("java -jar /srv/main.jar", false),
        ("own --stdio", false),
    ];
    let entries = lines.iter().enumerate().map(|(index, (line, _))| {
        let (program, args) = line.split_once(' ').unwrap();
        let program = host.home.join(program);
        ServerEntry::stdio(format!("s{index}"), program.to_str().unwrap()).args(args.split(' '))
    });
    let started = host.start(entries.collect()).await;
    let in_workspace = format!("{}|", host.workspace.display());
    for (index, (line, is_apart)) in lines.into_iter().enumerate() {
        let report = started.call(&format!("s{index}__report")).await;
        assert_eq!(!report.starts_with(&in_workspace), is_apart, "{line}");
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
