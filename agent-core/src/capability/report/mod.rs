//! A report, and the check that it cites only what was read.

mod fetch;
mod reading;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use async_trait::async_trait;

use fetch::page;
use reading::Readings;

use super::{Access, Capability, Rejection, Site, Work};

const MAX_SOURCES: usize = 1000;
/// How much of a file is compared with what the tools showed.
const MAX_SOURCE_BYTES: usize = 16 << 20;

/// An answer that cites its sources as `[source: PATH]` or `[source: URL]`. It is done when each was read.
///
/// A file was read if a successful tool call names it and shows one of its lines. A URL was read if a web tool
/// fetched it. Whether the sources support the claims is not checked.
///
/// ```
/// use agent_core::capability::SourcedReport;
///
/// let task = SourcedReport::new("How are sessions stored?").with_min_sources(2);
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SourcedReport {
    question: String,
    min_sources: usize,
}

impl SourcedReport {
    /// The name in manifests.
    pub const NAME: &str = "sourced_report";

    /// A report with at least one source.
    pub fn new(question: impl Into<String>) -> Self {
        Self {
            question: question.into(),
            min_sources: 1,
        }
    }

    /// Asks for at least this many different sources, and never fewer than one.
    #[must_use]
    pub fn with_min_sources(self, count: usize) -> Self {
        Self {
            min_sources: count.max(1),
            ..self
        }
    }

    /// What `report` cites, without line numbers and fragments.
    pub fn sources(report: &str) -> BTreeSet<&str> {
        const OPENING: &str = "[source:";
        let lower = report.to_ascii_lowercase();
        let mut starts = lower.match_indices(OPENING).map(|(at, _)| at).peekable();
        let next = || {
            Some(&report[starts.next()? + OPENING.len()..*starts.peek().unwrap_or(&report.len())])
        };
        std::iter::from_fn(next)
            .filter_map(cited)
            .filter(|source| !source.is_empty())
            .collect()
    }

    fn require_count(&self, count: usize) -> Result<(), Rejection> {
        if (self.min_sources..=MAX_SOURCES).contains(&count) {
            return Ok(());
        }
        Err(Rejection(format!(
            "the report cites {count} sources as [source: ...], and must cite from {} to {MAX_SOURCES}",
            self.min_sources
        )))
    }
}

/// The source that `text` begins with. Brackets may nest, as in `app/[id]/page.tsx`.
fn cited(text: &str) -> Option<&str> {
    let mut depth = 1;
    let (end, _) = text.lines().next()?.char_indices().find(|(_, letter)| {
        depth += i64::from(*letter == '[') - i64::from(*letter == ']');
        depth == 0
    })?;
    let source = text[..end].trim().trim_matches(['`', '"', '<', '>']);
    if is_url(source) {
        return source.split('#').next();
    }
    let is_lines = |tail: &str| {
        tail.starts_with(|c: char| c.is_ascii_digit())
            && tail
                .chars()
                .all(|c| c.is_ascii_digit() || "-–,L: ".contains(c))
    };
    let place = source
        .split_once("#L")
        .or(source.split_once(':'))
        .filter(|(_, tail)| is_lines(tail));
    Some(
        place
            .map_or(source, |(path, _)| path)
            .trim_start_matches("./"),
    )
}

fn is_url(source: &str) -> bool {
    source.starts_with("https://") || source.starts_with("http://")
}

#[async_trait]
impl Capability for SourcedReport {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn access(&self) -> Access {
        Access::read()
    }

    fn prompt(&self) -> String {
        format!(
            "{}\n\nAnswer with a report as your last message, and change no file. After each claim cite one source as \
             [source: PATH] or [source: URL], with PATH relative to the working directory. Cite only what you have \
             read with a tool, one source to a call, and at least {} in all.",
            self.question, self.min_sources
        )
    }

    async fn prepare(&self, _: &dyn Site) -> Result<(), Rejection> {
        if self.question.trim().is_empty() {
            return Err(Rejection::new(
                "the question is empty; say what to report on",
            ));
        }
        Ok(())
    }

    async fn check(&self, work: &Work, site: &dyn Site) -> Result<(), Rejection> {
        let sources = Self::sources(&work.answer);
        self.require_count(sources.len())?;
        let readings = Readings::of(&work.events, site).await;
        let mut distinct = BTreeSet::new();
        for source in sources {
            let (real, was_read) = if is_url(source) {
                (PathBuf::from(page(source)), readings.fetched(source))
            } else {
                let no_file = |error| Rejection(format!("a cited source is no file: {error}"));
                let real = site.resolve(Path::new(source)).await.map_err(no_file)?;
                let content = site.read(&real, MAX_SOURCE_BYTES).await.map_err(no_file)?;
                let was_read = readings.showed(source, &real, &String::from_utf8_lossy(&content));
                (real, was_read)
            };
            if !was_read {
                return Err(Rejection(format!(
                    "the report cites {source:?}, which was never read"
                )));
            }
            distinct.insert(real);
        }
        self.require_count(distinct.len())
    }
}
