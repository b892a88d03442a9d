//! What is denied never enters the store.

use agent_core::text::Redactor;

use super::*;

const DENIED: [(&str, &str); 5] = [
    (".env", "CANARY"),
    ("deep/.ssh/key", "CANARY"),
    (".aws/credentials", "CANARY"),
    ("prod.env", "TOKEN=CANARY"),
    (".git/config", "CANARY"),
];

#[tokio::test]
async fn denied_files_are_named_and_never_stored_or_restored() {
    let project = Project::new(&DENIED);
    symlink(".env", project.path("link")).unwrap();
    let start = project.save().await;
    let work = || {
        project.write(".env", "CANARY, changed");
        project.write(".env.local", "CANARY");
        project.remove("deep/.ssh/key");
        project.remove("prod.env");
    };
    project.agent(work).await;
    let after = project.picture();

    let restored = project.restore(start).await;
    assert_eq!(
        left_out(&restored),
        [".env", ".env.local", "deep/.ssh", "prod.env"].map(|name| (name, Reason::Secret))
    );
    assert_eq!(project.picture(), after);
    assert_eq!(project.store.count("CANARY"), 0);
}

#[tokio::test]
async fn a_hard_link_to_a_denied_file_is_not_stored_whichever_name_comes_first() {
    let project = Project::new(&DENIED);
    for (number, (name, _)) in DENIED.iter().enumerate() {
        project.hard_link(name, &format!("+before{number}"));
        project.hard_link(name, &format!("~after{number}"));
    }
    project.save().await;
    project.agent(|| project.hard_link(".env", "later")).await;
    assert_eq!(project.store.count("CANARY"), 0);
}

#[tokio::test]
async fn a_denied_file_or_folder_is_still_withheld_under_a_new_name_and_after_restarts() {
    let mut project = Project::new(&DENIED);
    project.write(".git/objects/ab", "CANARY");
    let start = project.save().await;
    project.restart();
    let moves = [
        (".env", "a"),
        ("deep/.ssh/key", "b"),
        (".aws", "c"),
        ("prod.env", "d"),
        (".git", "e"),
    ];
    project
        .agent(|| moves.iter().for_each(|(from, to)| project.rename(from, to)))
        .await;
    project.restart();
    project.agent(|| project.rename("a", "further")).await;
    project
        .agent(|| project.write("further", "CANARY, edited"))
        .await;
    let after = project.picture();

    project.restore(start).await;
    assert_eq!(project.picture(), after, "the only copies stay");
    assert_eq!(project.store.count("CANARY"), 0);
}

#[tokio::test]
async fn a_file_of_settings_is_covered_until_it_holds_a_credential() {
    let project = Project::new(&[(".npmrc", "fund=false\n")]);
    project
        .assert_rewinds(|| project.write(".npmrc", "fund=true\n"))
        .await;
    project.write(
        ".npmrc",
        "//registry.example/:_authToken=CANARY0123456789\n",
    );
    project.save().await;
    assert_eq!(project.store.count("CANARY"), 0);
}

#[tokio::test]
async fn a_file_with_a_registered_secret_is_left_out_and_one_that_looks_like_it_is_not_masked() {
    let redactor = Redactor::new();
    let lookalike = format!("ghp_{}", "a1B2".repeat(9));
    let files = [
        ("settings.py", "KEY = 'CANARY-0123'"),
        ("test.py", &lookalike),
    ];
    let project = Project::with(&files, |it| it.with_redactor(redactor.clone()));
    assert!(redactor.register("CANARY-0123"));
    let start = project.save().await;
    project
        .agent(|| {
            files
                .iter()
                .for_each(|(name, _)| project.write(name, "new"))
        })
        .await;

    assert_eq!(
        left_out(&project.restore(start).await),
        [("settings.py", Reason::Secret)]
    );
    assert_eq!(project.read("test.py"), lookalike);
    assert_eq!(project.store.count("CANARY"), 0);
}
