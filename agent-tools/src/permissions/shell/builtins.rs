//! The commands of bash itself, which can change how all that follows is run.

use super::analysis::Analysis;
use super::options::Options;
use super::unclear::{ARITHMETIC, OPTIONS, SYNTAX, Unclear};
use super::variables::{is_local, is_name, split_name};
use super::word::Word;

pub(super) const DECLARATIONS: [&str; 5] = ["declare", "export", "local", "readonly", "typeset"];
/// With the wrappers, these are all of bash's builtins and keywords, less those that change nothing in the shell.
const INERT: &str = ": break continue echo exit false pwd return shift true";
const UNDERSTOOD: &str = "[ cd eval popd printf pushd read set test trap unset wait";
const OPAQUE: &str =
    "alias bind compgen complete enable fc getopts hash history jobs let mapfile readarray shopt";
const KEYWORDS: &str =
    "! [[ ]] { } case coproc do done elif else esac fi for function if in select then until while";

const CHANGES_THE_SHELL: Unclear = "it changes how the shell runs commands";

pub(super) fn is_builtin(name: &str) -> bool {
    DECLARATIONS.contains(&name)
        || [INERT, UNDERSTOOD, OPAQUE, KEYWORDS]
            .iter()
            .any(|names| lists(names, name))
}

fn lists(names: &str, name: &str) -> bool {
    names.split(' ').any(|own| own == name)
}

/// The name and the value in a word such as `A=1`.
pub(super) fn assignment(word: &Word) -> Option<(&str, Word)> {
    let (name, value) = word
        .start()
        .split_once('=')
        .filter(|(name, _)| is_name(name))?;
    match word {
        Word::Known(_) => Some((name, Word::Known(value.into()))),
        Word::One(_) => Some((name, Word::ANY)),
        Word::Many(_) => None,
    }
}

impl Analysis {
    /// Returns whether the command is incidental.
    pub fn builtin(&mut self, name: &str, arguments: &[Word]) -> Result<bool, Unclear> {
        match name {
            // `time A=1 x` and `time ! x` are more than words.
            _ if name.contains('=') || lists(KEYWORDS, name) => return Err(SYNTAX),
            _ if name.contains('/') => return Ok(false),
            _ if lists(INERT, name) => {}
            _ if DECLARATIONS.contains(&name) => return self.declaration(name, arguments),
            "cd" => self.folders.change(folder(arguments)),
            "pushd" | "popd" => self.folders.change(None),
            "[" | "test" => check_test(arguments)?,
            "eval" => self.evaluate(arguments)?,
            "jobs" => _ = Options("l p r s").parse(arguments).ok_or(OPTIONS)?,
            "printf" => check_format(arguments)?,
            "read" => self.read(arguments)?,
            "set" => check_settings(arguments)?,
            "trap" => {
                self.folders.has_deferred_code = true;
                let operands = Options("")
                    .parse(arguments)
                    .map_or(arguments, |it| it.operands);
                self.evaluate(
                    operands
                        .get(..1)
                        .filter(|it| it[0].known() != Some("-"))
                        .unwrap_or_default(),
                )?;
            }
            "unset" => {
                for variable in Options("v").parse(arguments).ok_or(OPTIONS)?.operands {
                    self.set(name_in(variable)?, None, false);
                }
            }
            "wait" => _ = Options("f n").parse(arguments).ok_or(OPTIONS)?,
            _ => return Err(CHANGES_THE_SHELL),
        }
        Ok(true)
    }

    fn evaluate(&mut self, arguments: &[Word]) -> Result<(), Unclear> {
        let words: Option<Vec<_>> = arguments.iter().map(Word::known).collect();
        let words = words.ok_or("it evaluates text that is known only once it runs")?;
        self.script(&words.strip_prefix(&["--"]).unwrap_or(&words).join(" "));
        // Unlike other scripts, it may leave this shell in another folder.
        self.folders.widen();
        Ok(())
    }

    fn declaration(&mut self, builtin: &str, arguments: &[Word]) -> Result<bool, Unclear> {
        let parsed = Options("p r x").parse(arguments).ok_or(CHANGES_THE_SHELL)?;
        let is_exported = builtin == "export" || parsed.has("x");
        for operand in parsed.operands {
            // A session would keep it, and later scripts would take it for their own.
            if is_exported && is_local(split_name(operand.start()).0) {
                self.unclear(
                    "it exports a variable in lower case, which later commands could change unseen",
                );
            }
            match assignment(operand) {
                Some((name, value)) => {
                    self.variables.declared.insert(name.into());
                    self.assign(name, &value, is_exported);
                }
                None => self.set(name_in(operand)?, None, is_exported),
            }
        }
        // Alone, it lists the variables.
        Ok(!parsed.operands.is_empty() && !parsed.has("p"))
    }

    fn read(&mut self, arguments: &[Word]) -> Result<(), Unclear> {
        let parsed = Options("r s d: n: p: t:").parse(arguments).ok_or(OPTIONS)?;
        for variable in parsed.operands {
            self.assign(name_in(variable)?, &Word::ANY, false);
        }
        Ok(())
    }
}

/// A name with an index would be arithmetic.
fn name_in(word: &Word) -> Result<&str, Unclear> {
    word.known()
        .filter(|name| is_name(name))
        .ok_or("it sets a variable whose name is not plain")
}

/// Where `cd` goes, if that is known.
fn folder(arguments: &[Word]) -> Option<&str> {
    match Options("").parse(arguments)?.operands {
        [folder] => folder.known().filter(|folder| *folder != "-"),
        _ => None,
    }
}

/// `test -v 'a[$(x)]'` runs `x`.
fn check_test(arguments: &[Word]) -> Result<(), Unclear> {
    let could_index = |word: &Word| word.known().is_none_or(|text| text.contains('['));
    let could_run = |pair: &[Word]| pair[0].could_be("-v") && could_index(&pair[1]);
    let could_be_both = |word: &Word| word.is_many() && word.could_be("-v");
    match arguments.windows(2).any(could_run) || arguments.iter().any(could_be_both) {
        true => Err(ARITHMETIC),
        false => Ok(()),
    }
}

/// `printf -v` and `%n` set variables.
fn check_format(arguments: &[Word]) -> Result<(), Unclear> {
    let format = Options("")
        .parse(arguments)
        .and_then(|parsed| parsed.operands.first()?.known());
    let is_modifier = |c: char| !c.is_ascii_alphabetic() || "hjlLtz".contains(c);
    let mut conversions = format.ok_or(OPTIONS)?.split('%').skip(1);
    match conversions.any(|it| {
        it.trim_start_matches(|c| c != '\\' && is_modifier(c))
            .starts_with('n')
    }) {
        true => Err(OPTIONS),
        false => Ok(()),
    }
}

/// Of the options of `set`, only those that stop on errors or trace leave commands their meaning.
fn check_settings(arguments: &[Word]) -> Result<(), Unclear> {
    let is_harmless = |text: &str| match text.strip_prefix(['-', '+']) {
        Some(letters) => letters.chars().all(|letter| "eEouvx".contains(letter)),
        None => lists("errexit nounset pipefail xtrace", text),
    };
    let mut settings = arguments
        .iter()
        .take_while(|word| word.known() != Some("--"));
    match !arguments.is_empty() && settings.all(|word| word.known().is_some_and(is_harmless)) {
        true => Ok(()),
        false => Err(CHANGES_THE_SHELL),
    }
}
