//! Takes a bash script apart into the steps that rules judge.
//!
//! Tree-sitter's grammar gives the structure: lists, pipelines, loops, functions and where a substitution ends. It is
//! made for editors, and reads some quotes, backticks and here-documents otherwise than bash does. So the words are read
//! again from the text, each byte must be accounted for, and where the two readings differ the step is `Unclear`.

mod analysis;
mod assignments;
mod builtins;
mod command;
mod expansion;
mod folders;
mod options;
mod programs;
mod reader;
mod syntax;
mod unclear;
mod variables;
mod word;

use self::analysis::Analysis;
pub(super) use self::analysis::Step;
pub(super) use self::folders::{Candidates, normalized};
pub(super) use self::programs::runs_no_argument;
use self::reader::Reader;
pub(super) use self::word::Word;

/// Every step that `script` could take if it starts in `folder`.
pub(super) fn steps(script: &str, folder: &str) -> Vec<Step> {
    let mut analysis = Analysis::new(folder);
    analysis.script(script);
    analysis.finish()
}

/// The words of `text`, unless it holds more than words that stand for themselves.
pub(super) fn split(text: &str) -> Option<Vec<String>> {
    let mut analysis = Analysis::new(".");
    let mut reader = Reader::new(text, &mut analysis);
    let mut words = Vec::new();
    while reader.skip_blanks().is_some() {
        words.push(reader.word().ok()?.known()?.to_owned());
    }
    analysis.finish().is_empty().then_some(words)
}
