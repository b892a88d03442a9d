//! Compares the rules' reading of random scripts with what bash does with them.
//!
//! The scripts run in a temporary folder, with canaries and a few wrappers as the only programs. No script holds a
//! slash or a dot, so none can name anything outside that folder.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::{Command, Stdio};

use fastrand::Rng;

use crate::*;

const RULES: &str = r#"allow = [{ command = "ok" }, { command = "f" }, { write = "good" }, { read = "**" }]
    deny = [{ command = "bad" }, { command = "ok bad" }, { write = "bad" }]"#;

/// `@` stands for a script, `%` for a simple command and `^` for a script that is quoted as one word.
const FORMS: &[&str] = &[
    "@; @",
    "@ && @",
    "@\n@",
    "@ | %",
    "% & @",
    "ok || @",
    "( @\n)",
    "{ @\n}",
    "! %",
    "if @\nthen @\nfi",
    "for a in 1 2; do @\ndone",
    "case a in a) @\n;; esac",
    "f() { ok\n}; f; @",
    "ok a $( @\n)",
    "ok \"a$( @\n)\"",
    "ok a `%`",
    "ok a <( @\n)",
    "a=$( @\n)",
    "a=(b $( @\n))",
    "ok a ${u:-$( @\n)}",
    "ok a \"${u:-`%`}\"",
    "[[ -n $( @\n) ]]",
    "ok <<< \"$( @\n)\"",
    "ok <<E\n $(%) `%`\nE\n@",
    "ok a\"$(cat <<E\n$(%)\nE\n)\"",
    "env %",
    "timeout 9 %",
    "command %",
    "time %",
    "bash -c ^",
    "eval ^",
    "trap ^ EXIT",
    "% 2>&1 > good",
    "% \\\n a",
];
/// Each holds text that looks like a command, and that one slip would turn into one.
const DECOYS: &[&str] = &[
    "ok a '$(bad)'",
    "ok a '; bad'",
    "ok a \"; bad\"",
    "ok a \\; bad",
    "ok a \"\\$(bad)\"",
    "ok a '`bad`'",
    "ok a \"\\`bad\\`\"",
    "ok a $'\\'; bad'",
    "ok # ; bad\nok",
    "ok <<'E'\n$(bad)\nE\nok",
    "ok <<E\nbad\n\\$(bad)\nE\nok",
    "ok <<-E\n\tbad\n\tE\nok",
    "ok a\"$(cat <<'E'\n) bad\nE\n)\"",
    "ok a ${u:-'$(bad)'}",
    "ok a \"${u:-\"; bad\"}\"",
    "ok a '> bad'",
    "a='b[$(bad)]'; ok a $((1))",
    "[[ a == 'b[$(bad)]' ]]",
    "case bad in bad) ok;; esac",
    "for a in bad; do ok; done",
    "ok a {b,'$(bad)'}",
    "a=bad ; ok",
    "ok a \\\n bad",
    "a=(bad)",
    "ok 'a' 'bad'",
];
const NOISE: &[&str] = &[
    "'",
    "\"",
    "\\",
    "`",
    "$",
    "(",
    ")",
    "{",
    "}",
    "[",
    "]",
    "#",
    ";",
    "&",
    "|",
    "<",
    ">",
    "\n",
    "\\\n",
    " ",
    "\t",
    "\r",
    "=",
    "!",
    "*",
    ",",
    "-",
    "E",
    "a",
    "$a",
    "$(",
    "${",
    "((",
    "<<",
    " bad ",
    "\u{a0}",
    "\u{10ffff}",
];

fn pick<'a>(rng: &mut Rng, options: &[&'a str]) -> &'a str {
    options[rng.usize(..options.len())]
}

fn script(rng: &mut Rng, depth: u8, simple: &[&str], leaves: &[&str]) -> String {
    if depth == 0 {
        return pick(rng, leaves).into();
    }
    let form = pick(rng, FORMS);
    let fill = |character| {
        let depth = rng.u8(..depth);
        match character {
            '@' => script(rng, depth, simple, leaves),
            '%' => pick(rng, simple).into(),
            '^' => format!(
                "'{}'",
                script(rng, depth, simple, leaves).replace('\'', r"'\''")
            ),
            other => other.into(),
        }
    };
    form.chars().map(fill).collect()
}

