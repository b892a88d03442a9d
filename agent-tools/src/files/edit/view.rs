//! A simplified copy of a text to match on, with the way back to the original's bytes.

use std::ops::Range;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tolerance {
    /// CRLF reads as LF, and so does the CR CR LF of a file that was converted twice.
    LineEndings,
    /// Also: typographic quotes, dashes and spaces read as ASCII, and blanks before a line break vanish.
    Fuzzy,
}

/// Where the view dropped blanks, one offset in it matches either side of them. This says where the blanks should lie.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Blanks {
    Behind,
    Ahead,
}

pub(super) struct View {
    pub text: Vec<u8>,
    anchors: Vec<Anchor>,
}

/// Where the two texts fall in step again after a difference.
struct Anchor {
    view: usize,
    original: usize,
    after_dropped_blanks: bool,
}

impl View {
    pub fn new(original: &[u8], tolerance: Tolerance) -> Self {
        let mut view = Self {
            text: Vec::with_capacity(original.len()),
            anchors: Vec::new(),
        };
        let mut end = 0;
        for line in original.split_inclusive(|&byte| byte == b'\n') {
            let content = line
                .strip_suffix(b"\r\r\n")
                .or(line.strip_suffix(b"\r\n"))
                .or(line.strip_suffix(b"\n"))
                .unwrap_or(line);
            let start = end;
            let ending = line.len() - content.len();
            end += line.len();
            match tolerance {
                Tolerance::LineEndings => view.text.extend(content),
                Tolerance::Fuzzy => {
                    let kept = if ending > 0 {
                        trim_blanks(content)
                    } else {
                        content
                    };
                    view.push_plain(kept, start);
                    if kept.len() < content.len() {
                        view.anchor(end - ending, true);
                    }
                }
            }
            view.text.extend((ending > 0).then_some(b'\n'));
            if ending > 1 {
                view.anchor(end, false);
            }
        }
        view
    }

    fn push_plain(&mut self, bytes: &[u8], mut at: usize) {
        for chunk in bytes.utf8_chunks() {
            for c in chunk.valid().chars() {
                at += c.len_utf8();
                let plain = plain(c);
                self.text.extend(plain.encode_utf8(&mut [0; 4]).bytes());
                if plain != c {
                    self.anchor(at, false);
                }
            }
            self.text.extend(chunk.invalid());
            at += chunk.invalid().len();
        }
    }

    fn anchor(&mut self, original: usize, after_dropped_blanks: bool) {
        self.anchors.push(Anchor {
            view: self.text.len(),
            original,
            after_dropped_blanks,
        });
    }

    /// The original's bytes for a span of the view. Dropped blanks at either edge stay outside it.
    pub fn original(&self, span: Range<usize>) -> Range<usize> {
        self.offset(span.start, Blanks::Behind)..self.offset(span.end, Blanks::Ahead)
    }

    /// The original's offset for one of the view.
    pub fn offset(&self, at: usize, blanks: Blanks) -> usize {
        let passed = |it: &Anchor| {
            it.view < at || it.view == at && (blanks == Blanks::Behind || !it.after_dropped_blanks)
        };
        let anchor = self.anchors[..self.anchors.partition_point(passed)].last();
        anchor.map_or(at, |anchor| anchor.original + at - anchor.view)
    }
}

pub(super) fn trim_blanks(line: &[u8]) -> &[u8] {
    &line[..line
        .iter()
        .rposition(|byte| !b" \t".contains(byte))
        .map_or(0, |last| last + 1)]
}

fn plain(c: char) -> char {
    match c {
        '\u{2018}'..='\u{201B}' => '\'',
        '\u{201C}'..='\u{201F}' => '"',
        '\u{2010}'..='\u{2015}' | '\u{2212}' => '-',
        '\u{A0}' | '\u{2000}'..='\u{200A}' | '\u{202F}' | '\u{205F}' | '\u{3000}' => ' ',
        other => other,
    }
}
