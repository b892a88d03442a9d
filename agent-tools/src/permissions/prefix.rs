//! Patterns over the words of a command.

use super::part::Fit;
use super::shell::{self, Word};

/// The words that a command starts with. The first is the program.
#[derive(Debug, Clone)]
pub(super) struct Prefix {
    program: String,
    arguments: Vec<String>,
}

impl Prefix {
    pub fn new(text: &str) -> Result<Self, String> {
        let words = shell::split(text).unwrap_or_default();
        let Some((program, arguments)) = words.split_first() else {
            return Err("a command is the plain words that it starts with, as in `cargo test`, with no wildcard, \
                        variable or operator; `tool = \"run_shell\"` stands for every command"
                .into());
        };
        if program.contains('=') {
            return Err("a variable needs a `variable` rule of its own".into());
        }
        Ok(Self {
            program: match program.contains('/') {
                true => spelling_of(&shell::normalized(program.as_ref()).to_string_lossy()),
                false => program.clone(),
            },
            arguments: arguments.into(),
        })
    }

    pub fn program(&self) -> &str {
        &self.program
    }

    /// Whether these very words come first, or are all that there is.
    pub fn starts(&self, program: &str, arguments: &[Word], is_whole: bool) -> bool {
        let own = self.arguments.iter().map(|word| Some(word.as_str()));
        let length = if is_whole { arguments.len() } else { own.len() };
        self.program == program && own.eq(arguments.iter().take(length).map(Word::known))
    }

    /// Whether the command is this one in any spelling: by any path, and with its options anywhere.
    pub fn fit(&self, program: &str, arguments: &[Word]) -> Fit {
        if file_name(program) != file_name(&self.program) {
            return Fit::No;
        }
        let options = self.arguments.iter().filter(|word| is_option(word));
        let fits = options.map(|option| option_fit(option, arguments));
        fits.fold(self.operands_fit(arguments), Fit::min)
    }

    /// Whether the command stands among the arguments of another, which may run it.
    pub fn is_among(&self, arguments: &[Word]) -> bool {
        let mut starts = arguments.iter().enumerate();
        let is_program =
            |word: &Word| word.known().map(file_name) == Some(file_name(&self.program));
        let first = starts.find(|(_, word)| is_program(word));
        first.is_some_and(|(index, _)| self.fit(&self.program, &arguments[index + 1..]) != Fit::No)
    }

    fn operands_fit(&self, arguments: &[Word]) -> Fit {
        let wanted: Vec<_> = self
            .arguments
            .iter()
            .filter(|word| !is_option(word))
            .collect();
        let mut rest = &wanted[..];
        let mut fit = Fit::Yes;
        // As in `git -C src push`, a word after an option may be its value.
        let mut may_be_value = false;
        for word in arguments {
            let Some((next, later)) = rest.split_first() else {
                break;
            };
            let follows_option = std::mem::replace(&mut may_be_value, is_option(word.start()));
            match word {
                Word::Known(text) if text == *next => rest = later,
                _ if is_option(word.start()) => {}
                Word::Many(_) if word.could_be(next) => return Fit::Maybe,
                Word::One(_) if word.could_be(next) => {
                    fit = Fit::Maybe;
                    rest = later;
                }
                _ if follows_option => {}
                _ => {
                    let mut known = arguments.iter().filter_map(Word::known);
                    let come_later = wanted.iter().all(|word| known.any(|text| text == *word));
                    return if come_later { Fit::Maybe } else { Fit::No };
                }
            }
        }
        if rest.is_empty() { fit } else { Fit::No }
    }
}

/// A program's path from the root as rules spell it, which no bare name can be taken for.
pub(super) fn spelling_of(path: &str) -> String {
    match path.starts_with('/') {
        true => path.into(),
        false => format!("./{path}"),
    }
}

fn file_name(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}

fn is_option(word: &str) -> bool {
    word.starts_with(['-', '+']) && word.len() > 1
}

/// Letters may be grouped in any way, and a long option may be cut short or have a value.
fn option_fit(option: &str, arguments: &[Word]) -> Fit {
    let known = || arguments.iter().filter_map(Word::known);
    let is_short = |word: &&str| word.starts_with('-') && !word.starts_with("--");
    let is_given = match is_short(&option) {
        true => option
            .chars()
            .all(|letter| known().filter(is_short).any(|word| word.contains(letter))),
        false => known().any(|word| {
            let name = word.split('=').next().unwrap_or(word);
            word == option || name.len() > 2 && option.starts_with(name)
        }),
    };
    let is_possible = |word: &Word| word.known().is_none() && word.could_start_with(&option[..1]);
    match is_given {
        true => Fit::Yes,
        false if arguments.iter().any(is_possible) => Fit::Maybe,
        false => Fit::No,
    }
}
