//! What a search has found, and the result that the model reads.

use std::fs::File;

use agent_core::tool::ToolOutput;

use super::file::{FileSearcher, Hit};
use crate::files::FileLimits;
use crate::files::plural::count;
use crate::files::walk::{Skip, Skipped};

#[derive(Default)]
pub(super) struct Findings {
    pub hits: Vec<Hit>,
    pub files: usize,
    pub skipped: Skipped,
}

impl Findings {
    pub fn search(
        &mut self,
        searcher: &mut FileSearcher,
        file: Result<File, Skip>,
        name: impl FnOnce() -> String,
    ) {
        match file.and_then(|file| searcher.search(&file, name, &mut self.hits)) {
            Ok(()) => self.files += 1,
            Err(why) => self.skipped.add(why),
        }
    }

    pub fn overflows(&self, limits: &FileLimits) -> bool {
        self.hits.len() > limits.search_matches
    }

    pub fn report(self, limits: &FileLimits, with_context: bool) -> ToolOutput {
        if self.hits.is_empty() {
            return format!(
                "No matches in {}.{}",
                count(self.files, "file"),
                self.skipped.note()
            )
            .into();
        }
        let mut text = String::new();
        let mut shown = 0;
        for hit in self.hits.iter().take(limits.search_matches) {
            if shown > 0 && text.len() + hit.lines.len() > limits.search_output_bytes {
                break;
            }
            if with_context && hit.starts_group && shown > 0 {
                text += "--\n";
            }
            text += &hit.lines;
            shown += 1;
        }
        text.pop();
        let truncated = shown < self.hits.len();
        if truncated {
            text += &format!(
                "\n[stopped after {}; narrow pattern, path or include]",
                count(shown, "matching line")
            );
        }
        let clipped = self.hits[..shown].iter().any(|hit| hit.clipped);
        if clipped {
            text += "\n[long lines are cut at …; read_file shows them whole]";
        }
        let mut mask_notes = self.hits[..shown].iter().map(|hit| &*hit.mask_note);
        text += mask_notes.find(|note| !note.is_empty()).unwrap_or_default();
        ToolOutput::new(text + &self.skipped.note()).with_truncated(truncated || clipped)
    }
}
