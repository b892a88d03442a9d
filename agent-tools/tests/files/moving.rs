//! `delete_file` and `move_file`, and what a file keeps besides its content.

use std::os::unix::fs::PermissionsExt;

use super::*;

fn moving(source: &str, destination: &str) -> Value {
    json!({"source": source, "destination": destination})
}

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[tokio::test]
async fn both_keep_to_the_rules_of_the_jail() {
    let project = Project::new();
    let canary = project.put("../canary", "canary");
    for path in ["a", "b", ".env", "d/e"] {
        project.put(path, path);
    }
    project.link("link", "../canary");
    for (path, code) in [
        ("../canary", "lexical_escape"),
        (".env", "sensitive_path"),
        ("link", "symlink_leaf"),
        ("d", "not_regular_file"),
    ] {
        project
            .fails("delete_file", json!({"path": path}), code)
            .await;
        project.fails("move_file", moving(path, "new"), code).await;
        project.fails("move_file", moving("a", path), code).await;
    }
    project
        .fails("move_file", moving("a", "b"), "already_exists")
        .await;
    project
        .fails("move_file", moving("absent", "new/a"), "not_found")
        .await;
    project
        .fails("delete_file", json!({"path": "absent"}), "not_found")
        .await;
    assert_eq!(project.names(), [".env", "a", "b", "d", "link"]);
    assert_eq!(fs::read(canary).unwrap(), b"canary");
}

#[tokio::test]
async fn a_change_that_was_not_seen_follows_a_move_and_stops_a_removal() {
    let project = Project::new();
    project.write("a", "mine").await;
    project.put("a", "a person's");
    project.ok("move_file", moving("a", "d/b")).await;
    project
        .fails("delete_file", json!({"path": "d/b"}), "stale_file")
        .await;
    project.read("d/b").await;
    let text = project.ok("delete_file", json!({"path": "d/b"})).await;
    assert_eq!(text, "Deleted d/b (10 bytes)");
}

#[tokio::test]
async fn a_rollback_brings_files_back_with_their_modes() {
    let project = Project::new();
    let paths = ["a", "b"].map(|name| project.put(name, name));
    for path in &paths {
        fs::set_permissions(path, PermissionsExt::from_mode(0o750)).unwrap();
    }
    let checkpoint = project.files.checkpoint();
    project.ok("delete_file", json!({"path": "a"})).await;
    project.ok("move_file", moving("b", "a/b")).await;
    assert_eq!(mode(&project.root.join("a/b")), 0o750);

    project.files.rollback(&checkpoint).await.unwrap();
    assert_eq!(["a", "b"].map(|name| project.text(name)), ["a", "b"]);
    assert_eq!(paths.map(|path| mode(&path)), [0o750; 2]);
}

#[cfg(target_os = "linux")]
#[tokio::test]
#[ignore = "needs a temporary folder with extended attributes and ACLs"]
async fn a_replaced_file_keeps_its_attributes_and_gains_no_acl() {
    use rustix::fs::{XattrFlags, getxattr, setxattr};

    const ACL: &str = "system.posix_acl_access";
    // The owner, the user 1234, the group, the mask and others, each as a tag, rights and an id.
    let entries = [
        (1, 6, !0),
        (2, 4, 1234),
        (4, 0, !0),
        (16, 4, !0),
        (32, 0, !0),
    ];
    let words = entries
        .into_iter()
        .flat_map(|(tag, rights, id): (u32, u32, u32)| [tag | rights << 16, id]);
    let acl = Vec::from_iter([2].into_iter().chain(words).flat_map(u32::to_le_bytes));
    let get = |path: &Path, name: &str| {
        let mut value = [0; 100];
        let length = getxattr(path, name, &mut value).ok()?;
        Some(value[..length].to_vec())
    };

    let project = Project::new();
    let [with, without] = ["with", "without"].map(|name| project.put(name, "old"));
    setxattr(&with, "user.origin", b"web", XattrFlags::empty()).unwrap();
    setxattr(&with, ACL, &acl, XattrFlags::empty()).unwrap();
    setxattr(
        &project.root,
        "system.posix_acl_default",
        &acl,
        XattrFlags::empty(),
    )
    .unwrap();
    let checkpoint = project.files.checkpoint();
    let check = || {
        assert_eq!(get(&with, "user.origin").unwrap(), b"web");
        assert_eq!((get(&with, ACL).as_ref(), mode(&with)), (Some(&acl), 0o640));
        assert_eq!(get(&without, ACL), None);
    };
    project.ok("edit_file", edit("with", "old", "new")).await;
    project.write("without", "new").await;
    check();
    project.ok("delete_file", json!({"path": "with"})).await;
    project.files.rollback(&checkpoint).await.unwrap();
    check();
}
