//! Bytes in, events out.

use agent_core::event::mend_surrogates;
use agent_core::text::Redactor;

use super::context::{Context, Session};
use super::dialect::Dialect;
use super::records::{Record, Records};
use super::{Format, Mapped};

/// What a [`Mapper`] has read.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Every record, good or not.
    pub records: u64,
    /// The events that they gave.
    pub events: u64,
    /// Records that are not a JSON object in UTF-8.
    pub bad: u64,
    /// Records that were skipped for their length.
    pub oversized: u64,
    /// The number of the first record that was bad or oversized.
    pub first_skipped: Option<u64>,
}

/// Maps the records of one session to events. It does no I/O, and no input makes it fail: what it cannot
/// read is [counted](Self::counts).
#[derive(Debug)]
pub struct Mapper {
    format: Format,
    records: Records,
    dialect: Box<dyn Dialect>,
    cx: Context,
    counts: Counts,
}

impl Mapper {
    /// 64 MiB, which leaves room for records that hold pictures.
    pub const DEFAULT_MAX_RECORD_BYTES: usize = 64 << 20;

    /// A mapper at the start of a session.
    pub fn new(format: Format, redactor: Redactor) -> Self {
        Self {
            format,
            records: Records::new(Self::DEFAULT_MAX_RECORD_BYTES, format.has_documents()),
            dialect: format.dialect(),
            cx: Context::new(redactor),
            counts: Counts::default(),
        }
    }

    /// Sets the longest record that is read. A longer one is counted and skipped without being held.
    #[must_use]
    pub fn with_max_record_bytes(mut self, limit: usize) -> Self {
        self.records.limit = limit;
        self
    }

    /// Takes the next bytes, cut anywhere, and returns the events of the records that they complete.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<Mapped> {
        self.collect(bytes, false)
    }

    /// Like [`push`](Self::push), for bytes that end a record even without a line break: the end of a
    /// finished file, or one hook payload. More may follow.
    pub fn push_last(&mut self, bytes: &[u8]) -> Vec<Mapped> {
        self.collect(bytes, true)
    }

    /// The format that is being read.
    pub fn format(&self) -> Format {
        self.format
    }

    /// The harness's id for the session, once a record has given it.
    pub fn session_id(&self) -> Option<&str> {
        Some(self.cx.session.id.as_str()).filter(|id| !id.is_empty())
    }

    /// The session's working directory, once a record has given it.
    pub fn cwd(&self) -> Option<&str> {
        Some(self.cx.session.cwd.as_str()).filter(|cwd| !cwd.is_empty())
    }

    /// What has been read and skipped so far.
    pub fn counts(&self) -> Counts {
        self.counts
    }

    fn collect(&mut self, bytes: &[u8], is_last: bool) -> Vec<Mapped> {
        let mut all = Vec::new();
        self.read(bytes, is_last, |_, events| all.append(events));
        all
    }

    /// Calls `each` after every record, with the session as that record left it.
    pub(super) fn read(
        &mut self,
        bytes: &[u8],
        is_last: bool,
        mut each: impl FnMut(&Session, &mut Vec<Mapped>),
    ) {
        let Self {
            records,
            dialect,
            cx,
            counts,
            ..
        } = self;
        records.push(bytes, is_last, |record| {
            cx.line += 1;
            counts.records += 1;
            match record {
                Record::Bytes(bytes) if map(dialect.as_mut(), bytes, cx) => {}
                Record::Bytes(bytes) => {
                    dialect.reject(bytes, cx);
                    counts.bad += 1;
                }
                Record::Oversized => counts.oversized += 1,
            }
            if counts.bad + counts.oversized > 0 {
                counts.first_skipped.get_or_insert(cx.line);
            }
            counts.events += cx.events.len() as u64;
            each(&cx.session, &mut cx.events);
            cx.events.clear();
        });
    }

    pub(super) fn unfinished(&self) -> u64 {
        self.records.unfinished()
    }

    /// Goes on with another file. Records already seen stay known, so a rewritten file gives only its new events.
    pub(super) fn restart(&mut self) {
        self.dialect = self.format.dialect();
        self.cx.session = Session::default();
        self.cx.line = 0;
    }
}

/// Whether the record could be read.
fn map(dialect: &mut dyn Dialect, record: &[u8], cx: &mut Context) -> bool {
    let Ok(text) = simdutf8::basic::from_utf8(record) else {
        return false;
    };
    // Few records need mending, so only those that fail are searched.
    text.starts_with('{')
        && dialect
            .map(text, cx)
            .or_else(|_| dialect.map(&mend_surrogates(text), cx))
            .is_ok()
}
