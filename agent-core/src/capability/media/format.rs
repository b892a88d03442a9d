//! The containers and codecs that can be exported.

/// A container with its codecs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum MediaFormat {
    /// H.264 video, with AAC audio if the input has sound.
    Mp4,
    /// VP9 video, with Opus audio if the input has sound.
    Webm,
    /// 16-bit PCM audio.
    Wav,
    /// MP3 audio.
    Mp3,
    /// FLAC audio.
    Flac,
}

impl MediaFormat {
    /// The container, as ffprobe names it.
    pub fn container(self) -> &'static str {
        self.names().0
    }

    /// The video codec, as ffprobe names it, unless the format is for audio.
    pub fn video_codec(self) -> Option<&'static str> {
        self.names().1
    }

    /// The audio codec, as ffprobe names it.
    pub fn audio_codec(self) -> &'static str {
        self.names().2
    }

    fn names(self) -> (&'static str, Option<&'static str>, &'static str) {
        match self {
            Self::Mp4 => ("mp4", Some("h264"), "aac"),
            Self::Webm => ("webm", Some("vp9"), "opus"),
            Self::Wav => ("wav", None, "pcm_s16le"),
            Self::Mp3 => ("mp3", None, "mp3"),
            Self::Flac => ("flac", None, "flac"),
        }
    }

    /// The track that an input must have.
    pub(super) fn main_track(self) -> &'static str {
        if self.video_codec().is_some() {
            "video"
        } else {
            "audio"
        }
    }

    /// The real container of a file that begins with `head`, if ffprobe reports a related one under this one's name.
    pub(super) fn lookalike(self, head: &[u8]) -> Option<&'static str> {
        let holds = |mark: &[u8]| head.windows(mark.len()).any(|bytes| bytes == mark);
        match self {
            Self::Mp4 if !holds(b"ftyp") || holds(b"ftypqt") => Some("mov"),
            Self::Webm if !holds(b"webm") => Some("matroska"),
            _ => None,
        }
    }
}
