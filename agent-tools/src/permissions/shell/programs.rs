//! The programs that run other programs, and those that only pass text along.
//!
//! These tables can only avoid a question or find a part to deny. A program that is not in them needs a rule of its
//! own, and so does one whose options are not.

use super::analysis::{Analysis, Step};
use super::builtins;
use super::options::Options;
use super::unclear::{OPTIONS, Unclear};
use super::word::Word;

const UNKNOWN_PROGRAM: Unclear = "the program that it runs is known only once it runs";

/// Each one's options, and how many operands come before the command that it runs.
const WRAPPERS: [(&str, Options, usize); 11] = [
    ("builtin", Options(""), 0),
    ("command", Options("p v V"), 0),
    ("env", Options("u:"), 0),
    ("exec", Options(""), 0),
    ("nice", Options("# n:"), 0),
    ("nohup", Options(""), 0),
    ("setsid", Options("f w"), 0),
    ("stdbuf", Options("i: o: e:"), 0),
    ("time", Options("p v"), 0),
    (
        "timeout",
        Options("v k: s: --foreground --preserve-status --kill-after: --signal:"),
        1,
    ),
    (
        "xargs",
        Options("0 r t x d: I: L: n: P: --null --no-run-if-empty"),
        0,
    ),
];
/// Each one's options, and how many operands it takes before any would be a file.
const FILTERS: [(&str, Options, usize); 12] = [
    ("cat", Options("A b E n s T v"), 0),
    ("cut", Options("s c: d: f:"), 0),
    (
        "grep",
        Options("# a c E F h i n o P q v w x A: B: C: m: --color --line-buffered"),
        1,
    ),
    ("head", Options("# c: n: --bytes: --lines:"), 0),
    ("nl", Options("b:"), 0),
    ("sleep", Options(""), 1),
    ("sort", Options("b f h n r s u V k: t:"), 0),
    ("tac", Options(""), 0),
    ("tail", Options("# c: n: --bytes: --lines:"), 0),
    ("tr", Options("c d s"), 2),
    ("uniq", Options("c d i u"), 0),
    ("wc", Options("c l m w"), 0),
];
const SHELLS: [&str; 7] = ["bash", "sh", "dash", "ash", "ksh", "zsh", "fish"];
/// Bash's own syntax, which another shell reads as something else.
const BASHISMS: [&str; 7] = ["$'", "&>", "[[", "((", "=(", "+=", "function"];
const FIND_ACTIONS: [&str; 4] = ["-exec", "-execdir", "-ok", "-okdir"];

/// Whether reading a script relies on what `name` does.
pub(super) fn is_understood(name: &str) -> bool {
    let mut listed = WRAPPERS.iter().chain(&FILTERS);
    listed.any(|(own, ..)| *own == name) || builtins::is_builtin(name)
}

/// Whether `name` is known to take none of its arguments for a command.
pub(in crate::permissions) fn runs_no_argument(name: &str) -> bool {
    name != "sort" && FILTERS.iter().any(|(own, ..)| *own == name)
}

impl Analysis {
    /// Notes that `words` run, and all that they in turn would run.
    pub fn command(&mut self, words: Vec<Word>) {
        let Some((program, arguments)) = words.split_first() else {
            return;
        };
        let Some(program) = program.known() else {
            return self.unclear(UNKNOWN_PROGRAM);
        };
        let folders = self.folders.current.clone();
        let name = program.rsplit('/').next().unwrap_or(program);
        let is_incidental = match builtins::is_builtin(name) || program.contains('=') {
            true => self.builtin(program, arguments),
            false => self.program(name, arguments),
        };
        let is_incidental = is_incidental.unwrap_or_else(|cause| {
            self.unclear(cause);
            false
        });
        self.push(Step::Run {
            words,
            is_incidental,
            folders,
        });
    }

    fn inner_command(&mut self, words: Vec<Word>) {
        self.nested(|analysis| {
            analysis.command(words);
            Ok(())
        });
    }

    /// Returns whether the program is incidental.
    fn program(&mut self, name: &str, arguments: &[Word]) -> Result<bool, Unclear> {
        if let Some((_, options, most)) = FILTERS.iter().find(|(own, ..)| *own == name) {
            let operands = options.parse(arguments).map(|parsed| parsed.operands);
            return Ok(
                operands.is_some_and(|it| it.len() <= *most && !it.iter().any(Word::is_many))
            );
        }
        if let Some((_, options, skipped)) = WRAPPERS.iter().find(|(own, ..)| *own == name) {
            return self.wrapper(name, *options, *skipped, arguments);
        }
        match name {
            _ if SHELLS.contains(&name) => self.shell(name, arguments),
            "source" | "." => check_script_file(arguments).map(|()| false),
            "sed" => Ok(only_picks_lines(arguments)),
            "tee" => Ok(self.tee(arguments)),
            "find" => self.find(arguments).map(|()| false),
            "sudo" | "doas" => self
                .wrapper("env", Options("E H n g: u:"), 0, arguments)
                .map(|_| false),
            _ => Ok(false),
        }
    }

