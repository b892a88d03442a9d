//! Finds an edit's text and splices the new text into the original bytes. No I/O.

use std::ops::Range;

use memchr::{memchr, memchr_iter, memmem};

use super::view::{Blanks, Tolerance, View, trim_blanks};

const MOST_LINES_LISTED: usize = 20;

pub(super) struct Replaced {
    pub body: Vec<u8>,
    pub count: usize,
    /// Where the match was, if it was not exact.
    pub fuzzy_line: Option<usize>,
}

pub(super) enum Miss {
    Absent,
    Several {
        count: usize,
        lines: Vec<usize>,
        fuzzy: bool,
    },
    TooLarge,
    /// The match may begin with the second byte of a character in a legacy encoding.
    InsideCharacter,
}

/// The places to replace, in order, and what goes there.
struct Found<'a> {
    spans: Vec<Range<usize>>,
    new: &'a [u8],
    /// The edit spelled out its line endings, so the new text goes in untouched.
    verbatim: bool,
    /// The edit only adds lines after the matched ones, which the spans leave out.
    appends: bool,
}

pub(super) fn replace(
    body: &[u8],
    old: &str,
    new: &str,
    all: bool,
    max_bytes: usize,
) -> Result<Replaced, Miss> {
    let old = old.as_bytes();
    let new = new.as_bytes();
    let exact = verbatim(body, old, new, all).or_else(|| exact(body, old, new, all));
    let fuzzy = exact.is_none();
    let found = exact
        .or_else(|| loosely(body, old, new))
        .ok_or(Miss::Absent)?;
    let line_of = |span: &Range<usize>| memchr_iter(b'\n', &body[..span.start]).count() + 1;
    let count = found.spans.len();
    if count > 1 && (fuzzy || !all) {
        return Err(Miss::Several {
            count,
            lines: found
                .spans
                .iter()
                .take(MOST_LINES_LISTED)
                .map(line_of)
                .collect(),
            fuzzy,
        });
    }
    if found
        .spans
        .iter()
        .any(|span| may_be_second_byte(body, span.start))
        && str::from_utf8(body).is_err()
    {
        return Err(Miss::InsideCharacter);
    }
    Ok(Replaced {
        body: splice(body, &found, max_bytes)?,
        count,
        fuzzy_line: fuzzy.then(|| line_of(&found.spans[0])),
    })
}

/// Shift JIS, GBK and Big5 end characters with ASCII bytes from `0` up.
fn may_be_second_byte(body: &[u8], at: usize) -> bool {
    body[..at].last().is_some_and(|byte| !byte.is_ascii())
        && body.get(at).is_some_and(|&byte| byte >= b'0')
}

fn verbatim<'a>(body: &[u8], old: &[u8], new: &'a [u8], all: bool) -> Option<Found<'a>> {
    memchr(b'\r', old)?;
    Some(Found {
        spans: occurrences(body, old, all)?,
        new,
        verbatim: true,
        appends: false,
    })
}

fn exact<'a>(body: &[u8], old: &[u8], new: &'a [u8], all: bool) -> Option<Found<'a>> {
    let view = View::new(body, Tolerance::LineEndings);
    let old = View::new(old, Tolerance::LineEndings).text;
    let spans = occurrences(&view.text, &old, all)?;
    let (head, tail) = if all || spans.len() == 1 {
        shared_lines(&old, new)
    } else {
        (0, 0)
    };
    let spans = spans
        .into_iter()
        .map(|span| view.original(span.start + head..span.end - tail))
        .collect();
    Some(Found {
        spans,
        new: &new[head..new.len() - tail],
        verbatim: false,
        appends: head == old.len(),
    })
}

/// The bytes of whole lines that only give context at each end. Left alone, they keep their own endings.
fn shared_lines(old: &[u8], new: &[u8]) -> (usize, usize) {
    let same = old.iter().zip(new).take_while(|(a, b)| a == b).count();
    let head = memchr::memrchr(b'\n', &old[..same]).map_or(0, |at| at + 1);
    let same = old[head..]
        .iter()
        .rev()
        .zip(new[head..].iter().rev())
        .take_while(|(a, b)| a == b)
        .count();
    let tail = memchr(b'\n', &old[old.len() - same..]).map_or(0, |at| same - at);
    // An LF that ends a CRLF of the new text is part of the change.
    (
        head,
        tail - usize::from(tail > 0 && new[..new.len() - tail].ends_with(b"\r")),
    )
}

