//! Searches one file, and shows its matching lines without their secrets.

use std::fmt::Write;
use std::fs::File;
use std::io::{self, Read};

use agent_jail::fs::{Entry, JailError};
use grep_matcher::Matcher;
use grep_regex::RegexMatcher;
use grep_searcher::{Searcher, SearcherBuilder, sinks};

use crate::files::call::Call;
use crate::files::encoding::{is_binary, lossy_text};
use crate::files::names::shown;
use crate::files::walk::Skip;

/// Most source files fit in one read of this size, and binary ones are known after it.
const FIRST_READ: usize = 128 * 1024;

/// A matching line with the context that belongs to it, each line ended by a break.
pub(super) struct Hit {
    pub lines: String,
    /// It does not follow straight on from the hit before.
    pub starts_group: bool,
    pub clipped: bool,
}

/// One thread's means to search.
pub(super) struct FileSearcher<'a> {
    call: &'a Call,
    matcher: RegexMatcher,
    searcher: Searcher,
    context: usize,
    /// Large and binary files are wanted too.
    thorough: bool,
    buffer: Vec<u8>,
}

impl<'a> FileSearcher<'a> {
    pub fn new(call: &'a Call, matcher: &RegexMatcher, context: usize, thorough: bool) -> Self {
        let searcher = SearcherBuilder::new().line_number(true).build();
        Self {
            call,
            matcher: matcher.clone(),
            searcher,
            context,
            thorough,
            buffer: vec![0; FIRST_READ],
        }
    }

    /// Adds the file's hits, up to one more than can be shown.
    pub fn search(&mut self, entry: &Entry, hits: &mut Vec<Hit>) -> Result<(), Skip> {
        let file = entry.open_file().map_err(|error| match error {
            JailError::Credential { .. } => Skip::Denied,
            _ => Skip::Unreadable,
        })?;
        let length = self.load(file)?;
        let room = self
            .call
            .workspace
            .limits
            .search_matches
            .saturating_sub(hits.len());
        let mut matches = Vec::new();
        let sink = sinks::Bytes(|number, _| {
            matches.push(number as usize);
            Ok(matches.len() <= room)
        });
        let bytes = &self.buffer[..length];
        let searched = if length < FIRST_READ {
            self.searcher.search_slice(&self.matcher, bytes, sink)
        } else {
            self.searcher
                .search_reader(&self.matcher, WhileWanted(self.call, bytes), sink)
        };
        searched.map_err(|_| Skip::Unreadable)?;
        if matches.is_empty() {
            return Ok(());
        }
        let path = shown(entry.path());
        if is_binary(bytes) {
            hits.push(Hit {
                lines: path + ": binary file matches\n",
                starts_group: true,
                clipped: false,
            });
        } else {
            // The whole file is redacted, as a line alone may not show that it is part of a secret.
            self.show(
                &path,
                &self.call.cx.redactor().redact(&lossy_text(bytes)),
                &matches,
                hits,
            );
        }
        Ok(())
    }

    /// Reads the file into the buffer, and returns its length.
    fn load(&mut self, mut file: File) -> Result<usize, Skip> {
        let limits = &self.call.workspace.limits;
        let max_bytes = if self.thorough {
            limits.file_bytes
        } else {
            limits.search_file_bytes
        };
        let unreadable = |_: io::Error| Skip::Unreadable;
        let mut length = 0;
        while length < FIRST_READ {
            match file
                .read(&mut self.buffer[length..FIRST_READ])
                .map_err(unreadable)?
            {
                0 => break,
                read => length += read,
            }
        }
        if !self.thorough && is_binary(&self.buffer[..length]) {
            return Err(Skip::Binary);
        }
        if length == FIRST_READ {
            if file.metadata().map_err(unreadable)?.len() > max_bytes as u64 {
                return Err(Skip::Large);
            }
            self.buffer.truncate(FIRST_READ);
            length += file
                .take(max_bytes as u64)
                .read_to_end(&mut self.buffer)
                .map_err(unreadable)?;
        }
        if length > max_bytes {
            Err(Skip::Large)
        } else {
            Ok(length)
        }
    }

    fn show(&self, path: &str, text: &str, matches: &[usize], hits: &mut Vec<Hit>) {
        let mut lines = (1..).zip(text.lines()).peekable();
        let mut last_shown = None;
        for (index, &matched) in matches.iter().enumerate() {
            let first = matched.saturating_sub(self.context);
            let last = matches
                .get(index + 1)
                .map_or(usize::MAX, |next| next - 1)
                .min(matched + self.context);
            let starts_group = last_shown.is_none_or(|shown| shown + 1 < first);
            let mut hit = Hit {
                lines: String::new(),
                starts_group,
                clipped: false,
            };
            while let Some((number, line)) = lines.next_if(|(number, _)| *number <= last) {
                if number >= first {
                    let (mark, excerpt) = (
                        if number == matched { ':' } else { '-' },
                        self.excerpt(line),
                    );
                    hit.clipped |= excerpt != line;
                    _ = writeln!(hit.lines, "{path}{mark}{number}{mark}{excerpt}");
                }
            }
            last_shown = Some(last);
            hits.push(hit);
        }
    }

    /// The line or, if it is long, the part of it around the first match.
    fn excerpt(&self, line: &str) -> String {
        let clipped = self.call.clip(line);
        let found = if clipped == line {
            None
        } else {
            self.matcher.find(line.as_bytes()).ok().flatten()
        };
        let lead = self.call.workspace.limits.line_chars / 4;
        match found.map_or(0, |found| {
            line.floor_char_boundary(found.start().saturating_sub(lead))
        }) {
            0 => clipped.into_owned(),
            start => format!("…{}", self.call.clip(&line[start..])),
        }
    }
}

/// Feeds a large file to the searcher piece by piece, so that a slow pattern can be cancelled between lines.
struct WhileWanted<'a>(&'a Call, &'a [u8]);

impl Read for WhileWanted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.still_wanted().map_err(|_| io::ErrorKind::Other)?;
        let piece = buffer.len().min(FIRST_READ);
        self.1.read(&mut buffer[..piece])
    }
}
