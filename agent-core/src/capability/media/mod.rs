//! The export of a media file. Nothing else in this crate knows of ffprobe or of codecs.

mod export;
mod format;
mod probe;

pub use export::MediaExport;
pub use format::MediaFormat;
pub use probe::Probe;