fn loosely<'a>(body: &[u8], old: &[u8], new: &'a [u8]) -> Option<Found<'a>> {
    let typed = View::new(old, Tolerance::LineEndings).text;
    let view = View::new(body, Tolerance::Fuzzy);
    let old = View::new(old, Tolerance::Fuzzy).text;
    if old.trim_ascii().is_empty() {
        return None;
    }
    let mut spans = occurrences(&view.text, &old, false).unwrap_or_default();
    // Blanks that end the old text may also be the end of a line, where the view has none.
    let trimmed = trim_blanks(&old);
    if trimmed.len() < old.len() {
        let at_line_ends =
            occurrences(&view.text, &[trimmed, b"\n"].concat(), false).unwrap_or_default();
        spans.extend(
            at_line_ends
                .into_iter()
                .map(|span| span.start..span.end - 1),
        );
        spans.sort_by_key(|span| span.start);
    }
    if let [span] = &spans[..] {
        return Some(without_context(&view, span, &typed, new));
    }
    let spans: Vec<_> = spans.into_iter().map(|span| view.original(span)).collect();
    (!spans.is_empty()).then_some(Found {
        spans,
        new,
        verbatim: false,
        appends: false,
    })
}

/// Narrows a fuzzy match to the lines that change, so that the others keep their own quotes and blanks.
fn without_context<'a>(view: &View, span: &Range<usize>, old: &[u8], new: &'a [u8]) -> Found<'a> {
    let (head, tail) = shared_lines(old, new);
    let tail = if old[old.len() - tail..].starts_with(b"\n") {
        tail
    } else {
        0
    };
    let after = |bytes: usize| span.start + View::new(&old[..bytes], Tolerance::Fuzzy).text.len();
    let mut span = view.original(span.clone());
    if head > 0 {
        span.start = view.offset(after(head), Blanks::Ahead);
    }
    if tail > 0 {
        span.end = view.offset(after(old.len() - tail + 1) - 1, Blanks::Behind);
    }
    Found {
        spans: vec![span],
        new: &new[head..new.len() - tail],
        verbatim: false,
        appends: head == old.len(),
    }
}

/// Unless `all` are wanted, a match that overlaps the only other one counts: `aa` is twice in `aaa`.
fn occurrences(text: &[u8], needle: &[u8], all: bool) -> Option<Vec<Range<usize>>> {
    let mut starts: Vec<_> = memmem::find_iter(text, needle).collect();
    let next = starts.first()? + 1;
    if !all && starts.len() == 1 {
        starts.extend(memmem::find(&text[next..], needle).map(|at| next + at));
    }
    Some(
        starts
            .into_iter()
            .map(|start| start..start + needle.len())
            .collect(),
    )
}

fn splice(body: &[u8], found: &Found, max_bytes: usize) -> Result<Vec<u8>, Miss> {
    let [with_crlf, with_two_crs] = [&b"\r\n"[..], b"\r\r\n"].map(|ending| match found.verbatim {
        true => found.new.to_vec(),
        false => with_ending(found.new, ending),
    });
    let mut breaks = memchr_iter(b'\n', body).peekable();
    let mut out = Vec::with_capacity(body.len());
    let mut copied = 0;
    let mut passed_break = None;
    for span in &found.spans {
        while let Some(at) = breaks.next_if(|&at| at + usize::from(found.appends) < span.start) {
            passed_break = Some(at);
        }
        // New lines end as the line of the match does or, if that has no ending, as the one before it.
        let line_end = breaks.peek().copied().or(passed_break).unwrap_or(0);
        out.extend(&body[copied..span.start]);
        out.extend(match body[..line_end] {
            [.., b'\r', b'\r'] => &with_two_crs,
            [.., b'\r'] => &with_crlf,
            _ => found.new,
        });
        copied = span.end;
        if out.len() > max_bytes {
            return Err(Miss::TooLarge);
        }
    }
    out.extend(&body[copied..]);
    if out.len() > max_bytes {
        Err(Miss::TooLarge)
    } else {
        Ok(out)
    }
}

fn with_ending(text: &[u8], ending: &[u8]) -> Vec<u8> {
    let text = View::new(text, Tolerance::LineEndings).text;
    text.split(|&byte| byte == b'\n')
        .collect::<Vec<_>>()
        .join(ending)
}
