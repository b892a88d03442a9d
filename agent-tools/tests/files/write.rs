use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::{Project, assert_has, edit};

#[tokio::test]
async fn a_write_creates_parents_and_reports_bytes() {
    let project = Project::new();
    assert_eq!(
        project.write("a/b/c", "é語").await,
        "Wrote 5 bytes to a/b/c"
    );
    assert_eq!(project.text("a/b/c"), "é語");
}

#[tokio::test]
async fn empty_content_is_valid_and_missing_content_is_not() {
    let project = Project::new();
    project.put("a", "kept");
    for arguments in [
        json!({"path": "a"}),
        json!({"path": "a", "content": null}),
        json!(r#"{"path":"a","content":"hal"#),
    ] {
        project
            .fails("write_file", arguments, "invalid_arguments")
            .await;
        assert_eq!(project.text("a"), "kept");
    }
    project.write("a", "").await;
    assert_eq!(project.text("a"), "");
}

#[tokio::test]
async fn modes_are_kept() {
    let project = Project::new();
    for mode in [0o755, 0o600] {
        let name = mode.to_string();
        let path = project.put(&name, "a");
        fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
        project.ok("edit_file", edit(&name, "a", "b")).await;
        project.write(&name, "c").await;
        assert_eq!(
            fs::metadata(path).unwrap().permissions().mode() & 0o777,
            mode
        );
    }
}

#[tokio::test]
async fn a_split_hard_link_is_reported() {
    let project = Project::new();
    fs::hard_link(project.put("a", "old"), project.root.join("b")).unwrap();
    assert_has(
        &project.ok("edit_file", edit("a", "old", "new")).await,
        "1 other name kept the old bytes",
    );
    assert_eq!([project.text("a"), project.text("b")], ["new", "old"]);
}

#[tokio::test]
async fn a_link_is_read_through_and_its_target_is_named_for_a_change() {
    let project = Project::new();
    project.put("docs/real", "text");
    project.link("link", "docs/real");
    assert_eq!(project.read("link").await, "1\ttext");
    assert_has(
        &project
            .fails("edit_file", edit("link", "text", "x"), "symlink_leaf")
            .await,
        "docs/real",
    );
    project
        .fails(
            "write_file",
            json!({"path": "link", "content": ""}),
            "symlink_leaf",
        )
        .await;
    project
        .fails(
            "write_file",
            json!({"path": ".", "content": ""}),
            "is_cwd_dir",
        )
        .await;
}

#[tokio::test]
async fn a_form_that_reading_hides_is_kept_or_its_loss_is_reported() {
    let project = Project::new();
    project.put("utf16", b"\xFF\xFEh\0i\0");
    project.write("utf16", "ho").await;
    assert_eq!(project.bytes("utf16"), b"\xFF\xFEh\0o\0");
    project.put("crlf", "a\r\n");
    assert_has(&project.write("crlf", "b\n").await, "had CRLF");
    project.put("bom", "\u{FEFF}a");
    assert_has(&project.write("bom", "b").await, "byte order mark");

    project.put("latin1", b"Z\xFCrich");
    project
        .fails(
            "write_file",
            json!({"path": "latin1", "content": "Z\u{FFFD}rich!"}),
            "unsupported_encoding",
        )
        .await;
    assert_eq!(project.bytes("latin1"), b"Z\xFCrich");
    project.put("damaged", b"\xFF\xFEh\0\x00\xD8");
    let shown_back = json!({"path": "damaged", "content": "h\u{FFFD}"});
    project
        .fails("write_file", shown_back, "unsupported_encoding")
        .await;
}

#[tokio::test]
async fn a_file_that_changed_unseen_must_be_read_again() {
    let project = Project::new();
    let path = project.put("d/a", "one\ntwo\n");
    project.link("alias", "d");
    project
        .ok("read_file", json!({"path": "alias/a", "end_line": 1}))
        .await;
    let modified = fs::metadata(&path).unwrap().modified().unwrap();
    project.put("d/a", "one\nTWO\n");
    File::open(&path).unwrap().set_modified(modified).unwrap();

    project
        .fails("edit_file", edit("d/a", "one", "1"), "stale_file")
        .await;
    project
        .fails(
            "write_file",
            json!({"path": path, "content": ""}),
            "stale_file",
        )
        .await;
    project.read("d/a").await;
    project.ok("edit_file", edit("d/a", "one", "1")).await;
    assert_eq!(project.text("d/a"), "1\nTWO\n");

    project.put("d/a", "changed after a write");
    project
        .fails(
            "write_file",
            json!({"path": "d/a", "content": ""}),
            "stale_file",
        )
        .await;
}

#[tokio::test]
async fn a_touch_or_a_removal_is_not_staleness() {
    let project = Project::new();
    project.write("a", "one").await;
    File::open(project.root.join("a"))
        .unwrap()
        .set_modified(std::time::UNIX_EPOCH)
        .unwrap();
    project.write("a", "two").await;
    fs::remove_file(project.root.join("a")).unwrap();
    project.write("a", "three").await;
}

#[tokio::test]
async fn size_limits_bind_both_the_old_and_the_new_content() {
    let project = Project::with_limits(|limits| (limits.file_bytes, limits.edit_bytes) = (20, 10));
    project.put("big", "x".repeat(21));
    project.put("small", "aaaa");
    project
        .fails(
            "write_file",
            json!({"path": "big", "content": ""}),
            "too_large",
        )
        .await;
    project
        .fails(
            "write_file",
            json!({"path": "new", "content": "x".repeat(21)}),
            "too_large",
        )
        .await;
    project
        .fails("edit_file", edit("big", "x", "y"), "too_large")
        .await;
    let growth = json!({"path": "small", "old_text": "a", "new_text": "bbb", "replace_all": true});
    project.fails("edit_file", growth, "too_large").await;
    assert_eq!(project.names(), ["big", "small"]);
}
