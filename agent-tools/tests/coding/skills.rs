use std::os::unix::fs::symlink;

use agent_jail::fs::Jail;
use agent_tools::coding::Instructions;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use crate::{calling, preset, project, results, run, write};

const PDF: &str = ".agents/skills/pdf/SKILL.md";

fn instructions(dir: &tempfile::TempDir) -> Instructions {
    Instructions::read(&Jail::open(dir).unwrap())
}

/// The name and the description, or why the skill was passed over.
fn parsed(text: &str) -> Result<(String, String), String> {
    let found = instructions(&project(&[(PDF, text)]));
    match (found.skills(), found.skipped()) {
        ([skill], []) => Ok((skill.name.clone(), skill.description.clone())),
        ([], [skipped]) => Err(skipped.to_string()),
        _ => panic!("{found:?}"),
    }
}

#[test]
fn front_matter_is_read_as_people_write_it() {
    for (matter, description) in [
        ("description: Fills forms.", "Fills forms."),
        (
            "description: Use when: a form, or https://x.test/a",
            "Use when: a form, or https://x.test/a",
        ),
        (
            "description: Fixes ticket #12 in C#  # a comment",
            "Fixes ticket #12 in C#",
        ),
        (
            r#"description: "Say \"hi\": caf\u00e9 # now" # a comment"#,
            "Say \"hi\": café # now",
        ),
        ("description: 'It''s: quoted'", "It's: quoted"),
        ("description: \"Over\n  two: lines\"", "Over two: lines"),
        ("description: \"Over\ntwo lines\"", "Over two lines"),
        (
            "description: >\n  Folded\n  name: not a key\n\n  # text\nlicense: MIT",
            "Folded name: not a key # text",
        ),
        (
            "description: >- # why\n    Folded\n    twice\n# comment",
            "Folded twice",
        ),
        ("description: |+\n  One\n  ---\n  - two", "One --- - two"),
        ("description: |4\n    One\n    two", "One two"),
        (
            "description: Plain\n  and long: very",
            "Plain and long: very",
        ),
        ("description:\n  On the next\n  line", "On the next line"),
        ("description: # why\n  \"Quoted below\"", "Quoted below"),
        ("description:\tTabbed \t", "Tabbed"),
        ("description:No space", "No space"),
        ("\"description\" : Quoted key", "Quoted key"),
        ("Description: Capital", "Capital"),
        (
            "description: [beta] *Bold* `code` @you & {more}",
            "[beta] *Bold* `code` @you & {more}",
        ),
        (
            "description: \"Quoted\" words first",
            "\"Quoted\" words first",
        ),
        ("description: 42", "42"),
        (
            "metadata:\n  name: inner\n  description: inner\nargument-hint: [a] [b]\n\ndescription: Outer",
            "Outer",
        ),
        (
            "allowed tools:\n- Bash(git:*)\ndescription: After a list",
            "After a list",
        ),
    ] {
        let clean = format!("---\nname: forms\n{matter}\n---\nBody\n");
        let windows = format!("\u{feff}\n{}", clean.replace("---\nBody", "---  \nBody"))
            .replace('\n', "\r\n");
        for text in [clean.replace('\n', "\r"), clean, windows] {
            assert_eq!(
                parsed(&text),
                Ok(("forms".into(), description.into())),
                "{text}"
            );
        }
    }
    assert_eq!(
        parsed("---\ndescription: No name\n---"),
        Ok(("pdf".into(), "No name".into()))
    );
    assert_eq!(
        parsed("---\n  name: 'a'\n  description: b\n---"),
        Ok(("a".into(), "b".into()))
    );
}

#[test]
fn a_broken_skill_is_named_with_its_cause() {
    for (text, cause) in [
        (String::new(), "no front matter"),
        ("# PDF\nname: pdf".into(), "no front matter"),
        ("---\nname: pdf\ndescription: x\n".into(), "never ends"),
        (
            "---\nname: pdf\n---\ndescription: x".into(),
            "no description",
        ),
        ("---\ndescription: ''\n---".into(), "no description"),
        ("---\ndescription: ~\n---".into(), "no description"),
        ("---\ndescription: \"open\n---".into(), "not valid YAML"),
        ("---\nname: [open\ndescription: x\n---".into(), "not text"),
        ("---\ndescription: {a: b}\n---".into(), "not text"),
        (
            format!("---\ndescription: {}\n---", "x".repeat(5000)),
            "4096",
        ),
        (
            format!("---\ndescription: x\n---\n{}", "x".repeat(200_000)),
            "over 128 KiB",
        ),
    ] {
        let complaint = parsed(&text).unwrap_err();
        assert!(
            complaint.contains(PDF) && complaint.contains(cause),
            "{complaint}"
        );
    }
}

