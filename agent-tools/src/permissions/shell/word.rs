//! What is known of a word before the shell expands it.

use std::fmt;

use crate::command::quoted;

#[derive(Debug, Clone, PartialEq)]
pub(in crate::permissions) enum Word {
    Known(String),
    /// One word that starts with this text.
    One(String),
    /// Any number of words that each start with this text.
    Many(String),
}

impl Word {
    /// Any words at all.
    pub const ANY: Self = Self::Many(String::new());

    pub fn known(&self) -> Option<&str> {
        match self {
            Self::Known(text) => Some(text),
            Self::One(_) | Self::Many(_) => None,
        }
    }

    /// As much as is known of its start.
    pub fn start(&self) -> &str {
        let (Self::Known(text) | Self::One(text) | Self::Many(text)) = self;
        text
    }

    pub fn is_many(&self) -> bool {
        matches!(self, Self::Many(_))
    }

    pub fn could_be(&self, text: &str) -> bool {
        match self {
            Self::Known(own) => own == text,
            Self::One(start) | Self::Many(start) => text.starts_with(start),
        }
    }

    pub fn could_start_with(&self, text: &str) -> bool {
        self.start().starts_with(text) || self.known().is_none() && self.could_be(text)
    }
}

impl fmt::Display for Word {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Known(text) => f.write_str(&quoted([text.as_str()])),
            Self::One(start) | Self::Many(start) => write!(f, "{start}…"),
        }
    }
}

/// A word as it is being read.
#[derive(Default)]
pub(super) struct WordBuilder {
    start: String,
    is_open: bool,
    is_many: bool,
}

impl WordBuilder {
    pub fn push(&mut self, text: &str) {
        if !self.is_open {
            self.start += text;
        }
    }

    /// Adds text that is not known.
    pub fn open(&mut self) {
        self.is_open = true;
    }

    /// How much of its start is known.
    pub fn len(&self) -> usize {
        self.start.len()
    }

    /// Adds a wildcard.
    pub fn multiply(&mut self) {
        self.multiply_from(self.len());
    }

    /// Takes all but the first `length` bytes for a list of alternatives.
    pub fn multiply_from(&mut self, length: usize) {
        self.start.truncate(length);
        self.is_open = true;
        self.is_many = true;
    }

    /// Adds the value of an expansion. Outside quotes that is split, and the later words may start with anything.
    pub fn expand(&mut self, is_quoted: bool) {
        self.open();
        if !is_quoted {
            self.start.clear();
            self.is_many = true;
        }
    }

    pub fn finish(self) -> Word {
        match self {
            Self { is_many: true, .. } => Word::Many(self.start),
            Self { is_open: true, .. } => Word::One(self.start),
            _ => Word::Known(self.start),
        }
    }
}
