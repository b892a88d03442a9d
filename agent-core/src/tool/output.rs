//! What a tool returns.

use serde::{Deserialize, Serialize};

use crate::message::{ErrorCode, Image};

const MAX_IMAGES: usize = 20;

/// What a tool has to say, and the few facts of it that the audit log keeps.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolOutput {
    /// The text that the model reads.
    pub text: String,
    /// The images that it is shown after the text: at most 20, each one that [`Image::from_bytes`] would accept.
    /// Any other becomes a note. No secret is masked in an image.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    /// Whether the tool left something out.
    pub truncated: bool,
    /// The exit code of a program that it ran.
    pub exit_code: Option<i32>,
    /// The status of an HTTP response that it read.
    pub http_status: Option<u16>,
}

impl ToolOutput {
    /// Output of text alone.
    pub fn new(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
    }

    /// Adds an image.
    #[must_use]
    pub fn with_image(mut self, image: Image) -> Self {
        self.images.push(image);
        self
    }

    /// Says whether something was left out.
    #[must_use]
    pub fn with_truncated(mut self, truncated: bool) -> Self {
        self.truncated = truncated;
        self
    }

    /// Sets the exit code.
    #[must_use]
    pub fn with_exit_code(mut self, code: impl Into<Option<i32>>) -> Self {
        self.exit_code = code.into();
        self
    }

    /// Sets the HTTP status.
    #[must_use]
    pub fn with_http_status(mut self, status: impl Into<Option<u16>>) -> Self {
        self.http_status = status.into();
        self
    }

    /// Puts a note in place of each image that a server could refuse. Where images have no text it names them, as an
    /// event holds text alone.
    pub(crate) fn screen_images(&mut self) {
        let excess = self.images.len().saturating_sub(MAX_IMAGES);
        let is_bare = self.text.is_empty();
        let mut notes = Vec::new();
        for (number, image) in (1..=MAX_IMAGES).zip(std::mem::take(&mut self.images)) {
            match image.check() {
                Ok(()) => {
                    notes.extend(is_bare.then(|| format!("[{image}]")));
                    self.images.push(image);
                }
                Err(why) => {
                    notes.push(format!("[image {number} left out: {why}]"));
                    self.truncated = true;
                }
            }
        }
        if excess > 0 {
            notes.push(format!(
                "[{excess} more left out: a result may hold {MAX_IMAGES} images; ask for fewer]"
            ));
            self.truncated = true;
        }
        for note in notes {
            if !self.text.is_empty() {
                self.text.push('\n');
            }
            self.text += &note;
        }
    }
}

impl<T: Into<String>> From<T> for ToolOutput {
    fn from(text: T) -> Self {
        Self::new(text)
    }
}

/// A failed call. It goes back to the model, and the run goes on.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{code}: {}", output.text)]
#[non_exhaustive]
pub struct ToolError {
    /// The kind of failure.
    pub code: ErrorCode,
    /// The cause and the way forward.
    pub output: ToolOutput,
}

impl ToolError {
    /// A failure from a code and either plain text or a whole [`ToolOutput`].
    pub fn new(code: impl Into<ErrorCode>, output: impl Into<ToolOutput>) -> Self {
        Self {
            code: code.into(),
            output: output.into(),
        }
    }

    /// A failure with the code `invalid_arguments`.
    pub fn invalid_arguments(text: impl Into<String>) -> Self {
        Self::new(ErrorCode::INVALID_ARGUMENTS, ToolOutput::new(text))
    }
}
