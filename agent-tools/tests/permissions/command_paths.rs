//! The paths that a command redirects to, runs or names.

use crate::commands::RULES;
use crate::*;

#[tokio::test]
async fn a_redirection_is_a_write_or_a_read_of_where_it_leads() {
    let project = Project::new(RULES);
    project.jail.write("out/a", "").unwrap();
    project.link("out/link", "../private");
    project.link("out/dangling", "../private/new");
    let absolute = format!("ls > {}/private/a", project.jail.root().display());
    let denied = [
        "ls > private/a",
        "ls >> ./private/a",
        "ls &> private/a",
        "ls 2>| private/a",
        "ls >& private/a",
        "ls <> private/a",
        "cat < private/key.txt",
        "ls $(< private/key.txt)",
        "{ ls; } > private/a",
        "exec 3> private/a",
        "ls | tee private/a",
        "ls > out/../private/a",
        "ls > out/link/a",
        "ls > PRIVATE/a",
        "cd private && ls > a",
        "cd out/link && ls > a",
        "cd out; ls > link/a",
        "eval cd private; ls > a",
        "ls > /dev/tcp/bad.test/80",
        &absolute,
    ];
    project.assert_all(Denied, &denied).await;
    let asked = [
        "ls > src/a",
        "ls > out/dangling",
        "ls 3< src/main.rs",
        "cd src && ls > out/a",
        "cd out; ls > a",
        "cd out || ls > a",
        "ls || cd out && ls > a",
        "ls | cd out && ls > a",
        "ls || { cd out && ls; } && ls > a",
        "(cd out) && ls > a",
        "for a in 1 2; do ls > out/a; cd src; done",
        "f() { ls > out/a; }; cd src",
        "ls > /dev/stdin",
        "ls > ~/a",
    ];
    project.assert_all(Asked, &asked).await;
    project
        .assert_all(
            Allowed,
            &["cd out && ls > a", "cd out && ls | cat > a && ls > b"],
        )
        .await;
    let in_private = json!({"command": "ls > a", "workdir": "out/link"});
    assert_eq!(project.fate("run_shell", in_private).await, Denied);
}

#[tokio::test]
async fn a_link_to_a_denied_program_is_denied() {
    let project = Project::new("default = 'allow'\ndeny = [{ command = './docs/deploy.sh' }]");
    project.jail.write("docs/deploy.sh", "").unwrap();
    project.link("src/build", "../docs/deploy.sh");
    project
        .assert_all(Denied, &["src/build", "cd src && ./build"])
        .await;
    project.assert_all(Asked, &["bash docs/deploy.sh"]).await;
}

#[tokio::test]
async fn an_argument_that_a_command_could_change_against_a_rule_is_asked() {
    let project = Project::new(
        "default = 'allow'\ndeny = [{ write = './docs' }, { path = 'private' }, { path = '*.pem' }]",
    );
    project.link("src/manual", "../docs");
    let asked = [
        "rm docs/guide.md",
        "sed -i s/a/b/ docs/guide.md",
        "rm -r docs",
        "cp src/main.rs docs/new.md",
        "touch src/manual/new.md",
        "cp src/main.rs new.pem",
        "dd if=private/key.txt",
        "cd \"$(git rev-parse --show-toplevel)\" && cat private/key.txt",
    ];
    let allowed = [
        "cat docs/guide.md",
        "git diff docs",
        "pytest docs/guide.md",
        "sed -i s/private/public/ src/main.rs",
        "git tag -m 'Drop key.pem' v1.0",
        "cp src/main.rs src/new.rs",
    ];
    project.assert_all(Asked, &asked).await;
    project.assert_all(Allowed, &allowed).await;
}
