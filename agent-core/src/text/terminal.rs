//! Turns what a program wrote to a terminal into the text that a person would have seen there.

use super::frames::Frames;

const ESCAPE: u8 = 0x1b;
const BACKSPACE: u8 = 0x08;
const BELL: u8 = 0x07;

/// A longer line is passed on unfinished, so it can no longer be overwritten or collapsed.
pub(super) const LONGEST_LINE: usize = 64 * 1024;
/// What stands between two colours is mostly a word or a number, and no longer than this.
const SHORT_RUN: usize = 32;

/// Where in an escape sequence the input is.
#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Text,
    Escape,
    /// After `ESC (` and the like, which take one more character.
    Charset,
    /// After `ESC [`: colours and cursor movement.
    Control,
    /// After `ESC ]` and the like: window titles and link targets.
    Payload,
}

#[derive(Default)]
pub(super) struct Terminal {
    /// Whether any input was not UTF-8.
    pub(super) lossy: bool,
    split_character: Vec<u8>,
    state: State,
    /// The number being read in a control sequence.
    column: u8,
    /// Finished lines, then from `line_start` the one that may yet be overwritten.
    screen: String,
    line_start: usize,
    /// How much of `screen` is accounted for in `line_start` and `line_too_long`.
    measured: usize,
    line_too_long: bool,
    /// The cursor went back to the margin, so the next text begins another frame of the line.
    returned: bool,
    frames: Frames,
}

impl Terminal {
    /// Takes the next bytes, and gives `out` the text that can no longer change.
    pub(super) fn push(&mut self, mut bytes: &[u8], out: impl FnOnce(&str)) {
        while let ([_, ..], [next, rest @ ..]) = (&self.split_character[..], bytes) {
            let mut character = std::mem::take(&mut self.split_character);
            character.push(*next);
            self.decode(&character);
            bytes = rest;
        }
        self.decode(bytes);
        self.measure();
        if self.line_too_long {
            self.end_frame();
        }
        let settled = if self.line_too_long {
            self.screen.len()
        } else {
            self.line_start
        };
        out(&self.screen[..settled]);
        self.screen.drain(..settled);
        self.line_start = 0;
        self.measured = self.screen.len();
    }

    /// Gives up the unfinished line, which can then no longer be overwritten.
    pub(super) fn take_line(&mut self) -> String {
        self.end_frame();
        self.line_start = 0;
        self.measured = 0;
        std::mem::take(&mut self.screen)
    }

    /// The unfinished last line.
    pub(super) fn finish(&mut self) -> &str {
        if !self.split_character.is_empty() {
            self.undecodable();
        }
        self.end_frame();
        &self.screen
    }

    fn decode(&mut self, mut bytes: &[u8]) {
        // Far quicker than `utf8_chunks`, which is left with the last character, as that may be split.
        let last_character = bytes
            .iter()
            .rposition(|byte| !(0x80..0xc0).contains(byte))
            .unwrap_or(0);
        if let Ok(text) = simdutf8::basic::from_utf8(&bytes[..last_character]) {
            self.interpret(text);
            bytes = &bytes[last_character..];
        }
        let mut chunks = bytes.utf8_chunks().peekable();
        while let Some(chunk) = chunks.next() {
            self.interpret(chunk.valid());
            match str::from_utf8(chunk.invalid()) {
                Err(error) if error.error_len().is_none() && chunks.peek().is_none() => {
                    self.split_character = chunk.invalid().to_vec();
                }
                Err(_) => self.undecodable(),
                Ok(_) => {}
            }
        }
    }

    fn undecodable(&mut self) {
        self.lossy = true;
        self.interpret("\u{FFFD}");
    }

    fn interpret(&mut self, text: &str) {
        let bytes = text.as_bytes();
        let mut at = self.skip_sequence(bytes, 0);
        while let Some(offset) = memchr::memchr3(ESCAPE, b'\r', BACKSPACE, &bytes[at..]) {
            self.print(&text[at..], offset);
            at += offset;
            if let colours @ 1.. = self.skip_colours(&bytes[at..]) {
                at += colours;
                continue;
            }
            match bytes[at] {
                ESCAPE => self.state = State::Escape,
                b'\r' => self.returned = true,
                _ => self.erase_character(),
            }
            at = self.skip_sequence(bytes, at + 1);
        }
        self.print(&text[at..], text.len() - at);
    }

