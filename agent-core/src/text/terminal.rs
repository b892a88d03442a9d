//! Turns what a program wrote to a terminal into the text that a person would have seen there.

const ESCAPE: u8 = 0x1b;
const BACKSPACE: u8 = 0x08;
const BELL: u8 = 0x07;

/// A longer line is passed on unfinished, so it can no longer be overwritten or collapsed.
pub(super) const LONGEST_LINE: usize = 64 * 1024;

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
    line_too_long: bool,
    /// The cursor went back to the margin, so the next text replaces the line.
    returned: bool,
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
        let settled = if self.line_too_long { self.screen.len() } else { self.line_start };
        out(&self.screen[..settled]);
        self.screen.drain(..settled);
        self.line_start = 0;
    }

    /// The unfinished last line.
    pub(super) fn finish(&mut self) -> &str {
        if !self.split_character.is_empty() {
            self.undecodable();
        }
        &self.screen
    }

    fn decode(&mut self, bytes: &[u8]) {
        // Far quicker than `utf8_chunks` on valid text.
        if let Ok(text) = str::from_utf8(bytes) {
            return self.interpret(text);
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
            self.print(&text[at..at + offset]);
            match bytes[at + offset] {
                ESCAPE => self.state = State::Escape,
                b'\r' => self.returned = true,
                _ if self.screen.len() > self.line_start && !self.line_too_long => drop(self.screen.pop()),
                _ => {}
            }
            at = self.skip_sequence(bytes, at + offset + 1);
        }
        self.print(&text[at..]);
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

    fn print(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        if std::mem::take(&mut self.returned) && !text.starts_with('\n') {
            if self.line_too_long {
                self.print("\n");
            }
            self.screen.truncate(self.line_start);
        }
        if let Some(newline) = memchr::memrchr(b'\n', text.as_bytes()) {
            self.line_start = self.screen.len() + newline + 1;
            self.line_too_long = false;
        }
        self.screen.push_str(text);
        self.line_too_long |= self.screen.len() - self.line_start > LONGEST_LINE;
    }
}
