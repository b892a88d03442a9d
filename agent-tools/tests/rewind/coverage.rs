//! What is left out, and that the result says so.

use std::io::ErrorKind;

use agent_core::store::FileStore;

use super::*;

fn git(project: &Project, arguments: &[&str]) {
    let mut git = std::process::Command::new("git");
    git.current_dir(&project.dir)
        .env("GIT_CONFIG_GLOBAL", "/dev/null");
    git.args([
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.com",
        "-c",
        "maintenance.auto=false",
    ]);
    assert!(git.args(arguments).status().unwrap().success());
}

#[tokio::test]
async fn ignored_folders_are_left_out_and_named_but_ignored_files_are_kept() {
    for rules in ["target/\n*.local\n", "\u{feff}target/\r\n\r\n*.local\r\n"] {
        let project = Project::new(&[
            (".gitignore", rules),
            ("target/out", "BUILT"),
            ("a.local", "mine"),
        ]);
        let start = project.save().await;
        let work = || {
            project.write("target/out", "BUILT again");
            project.write("lib/target/out", "BUILT too");
            project.remove("a.local");
        };
        project.agent(work).await;

        let restored = project.restore(start).await;
        assert_eq!(changes(&restored), [("a.local", Action::Create)]);
        let expected = [
            ("lib", Reason::NotEmpty),
            ("lib/target", Reason::Ignored),
            ("target", Reason::Ignored),
        ];
        assert_eq!(left_out(&restored), expected);
        assert_eq!(project.store.count("BUILT"), 0);
    }
}

#[tokio::test]
async fn the_agent_cannot_hide_its_changes_by_ignoring_a_folder() {
    let mut project = Project::new(&[("src/a", "a"), ("docs/b", "b")]);
    let before = project.picture();
    let start = project.save().await;
    project
        .agent(|| project.write(".gitignore", "src/\ndocs/\n"))
        .await;
    project.restart();
    let work = || {
        project.write("src/a", "changed");
        project.remove("docs");
    };
    project.assert_rewinds(work).await;
    project.agent(work).await;
    project.restore(start).await;
    assert_eq!(project.picture(), before);
}

#[tokio::test]
async fn a_folder_that_the_agent_stops_ignoring_is_not_taken_for_its_work() {
    let mut project = Project::new(&[(".gitignore", "data/\n"), ("data/precious", "BULK")]);
    let before = project.picture();
    let start = project.save().await;
    project.agent(|| project.remove(".gitignore")).await;
    project.restart();
    project.restore(start).await;
    assert_eq!(project.picture(), before);
    assert_eq!(project.store.count("BULK"), 0);
}

#[tokio::test]
async fn removing_the_agents_gitignore_does_not_uncover_its_build_folder() {
    let project = Project::new(&[]);
    let start = project.save().await;
    let work = || {
        project.write("node_modules/left-pad/index.js", "BULK");
        project.write(".gitignore", "node_modules\n");
    };
    project.agent(work).await;
    assert_eq!(
        left_out(&project.restore(start).await),
        [("node_modules", Reason::Ignored)]
    );
    assert_eq!(project.store.count("BULK"), 0);
}

#[tokio::test]
async fn large_files_are_neither_stored_nor_replaced_and_those_that_changed_are_named() {
    let large = "LARGE".repeat(3);
    let files = [
        ("same", &*large),
        ("shrunk", &large),
        ("gone", &large),
        ("grown", "x"),
        ("at the limit", "0123456789"),
    ];
    let project = Project::with(&files, |it| it.with_max_file_bytes(10));
    let start = project.save().await;
    let work = || {
        project.write("shrunk", "x");
        project.write("grown", &large);
        project.write("made", &large);
        project.remove("gone");
        project.remove("at the limit");
    };
    project.agent(work).await;

    let restored = project.restore(start).await;
    assert_eq!(changes(&restored), [("at the limit", Action::Create)]);
    assert_eq!(
        left_out(&restored),
        ["gone", "grown", "made", "shrunk"].map(|name| (name, Reason::TooLarge))
    );
    assert_eq!(
        [project.read("grown"), project.read("made")],
        [&*large, &large]
    );
    assert_eq!(project.store.count("LARGE"), 0);
}

#[tokio::test]
async fn a_workspace_over_a_limit_is_refused_until_its_bulk_is_ignored() {
    let limits: [fn(FileCheckpoints) -> FileCheckpoints; 2] = [
        |it| it.with_max_entries(3),
        |it| it.with_max_total_bytes(12),
    ];
    for limit in limits {
        let project = Project::with(
            &[
                ("bulk/a", "BULK1"),
                ("bulk/b", "BULK2"),
                ("bulk/c", "BULK3"),
            ],
            limit,
        );
        let error = project.checkpoints.save().await.unwrap_err();
        assert!(error.to_string().contains(".gitignore"), "{error}");
        assert_eq!(project.store.bytes(), 0);
        project.write(".gitignore", "bulk");
        project.assert_rewinds(|| project.write("a", "a")).await;
    }
}