    /// The length of the whole colour sequences that `bytes` begins with: a short cut for the commonest kind.
    fn skip_colours(&mut self, bytes: &[u8]) -> usize {
        let mut rest = bytes;
        while let [ESCAPE, b'[', body @ ..] = rest {
            let is_parameter = |byte: &&u8| matches!(byte, b'0'..=b'9' | b':' | b';');
            let parameters = body.iter().take_while(is_parameter).count();
            match body.get(parameters) {
                Some(b'm') => {}
                // "Erase in line", which gcc and grep write after every colour.
                Some(b'K') => self.frames.is_redrawn = true,
                _ => break,
            }
            rest = &body[parameters + 1..];
        }
        bytes.len() - rest.len()
    }

    /// Where the open escape sequence ends. A line break ends any, so a stray one hides little.
    fn skip_sequence(&mut self, bytes: &[u8], mut at: usize) -> usize {
        while self.state != State::Text && at < bytes.len() {
            self.state = match (self.state, bytes[at]) {
                (_, ESCAPE) => State::Escape,
                (State::Payload, BELL) => State::Text,
                (State::Payload, byte) if byte != b'\n' => State::Payload,
                (State::Escape, b'[') => State::Control,
                (State::Escape, b']' | b'P' | b'X' | b'^' | b'_') => State::Payload,
                (State::Escape | State::Charset, b' '..=b'/') => State::Charset,
                (State::Control, b' '..=b'?') => State::Control,
                // "Go to column", which spinners use in place of a carriage return.
                (State::Control, b'G') => {
                    self.returned |= self.column <= 1;
                    self.frames.is_redrawn |= self.column <= 1;
                    State::Text
                }
                // "Erase in line".
                (State::Control, b'K') => {
                    self.frames.is_redrawn = true;
                    State::Text
                }
                (_, b'0'..=b'~') => State::Text,
                _ => {
                    self.state = State::Text;
                    break;
                }
            };
            self.column = match bytes[at] {
                digit @ b'0'..=b'9' => self.column.saturating_mul(10).saturating_add(digit - b'0'),
                _ => 0,
            };
            at += 1;
        }
        at
    }

    /// Prints the first `length` bytes of `text`.
    #[inline(always)]
    fn print(&mut self, text: &str, length: usize) {
        if self.returned || !self.frames.is_plain() {
            self.print_in_frame(&text[..length]);
        } else if length <= SHORT_RUN
            && let Some(block) = text.get(..SHORT_RUN)
        {
            // A copy of fixed size needs no call, and no branch on the length.
            let end = self.screen.len() + length;
            self.screen.push_str(block);
            self.screen.truncate(end);
        } else {
            self.screen.push_str(&text[..length]);
        }
    }

    /// Prints on a line that has a carriage return in it, or that is drawn over.
    fn print_in_frame(&mut self, mut text: &str) {
        if !text.is_empty() && std::mem::take(&mut self.returned) && !text.starts_with('\n') {
            self.begin_frame();
        }
        if !self.frames.is_plain()
            && let Some(line_end) = memchr::memchr(b'\n', text.as_bytes())
        {
            self.screen.push_str(&text[..line_end]);
            self.end_frame();
            self.frames = Frames::default();
            text = &text[line_end..];
        }
        self.screen.push_str(text);
    }

    fn begin_frame(&mut self) {
        self.end_frame();
        self.measure();
        if self.line_too_long {
            self.screen.push('\n');
        } else {
            self.frames.earlier = Some(self.screen.split_off(self.line_start));
            self.measured = self.line_start;
        }
    }

    /// Puts the earlier frame back, on a line of its own, unless it was only progress.
    fn end_frame(&mut self) {
        if self.frames.earlier.is_none() {
            return;
        }
        self.measure();
        let earlier = match self.line_too_long {
            true => self.frames.earlier.take().filter(|it| !it.is_empty()),
            false => self.frames.settle(&self.screen[self.line_start..]),
        };
        if let Some(earlier) = earlier {
            self.screen
                .insert_str(self.line_start, &format!("{earlier}\n"));
            self.line_start += earlier.len() + 1;
            self.measured = self.screen.len();
        }
    }

    fn erase_character(&mut self) {
        self.measure();
        if self.screen.len() > self.line_start && !self.line_too_long {
            self.screen.pop();
            self.measured = self.screen.len();
        }
    }

    /// Finds the current line. Most text is never erased, so printing does not keep track of it.
    fn measure(&mut self) {
        if let Some(newline) = memchr::memrchr(b'\n', &self.screen.as_bytes()[self.measured..]) {
            self.line_start = self.measured + newline + 1;
            self.line_too_long = false;
        }
        self.measured = self.screen.len();
        self.line_too_long |= self.measured - self.line_start > LONGEST_LINE;
    }
}
