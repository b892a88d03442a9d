//! Makes text fit to show to a model, a log or a user: bounded, free of terminal noise, and without secrets.
//!
//! Redact before you truncate. A cut through a secret leaves a piece that no longer matches.
//!
//! ```
//! use agent_core::text::{Keep, Limit, Redactor, truncate};
//!
//! let redactor = Redactor::new();
//! redactor.register("correct-horse-battery");
//! let clean = redactor.redact("password: correct-horse-battery\nuser: ada\nport: 5432\n");
//! let short = truncate(&clean, Limit::Lines(1), Keep::Head);
//! assert_eq!(short.text, "password: [REDACTED]\n[truncated: 1 of 3 lines]");
//! ```

mod capture;
mod collapse;
mod forms;
mod frames;
mod markers;
mod printable;
mod progress;
mod redact;
mod redact_stream;
mod secret;
mod secret_names;
mod shapes;
mod spill;
mod terminal;
mod truncate;
mod unquote;

pub use capture::{Capture, Captured};
pub use printable::printable;
pub use progress::Progress;
pub(crate) use redact::WeakRedactor;
pub use redact::{MASK, Redactor};
pub use redact_stream::RedactStream;
pub use secret::Secret;
pub use secret_names::Secrecy;
pub(crate) use secret_names::{SECRET_ENDINGS, SECRET_WORDS};
pub use spill::Spills;
pub use truncate::{Keep, Limit, Truncated, truncate, truncate_with};
pub use unquote::without_values;
