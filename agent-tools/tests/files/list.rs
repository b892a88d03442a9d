use serde_json::json;

use crate::{Project, assert_has};

fn tree(project: Project) -> Project {
    for path in [
        "z.md",
        "src/lib.rs",
        "src/deep/a.rs",
        "target/out.rs",
        ".hidden",
        ".git/config",
    ] {
        project.put(path, "");
    }
    project.put(".gitignore", "target/");
    project.link("link", "src");
    project
}

#[tokio::test]
async fn a_listing_is_sorted_and_says_what_it_left_out() {
    let expected = "link (symlink)\nsrc/\nsrc/deep/\nsrc/lib.rs\ntarget/ (ignored)\nz.md\n\
        [1 folder at depth 2 not opened; raise depth]\n\
        [skipped entries: 1 ignored, 2 hidden, 1 protected; name their path or set all=true to include more]";
    assert_eq!(
        tree(Project::new()).ok("list_dir", json!({})).await,
        expected
    );
}

#[tokio::test]
async fn all_shows_everything_but_denied_names() {
    let text = tree(Project::new())
        .ok("list_dir", json!({"all": true, "depth": 9}))
        .await;
    assert!(
        text.starts_with(".gitignore\n.hidden\n") && text.contains("target/out.rs"),
        "{text}"
    );
    assert!(!text.contains(".git/"));
}

#[tokio::test]
async fn include_finds_files_at_any_depth() {
    let project = tree(Project::new());
    assert_eq!(
        project
            .ok("list_dir", json!({"path": "src", "include": "*.rs"}))
            .await,
        "src/deep/a.rs\nsrc/lib.rs"
    );
    assert_eq!(
        project
            .ok("list_dir", json!({"path": "src", "include": "*.c"}))
            .await,
        "[no entries]"
    );
    project
        .fails("list_dir", json!({"path": "z.md"}), "not_a_directory")
        .await;
}

#[tokio::test]
async fn a_full_listing_keeps_the_shallowest_entries() {
    let text = tree(Project::with_limits(|limits| limits.list_entries = 5))
        .ok("list_dir", json!({"depth": 3}))
        .await;
    assert_has(
        &text,
        "src/\nsrc/deep/\ntarget/ (ignored)\nz.md\n[showing 5 of 7 entries",
    );
}

#[tokio::test]
async fn a_name_cannot_forge_a_line() {
    let project = Project::new();
    project.put("a\nb", "");
    assert_eq!(project.ok("list_dir", json!({})).await, r#""a\nb""#);
}