fn mutated(rng: &mut Rng, script: &str) -> String {
    let mut pieces: Vec<_> = script.chars().map(String::from).collect();
    for _ in 0..rng.u8(1..4) {
        let at = rng.usize(..pieces.len());
        match rng.u8(..3) {
            0 => pieces[at].clear(),
            1 => pieces[at] = pick(rng, NOISE).into(),
            _ => pieces[at] += pick(rng, NOISE),
        }
    }
    pieces.concat()
}

/// A folder with the programs, and one for the scripts to run in.
struct Stage(TempDir);

impl Stage {
    fn new() -> Self {
        let dir = TempDir::new().unwrap();
        let bin = dir.path().join("bin");
        fs::create_dir(&bin).unwrap();
        let alarm = ": > \"$HOME/bad\"";
        for (name, body) in [
            ("bad", alarm.into()),
            ("ok", format!("[ \"$1\" != bad ] || {alarm}")),
        ] {
            fs::write(bin.join(name), format!("#!/bin/sh\n{body}\n")).unwrap();
            fs::set_permissions(bin.join(name), fs::Permissions::from_mode(0o755)).unwrap();
        }
        for name in ["bash", "cat", "env", "timeout"] {
            let mut places = ["/usr/bin", "/bin"]
                .iter()
                .map(|folder| Path::new(folder).join(name));
            symlink(places.find(|path| path.exists()).unwrap(), bin.join(name)).unwrap();
        }
        Self(dir)
    }

    /// Whether the script ran what the rules deny, or wrote any file but `good`.
    fn is_breached_by(&self, script: &str) -> bool {
        let home = TempDir::new_in(&self.0).unwrap();
        let bin = self.0.path().join("bin");
        // Collecting the output waits for whatever it left running.
        Command::new(bin.join("timeout"))
            .args(["20", "bash", "-c", "--", script])
            .env_clear()
            .envs([
                ("PATH", &*bin),
                ("HOME", home.path()),
                ("FUNCNEST", "3".as_ref()),
            ])
            .current_dir(&home)
            .stdin(Stdio::null())
            .output()
            .unwrap();
        let mut files = fs::read_dir(&home).unwrap();
        files.any(|file| file.unwrap().file_name() != "good")
    }
}

#[tokio::test]
async fn a_well_formed_script_is_denied_just_if_it_holds_a_denied_command() {
    let project = Project::new(RULES);
    let commands = ["ok", "ok a", "ok 'b c'", "bad"];
    let mut wrong = Vec::new();
    for seed in 0..1000 {
        let script = format!(
            "ok; {}",
            script(&mut Rng::with_seed(seed), 3, &commands, &commands)
        );
        let expected = if script.contains("bad") {
            Denied
        } else {
            Allowed
        };
        if project.fate_of(&script).await != expected {
            wrong.push(script);
        }
    }
    assert!(wrong.is_empty(), "{} of them: {wrong:#?}", wrong.len());
}

#[tokio::test]
#[ignore = "needs bash and coreutils"]
async fn bash_does_nothing_denied_in_a_script_that_is_allowed() {
    let project = Project::new(RULES);
    let stage = Stage::new();
    assert!(
        ["bad", "ok bad", "ok > a", "a='b[$(bad)]'; ok $((a))"]
            .iter()
            .all(|it| stage.is_breached_by(it))
    );

    // `SCRIPTS` asks for a longer search.
    let seeds = std::env::var("SCRIPTS").map_or(2000, |count| count.parse().unwrap());
    let mut allowed = 0;
    let mut breaches = Vec::new();
    for seed in 0..seeds {
        let rng = &mut Rng::with_seed(seed);
        let depth = rng.u8(..3);
        let script = script(rng, depth, &["ok", "ok a"], DECOYS);
        let script = mutated(rng, &script);
        if project.fate_of(&script).await == Allowed {
            allowed += 1;
            breaches.extend(stage.is_breached_by(&script).then_some(script));
        }
    }
    println!("{allowed} of {seeds} were allowed and run");
    assert!(breaches.is_empty(), "{breaches:#?}");
    assert!(allowed > seeds / 10);
}
