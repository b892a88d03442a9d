//! Searches one file in bounded memory, and shows its matching lines without their secrets.

use std::fmt::Write;
use std::fs::File;
use std::io::{self, Read, Seek};

use agent_jail::fs::{Entry, JailError};
use grep_matcher::Matcher;
use grep_regex::RegexMatcher;
use grep_searcher::{Searcher, SearcherBuilder, Sink, sinks};

use super::lines::Lines;
use crate::files::call::Call;
use crate::files::encoding::{RedactedText, encoding_of, is_binary};
use crate::files::walk::Skip;
use crate::lock::lock;
use crate::stand_ins::note_masks;

/// Most source files fit in one read of this size, and binary ones are known after it.
const FIRST_READ: usize = 128 * 1024;
/// A line must be in memory to be matched. Files with longer ones take turns.
const USUAL_LINE_BYTES: usize = 1 << 20;

/// A matching line with the context that belongs to it, each line ended by a break.
pub(super) struct Hit {
    pub lines: String,
    /// It does not follow straight on from the hit before.
    pub starts_group: bool,
    pub clipped: bool,
    /// The line that the result needs if a secret was masked, or nothing.
    pub mask_note: String,
}

/// Which files are searched.
#[derive(Clone, Copy)]
pub(super) struct FileFilter {
    pub max_bytes: usize,
    pub binary: bool,
}

/// One thread's means to search.
pub(super) struct FileSearcher<'a> {
    call: &'a Call,
    matcher: RegexMatcher,
    searcher: Searcher,
    context: usize,
    filter: FileFilter,
    head: Vec<u8>,
}

impl<'a> FileSearcher<'a> {
    pub fn new(call: &'a Call, matcher: &RegexMatcher, context: usize, filter: FileFilter) -> Self {
        Self {
            call,
            matcher: matcher.clone(),
            searcher: searcher(USUAL_LINE_BYTES),
            context,
            filter,
            head: vec![0; FIRST_READ],
        }
    }

    /// Adds the file's hits, up to one more than can be shown.
    pub fn search(
        &mut self,
        file: &File,
        name: impl FnOnce() -> String,
        hits: &mut Vec<Hit>,
    ) -> Result<(), Skip> {
        let workspace = &self.call.workspace;
        let unreadable = |_: io::Error| Skip::Unreadable;
        let length = self.read_head(file).map_err(unreadable)?;
        let head = &self.head[..length];
        if !self.filter.binary && is_binary(head) {
            return Err(Skip::Binary);
        }
        let size = match length {
            FIRST_READ => file.metadata().map_err(unreadable)?.len(),
            _ => length as u64,
        };
        if size > self.filter.max_bytes as u64 {
            return Err(Skip::Large);
        }

        let room = workspace.limits.search_matches.saturating_sub(hits.len());
        let mut matches = Vec::new();
        let mut _guard = None;
        let stream = |searcher: &mut Searcher, matches: &mut Vec<usize>| {
            let mut file = file;
            file.rewind()?;
            matches.clear();
            let reader = Cancellable(self.call, file.take(size));
            searcher.search_reader(&self.matcher, reader, collect(matches, room))
        };
        if length < FIRST_READ {
            let sink = collect(&mut matches, room);
            let searched = self.searcher.search_slice(&self.matcher, head, sink);
            searched.map_err(unreadable)?;
        } else if stream(&mut self.searcher, &mut matches).is_err() {
            _guard = Some(lock(&workspace.long_line));
            let mut searcher = searcher(workspace.limits.file_bytes.saturating_add(FIRST_READ));
            stream(&mut searcher, &mut matches).map_err(|_| Skip::LongLine)?;
        }

        if matches.is_empty() {
            return Ok(());
        }
        if is_binary(head) {
            hits.push(Hit::new(name() + ": binary file matches\n", true));
            return Ok(());
        }
        // The file is redacted from its start, as a line alone may not show that it is part of a secret.
        let text = RedactedText::new(file, 0..size, encoding_of(head), self.call.cx.redactor());
        self.show(&name(), Lines::new(text), &matches, hits)
            .map_err(unreadable)
    }

    fn read_head(&mut self, mut file: &File) -> io::Result<usize> {
        let mut length = 0;
        while length < FIRST_READ {
            match file.read(&mut self.head[length..])? {
                0 => break,
                read => length += read,
            }
        }
        Ok(length)
    }

    fn show(
        &self,
        path: &str,
        mut lines: Lines,
        matches: &[usize],
        hits: &mut Vec<Hit>,
    ) -> io::Result<()> {
        let mut next = 1;
        for (index, &matched) in matches.iter().enumerate() {
            let first = matched.saturating_sub(self.context).max(next);
            let last = matches
                .get(index + 1)
                .map_or(usize::MAX, |next| next - 1)
                .min(matched + self.context);
            let mut hit = Hit::new(String::new(), index == 0 || first > next);
            for number in first..=last {
                let Some(line) = lines.get(number, || self.call.check_cancelled().is_ok())? else {
                    break;
                };
                if lines.has_masked() && hit.mask_note.is_empty() {
                    hit.mask_note = note_masks(&self.call.cx, [&*line].into_iter());
                }
                let mark = if number == matched { ':' } else { '-' };
                let excerpt = self.excerpt(&line);
                hit.clipped |= excerpt != line;
                _ = writeln!(hit.lines, "{path}{mark}{number}{mark}{excerpt}");
            }
            next = last + 1;
            hits.push(hit);
        }
        Ok(())
    }

    /// The line or, if it is long, the part of it around the first match.
    fn excerpt(&self, line: &str) -> String {
        let found = self.matcher.find(line.as_bytes()).ok().flatten();
        let at = found.map_or(0, |found| found.start());
        self.call.clip_around(line, at)
    }
}

impl Hit {
    fn new(lines: String, starts_group: bool) -> Self {
        Self {
            lines,
            starts_group,
            clipped: false,
            mask_note: String::new(),
        }
    }
}

pub(super) fn open(entry: &Entry) -> Result<File, Skip> {
    entry.open_file().map_err(|error| match error {
        JailError::Credential { .. } => Skip::Denied,
        _ => Skip::Unreadable,
    })
}

fn searcher(line_bytes: usize) -> Searcher {
    let mut builder = SearcherBuilder::new();
    builder.line_number(true).heap_limit(Some(line_bytes));
    builder.build()
}

/// Takes the numbers of the matching lines, up to one more than there is `room` for.
fn collect(matches: &mut Vec<usize>, room: usize) -> impl Sink<Error = io::Error> {
    sinks::Bytes(move |number, _: &[u8]| {
        matches.push(number as usize);
        Ok(matches.len() <= room)
    })
}

/// Feeds a large file to the searcher piece by piece, so that a slow pattern can be cancelled between lines.
struct Cancellable<'a, R>(&'a Call, R);

impl<R: Read> Read for Cancellable<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.check_cancelled().map_err(|_| io::ErrorKind::Other)?;
        let piece = buffer.len().min(FIRST_READ);
        self.1.read(&mut buffer[..piece])
    }
}
