//! Replaces a run of three or more identical lines with the first of them and a count of the rest.

use super::markers;
use super::terminal::LONGEST_LINE;

#[derive(Default)]
pub(super) struct Collapse {
    /// The last line written, with its line break; empty if it was too long to compare.
    previous: String,
    /// How many copies of `previous` have been held back.
    repeats: u64,
    unfinished: String,
    /// The start of the current line is already written.
    overlong: bool,
}

impl Collapse {
    pub(super) fn push(&mut self, mut text: &str, out: &mut impl FnMut(&str)) {
        if self.overlong || !self.unfinished.is_empty() {
            let line_end = memchr::memchr(b'\n', text.as_bytes()).map_or(text.len(), |at| at + 1);
            self.continue_line(&text[..line_end], out);
            text = &text[line_end..];
        }
        let lines_end = memchr::memrchr(b'\n', text.as_bytes()).map_or(0, |at| at + 1);
        self.whole_lines(&text[..lines_end], out);
        self.continue_line(&text[lines_end..], out);
    }

    /// A suffix of `text`, within its last `bytes`, that collapses the same whatever came before it. It starts at a
    /// line that differs from the one above.
    pub(super) fn fresh_start(text: &str, bytes: usize) -> Option<&str> {
        let end = &text[text.ceil_char_boundary(text.len().checked_sub(bytes)?)..];
        let mut lines = end.split_inclusive('\n');
        let partial = lines.next()?;
        let above = lines.next()?;
        let line = lines.next()?;
        (line != above && line.ends_with('\n')).then(|| &end[partial.len() + above.len()..])
    }

    pub(super) fn finish(mut self, out: &mut impl FnMut(&str)) {
        end_run(&self.previous, &mut self.repeats, out);
        out(&self.unfinished);
    }

    fn continue_line(&mut self, piece: &str, out: &mut impl FnMut(&str)) {
        let mut line = std::mem::take(&mut self.unfinished);
        line.push_str(piece);
        if self.overlong || line.len() > LONGEST_LINE {
            end_run(&self.previous, &mut self.repeats, out);
            self.previous.clear();
            self.overlong = !line.ends_with('\n');
            out(&line);
        } else if line.ends_with('\n') {
            self.whole_lines(&line, out);
        } else {
            self.unfinished = line;
        }
    }

    /// Lines that differ from their neighbours go out in one piece, which is what makes this fast.
    fn whole_lines(&mut self, text: &str, out: &mut impl FnMut(&str)) {
        let mut previous = self.previous.as_str();
        let mut written = 0;
        let mut start = 0;
        for newline in memchr::memchr_iter(b'\n', text.as_bytes()) {
            let line = &text[start..newline + 1];
            if line == previous && line.len() <= LONGEST_LINE {
                out(&text[written..start]);
                written = newline + 1;
                self.repeats += 1;
            } else if self.repeats > 0 {
                end_run(previous, &mut self.repeats, out);
            }
            previous = line;
            start = newline + 1;
        }
        out(&text[written..]);
        if !text.is_empty() {
            self.previous = previous.to_owned();
        }
    }
}

fn end_run(line: &str, repeats: &mut u64, out: &mut impl FnMut(&str)) {
    match std::mem::take(repeats) {
        0 => {}
        1 => out(line),
        count => out(&markers::collapsed(count)),
    }
}