#[tokio::test]
async fn no_repositorys_data_is_read_or_changed() {
    let files = [
        (".git/HEAD", "DATA"),
        ("nested/.git/HEAD", "DATA"),
        ("tree/.git", "gitdir: DATA"),
        (".hg/store/x", "DATA"),
    ];
    let project = Project::new(&files);
    // Exempting it opens a repository to the tools, and still not to a rewind.
    let deny = agent_jail::fs::DenyList::default().exempt(".git");
    let jail = project.jail.clone().with_deny_list(deny);
    let checkpoints = FileCheckpoints::new(jail, project.store.clone(), &log("open"));
    let start = checkpoints.save().await.unwrap();
    let work = || {
        files
            .iter()
            .for_each(|(name, _)| project.write(name, "DATA, later"));
        project.write("made/.git/HEAD", "DATA");
        project.write("made/file", "file");
    };
    as_call(&checkpoints, work).await;
    let mut expected = project.picture();
    expected.remove(Path::new("made/file"));

    let restored = checkpoints.restore(start).await.unwrap();
    assert_eq!(project.picture(), expected);
    assert_eq!(
        left_out(&restored),
        [
            (".git", Reason::Repository),
            ("made", Reason::NotEmpty),
            ("made/.git", Reason::Repository),
            ("nested/.git", Reason::Repository),
            ("tree/.git", Reason::Repository)
        ]
    );
    assert_eq!(project.store.count("DATA"), 0);
}

#[tokio::test]
#[ignore = "needs git"]
async fn what_git_tracks_in_an_ignored_folder_is_covered() {
    let project = Project::new(&[
        (".gitignore", "vendor/\n"),
        ("vendor/kept/a", "a"),
        ("vendor/built/b", "BULK"),
    ]);
    git(&project, &["init", "-q"]);
    git(&project, &["add", "-f", "vendor/kept/a"]);
    let restored = project
        .assert_rewinds(|| project.write("vendor/kept/a", "changed"))
        .await;
    assert_eq!(left_out(&restored), [("vendor/built", Reason::Ignored)]);
}

#[tokio::test]
#[ignore = "needs git"]
async fn the_agents_commit_stays_and_is_named_and_the_users_is_not() {
    let project = Project::new(&[("a", "old")]);
    let commit = || git(&project, &["commit", "-qam", "work"]);
    git(&project, &["init", "-q"]);
    git(&project, &["add", "a"]);
    let start = project.save().await;
    commit();
    assert_eq!(
        project.restore(start).await.to_string(),
        "no file to restore"
    );

    project.agent(|| project.write("a", "new")).await;
    project.agent(commit).await;
    let repository = picture(&project.path(".git"));
    assert_eq!(
        left_out(&project.restore(start).await),
        [(".git", Reason::Repository)]
    );
    assert_eq!(
        (project.read("a"), picture(&project.path(".git"))),
        ("old".into(), repository)
    );
}

#[tokio::test]
async fn a_store_inside_the_workspace_is_left_out() {
    let project = Project::new(&[("a", "old")]);
    let store = Arc::new(FileStore::open(project.path(".agent/state")).unwrap());
    let checkpoints =
        FileCheckpoints::new(project.jail.clone(), store, &log("chat")).without("host.log");
    let start = checkpoints.save().await.unwrap();
    assert_eq!(checkpoints.save().await.unwrap(), start);
    as_call(&checkpoints, || {
        ["a", "host.log"]
            .iter()
            .for_each(|name| project.write(name, "new"))
    })
    .await;
    assert_eq!(
        checkpoints.restore(start).await.unwrap().to_string(),
        "restore \"a\""
    );
}

#[tokio::test]
async fn a_store_that_is_the_workspace_is_refused() {
    let project = Project::new(&[]);
    let store = Arc::new(FileStore::open(&project.dir).unwrap());
    let saved = FileCheckpoints::new(project.jail.clone(), store, &log("chat"))
        .save()
        .await;
    assert!(
        matches!(saved, Err(CheckpointError::Io(cause)) if cause.kind() == ErrorKind::InvalidInput)
    );
}

#[tokio::test]
async fn a_workspace_that_was_moved_is_refused_until_it_is_opened_again() {
    let project = Project::new(&[("old/a", "old")]);
    let open = |name| {
        FileCheckpoints::new(
            Jail::open(project.path(name)).unwrap(),
            project.store.clone(),
            &log("moved"),
        )
    };
    let checkpoints = open("old");
    let start = checkpoints.save().await.unwrap();
    as_call(&checkpoints, || project.write("old/a", "new")).await;
    project.rename("old", "new");
    assert!(
        checkpoints
            .save()
            .await
            .unwrap_err()
            .to_string()
            .contains("was moved")
    );
    open("new").restore(start).await.unwrap();
    assert_eq!(project.read("new/a"), "old");
}
