//! Picks lines out of a file by their numbers, without their secrets.

use std::io;

use crate::files::encoding::RedactedText;

/// Holds one piece of the file, and the line that is asked for.
pub(super) struct Lines<'a> {
    text: RedactedText<'a>,
    piece: String,
    /// How much of `piece` is used up, and the number of the line that goes on from there.
    used: usize,
    number: usize,
}

impl<'a> Lines<'a> {
    pub fn new(text: RedactedText<'a>) -> Self {
        Self {
            text,
            piece: String::new(),
            used: 0,
            number: 1,
        }
    }

    pub fn has_masked(&self) -> bool {
        self.text.has_masked()
    }

    /// The line without its ending, or `None` past the end. Each `number` must be above the last.
    pub fn get(
        &mut self,
        number: usize,
        is_wanted: impl Fn() -> bool,
    ) -> io::Result<Option<String>> {
        let mut line = String::new();
        while is_wanted() {
            let rest = &self.piece[self.used..];
            let end = memchr::memchr(b'\n', rest.as_bytes());
            if self.number == number {
                line += &rest[..end.unwrap_or(rest.len())];
            }
            if let Some(end) = end {
                self.used += end + 1;
                self.number += 1;
                if self.number > number {
                    line.truncate(line.len() - usize::from(line.ends_with('\r')));
                    return Ok(Some(line));
                }
                continue;
            }
            self.piece = String::new();
            self.used = 0;
            match self.text.next_piece()? {
                Some(piece) => self.piece = piece,
                None => return Ok(Some(line).filter(|line| !line.is_empty())),
            }
        }
        Err(io::ErrorKind::Other.into())
    }
}