#[test]
fn good_skills_stay_beside_those_that_are_passed_over() {
    let skill = "---\nname: pdf\ndescription: Good.\n---\n";
    let outside = project(&[("SKILL.md", "---\ndescription: CANARY\n---\n")]);
    let dir = project(&[
        (PDF, skill),
        (".agents/skills/twin/SKILL.md", skill),
        (".agents/skills/lower/skill.txt", skill),
        (".agents/skills/README.md", "Not a skill."),
        ("shared/SKILL.md", "---\ndescription: Linked.\n---\n"),
    ]);
    symlink("../../shared", dir.path().join(".agents/skills/inside")).unwrap();
    symlink(&outside, dir.path().join(".agents/skills/outside")).unwrap();

    let found = instructions(&dir);
    assert!(
        found
            .prompt()
            .ends_with("\n- inside: Linked.\n- pdf: Good."),
        "{}",
        found.prompt()
    );
    let skipped = found
        .skipped()
        .iter()
        .map(|file| file.path.iter().nth(2).unwrap());
    assert_eq!(skipped.collect::<Vec<_>>(), ["lower", "outside", "twin"]);
}

#[test]
fn the_list_of_skills_is_bounded() {
    let dir = project(&[]);
    let skill = format!("---\ndescription: {}\n---\n", "x".repeat(4000));
    for number in 0..40 {
        write(
            dir.path(),
            &format!(".agents/skills/{number}/SKILL.md"),
            &skill,
        );
    }
    let found = instructions(&dir);
    assert_eq!((found.skills().len(), found.skipped().len()), (32, 8));
}

#[tokio::test]
async fn the_body_comes_on_demand_and_through_the_jail() {
    let dir = project(&[(
        PDF,
        "---\r\nname: pdf\r\ndescription: Fills forms.\r\n---\r\n\r\nRun it.\r\n---\r\nTwice.\r\n",
    )]);
    let model = calling([
        ("read_skill", json!({"skill": " PDF"})),
        ("read_skill", json!({"name": "../pdf"})),
    ]);
    let history = run(preset(&dir), &model).await.history;

    let system = model.requests().remove(0).system.unwrap();
    assert!(system.contains("- pdf: Fills forms.") && !system.contains("Run it."));
    let results = results(&history);
    assert_eq!(
        results[0].text(),
        format!("<instructions file={PDF:?}>\nRun it.\n---\nTwice.\n</instructions>")
    );
    assert_eq!(results[1].text(), "No skill has that name. There are: pdf.");

    let agent = preset(&dir)
        .agent(calling([("read_skill", json!({"name": "pdf"}))]))
        .unwrap();
    let outside = project(&[("canary", "---\n---\nCANARY")]);
    std::fs::remove_file(dir.path().join(PDF)).unwrap();
    symlink(outside.path().join("canary"), dir.path().join(PDF)).unwrap();
    let swapped = crate::results(&agent.run("Go.").await.history).remove(0);
    assert_eq!(swapped.error().unwrap().as_str(), "broken_skill");
    assert!(!swapped.text().contains("CANARY"));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn any_front_matter_gives_one_line_or_a_complaint(parts in prop::collection::vec(prop::sample::select(vec![
        "name:", "description:", "description: ", "\n", "\n  ", "\"", "'", "\\", ">", "|", "-", "#", ": ", "[", "&a ", "é", "\t", "\r",
    ]), 0..16)) {
        if let Ok((name, description)) = parsed(&format!("---\ndescription: {}\n---\n", parts.concat())) {
            prop_assert!(!name.is_empty() && !description.is_empty());
            prop_assert!(!(name + &description).contains(['\n', '\r']));
        }
    }

    #[test]
    fn any_description_survives_quoting(words in prop::collection::vec("[!-~é]{1,6}", 1..8)) {
        let description = words.join(" ");
        let folded = format!(">\n  {}", words.join("\n  "));
        for value in [json!(description).to_string(), format!("'{}'", description.replace('\'', "''")), folded] {
            let text = format!("---\ndescription: {value}\nname: pdf\n---\n");
            prop_assert_eq!(parsed(&text), Ok(("pdf".into(), description.clone())));
        }
    }
}
