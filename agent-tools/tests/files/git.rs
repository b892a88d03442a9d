//! The tools beside git itself.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use super::*;

fn git(folder: &Path, line: &str) -> String {
    let output = Command::new("git")
        .args(line.split(' '))
        .current_dir(folder)
        .env("GIT_CONFIG_GLOBAL", "/dev/null")
        .output()
        .unwrap();
    assert!(output.status.success(), "{line}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test]
#[ignore = "needs git"]
async fn git_apply_reproduces_a_checkpoints_diff() {
    let [project, copy] = [Project::new(), Project::new()];
    let noise = Vec::from_iter((0..5_000_u32).map(|n| (n.wrapping_mul(2_654_435_761) >> 13) as u8));
    for side in [&project, &copy] {
        git(&side.root, "init -q");
        side.put("latin1", b"Z\xFCrich\n");
        side.put("utf16", b"\xFF\xFEh\0i\0");
        side.put("crlf", "a\r\nb\r");
        side.put("noise", &noise);
        for name in ["empty", "filled"] {
            side.put(name, "");
        }
        side.put("emptied", "text\n");
        side.put("folder", "text\n");
        let script = side.put("run.sh", "true\n");
        fs::set_permissions(script, PermissionsExt::from_mode(0o755)).unwrap();
    }
    let checkpoint = project.files.checkpoint();
    let edits = [
        edit("latin1", "Z", "z"),
        edit("utf16", "hi", "ho"),
        edit("crlf", "b", "c"),
    ];
    project.ok("multi_edit", json!({"edits": edits})).await;
    for path in ["empty", "folder"] {
        project.ok("delete_file", json!({"path": path})).await;
    }
    for (source, destination) in [("noise", "d/noise"), ("run.sh", "d/a b.sh")] {
        project
            .ok(
                "move_file",
                json!({"source": source, "destination": destination}),
            )
            .await;
    }
    for path in ["new empty", "emptied"] {
        project.write(path, "").await;
    }
    for path in ["filled", "folder/é \"q\"\t\\"] {
        project.write(path, "-- text").await;
    }

    let tree = |side: &Project| git(&side.root, "add -A") + &git(&side.root, "ls-files -s");
    let before = tree(&copy);
    copy.put("../patch", project.files.diff(&checkpoint).await.unwrap());
    git(&copy.root, "apply ../patch");
    assert_eq!(tree(&copy), tree(&project));
    project.files.rollback(&checkpoint).await.unwrap();
    assert_eq!(tree(&project), before);
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_search_covers_what_git_tracks_or_would_add() {
    let project = Project::new();
    git(&project.root, "init -q");
    git(&project.root, "config core.excludesFile ../users");
    project.put("../users", "*.swp\n");
    project.put(".git/info/exclude", "private\n");
    project.put(".gitignore", "*.log\nbuild/\n/app/top\n");
    let names = ".github/ci.yml a.swp a.log kept.log private build/kept build/out new app/top app/x.log app/src";
    names
        .split(' ')
        .for_each(|name| _ = project.put(name, "tok"));
    git(&project.root, "add -f kept.log build/kept");

    for folder in [project.root.clone(), project.root.join("app")] {
        let toolbox = toolbox_of(&FileTools::new(Jail::open(&folder).unwrap()));
        let result = toolbox
            .call(&ToolCall::new("search_files", json!({"pattern": "tok"})))
            .await;
        let found = Vec::from_iter(
            result
                .text()
                .lines()
                .filter_map(|it| it.strip_suffix(":1:tok")),
        );
        let listed = git(&folder, "ls-files --cached --others --exclude-standard");
        let mut expected = Vec::from_iter(listed.lines().filter(|it| *it != ".gitignore"));
        expected.sort();
        assert_eq!(found, expected);
    }

    project.put("nested/inner.log", "tok");
    git(&project.root.join("nested"), "init -q");
    assert_has(
        &project.ok("search_files", json!({"pattern": "tok"})).await,
        "nested/inner.log",
    );
}
