//! A program's output, cut into lines and redacted before any adapter sees it.

use agent_core::event::mend_surrogates;
use agent_core::text::{Capture, Redactor};
use agent_jail::process::Stream;
use serde_json::Value;

use crate::transcript::records::{Record, Records};

const MAX_LINE_BYTES: usize = 64 << 20;
const STDERR_BYTES: usize = 3000;

pub(super) struct Output<'a> {
    redactor: &'a Redactor,
    on_line: &'a mut (dyn FnMut(&str) + Send),
    lines: Records,
    oversized: u64,
    stderr: Capture,
}

impl<'a> Output<'a> {
    pub fn new(redactor: &'a Redactor, on_line: &'a mut (dyn FnMut(&str) + Send)) -> Self {
        Self {
            redactor,
            on_line,
            lines: Records::new(MAX_LINE_BYTES, false),
            oversized: 0,
            stderr: Capture::new(STDERR_BYTES).redact(redactor),
        }
    }

    pub fn push(&mut self, stream: Stream, bytes: &[u8]) {
        match stream {
            Stream::Stdout => self.read(bytes, false),
            Stream::Stderr => self.stderr.push(bytes),
        }
    }

    /// The standard error, and a warning if lines were lost.
    pub fn finish(mut self) -> (String, Option<String>) {
        self.read(&[], true);
        let lost = format!(
            "{} lines of output were over {} MiB, and were skipped",
            self.oversized,
            MAX_LINE_BYTES >> 20
        );
        (
            self.stderr.finish().text,
            (self.oversized > 0).then_some(lost),
        )
    }

    fn read(&mut self, bytes: &[u8], is_last: bool) {
        self.lines.push(bytes, is_last, |record| match record {
            Record::Bytes(line) => {
                (self.on_line)(&redact(self.redactor, &String::from_utf8_lossy(line)))
            }
            Record::Oversized => self.oversized += 1,
        });
    }
}

/// JSON is redacted string by string: its escapes could disguise a secret, and a mask could break its syntax.
fn redact(redactor: &Redactor, line: &str) -> String {
    match line
        .starts_with('{')
        .then(|| serde_json::from_str::<Value>(&mend_surrogates(line)))
    {
        Some(Ok(mut json)) => {
            redactor.redact_json(&mut json);
            json.to_string()
        }
        _ => redactor.redact(line).into(),
    }
}