    fn wrapper(
        &mut self,
        name: &str,
        options: Options,
        skipped: usize,
        arguments: &[Word],
    ) -> Result<bool, Unclear> {
        let parsed = options.parse(arguments).ok_or(OPTIONS)?;
        let Some((own, mut inner)) = parsed.operands.split_at_checked(skipped) else {
            return Ok(false);
        };
        if own.iter().any(Word::is_many) {
            return Err(OPTIONS);
        }
        match name {
            "command" if parsed.has("v") || parsed.has("V") => return Ok(true),
            "env" => {
                for unset in parsed.values("u") {
                    self.set(unset.known().ok_or(OPTIONS)?, None, true);
                }
                while let Some((name, value)) = inner.first().and_then(builtins::assignment) {
                    self.assign(name, &value, true);
                    inner = &inner[1..];
                }
            }
            _ => {}
        }
        let mut words = inner.to_vec();
        if name == "xargs" && !words.is_empty() {
            for placeholder in parsed.values("I") {
                words = filled_in(&words, placeholder.known().ok_or(OPTIONS)?);
            }
            words.push(Word::ANY);
        }
        self.inner_command(words);
        Ok(!inner.is_empty() || name == "exec")
    }

    fn shell(&mut self, name: &str, arguments: &[Word]) -> Result<bool, Unclear> {
        let parsed = Options("c e l n u x o: --version")
            .parse(arguments)
            .ok_or(OPTIONS)?;
        let first = parsed.operands.first().and_then(Word::known);
        let is_odd = |option: &Word| option.known() != Some("pipefail");
        if parsed.values("o").any(is_odd) || first.is_some_and(|it| it.starts_with('+')) {
            return Err(OPTIONS);
        }
        if parsed.has("--version") {
            return Ok(false);
        }
        if !parsed.has("c") {
            return check_script_file(parsed.operands).map(|()| false);
        }
        let script = first.ok_or(UNKNOWN_PROGRAM)?;
        self.script(script);
        match name {
            "bash" => Ok(true),
            "sh" | "dash" if !BASHISMS.iter().any(|it| script.contains(it)) => Ok(true),
            _ => Err("it gives a script to a shell that may read it otherwise than bash"),
        }
    }

    fn tee(&mut self, arguments: &[Word]) -> bool {
        let Some(parsed) = Options("a i --append").parse(arguments) else {
            self.push(Step::Write(Word::ANY, None));
            return false;
        };
        for file in parsed.operands {
            self.push(Step::Write(file.clone(), self.folders.current.clone()));
        }
        true
    }

    fn find(&mut self, arguments: &[Word]) -> Result<(), Unclear> {
        let could_end = |word: &Word| word.could_be(";") || word.could_be("+");
        let last_end = arguments.iter().rposition(could_end).unwrap_or(0);
        let mut words = arguments.iter().enumerate();
        while let Some((index, word)) = words.next() {
            if !FIND_ACTIONS.iter().any(|action| word.could_be(action)) {
                continue;
            }
            let Some(action) = word.known() else {
                match word.is_many() || index < last_end {
                    true => return Err(OPTIONS),
                    false => continue,
                }
            };
            let mut inner: Vec<Word> = Vec::new();
            for (_, word) in words.by_ref() {
                let follows_files = inner.last().is_some_and(|last| last.could_be("{}"));
                match word.known() {
                    Some(";") => break,
                    Some("+") if follows_files => break,
                    None if could_end(word) => self.unclear(OPTIONS),
                    _ => {}
                }
                inner.push(word.clone());
            }
            if action.ends_with("dir") {
                self.folders.change(None);
            }
            self.inner_command(filled_in(&inner, "{}"));
        }
        Ok(())
    }
}

/// Whether these are the arguments in `sed -n 1,80p`. Other scripts can write files and run commands.
fn only_picks_lines(arguments: &[Word]) -> bool {
    let [Word::Known(option), Word::Known(script)] = arguments else {
        return false;
    };
    option == "-n"
        && script.trim_start_matches(|c: char| c.is_ascii_digit() || ",$".contains(c)) == "p"
}

/// A shell may run a file, which a rule can name, but not text that is piped to it.
fn check_script_file(operands: &[Word]) -> Result<(), Unclear> {
    let is_stream = |path: &str| {
        path.starts_with('-') || path.split('/').any(|name| matches!(name, "stdin" | "fd"))
    };
    match operands.first().and_then(Word::known) {
        Some(path) if !is_stream(path) => Ok(()),
        _ => Err(UNKNOWN_PROGRAM),
    }
}

/// `words` once any text may have taken the place of `placeholder`.
fn filled_in(words: &[Word], placeholder: &str) -> Vec<Word> {
    let fill = |word: &Word| match word.start().split_once(placeholder) {
        Some((start, _)) => Word::Many(start.into()),
        None if word.known().is_some() => word.clone(),
        None => Word::ANY,
    };
    words.iter().map(fill).collect()
}
