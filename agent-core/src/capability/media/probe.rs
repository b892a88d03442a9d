//! How to call ffprobe, and how to read its output.

use std::ffi::OsString;
use std::path::Path;

use serde::Deserialize;

use crate::capability::Rejection;

/// What ffprobe says of a media file, read from its JSON.
#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct Probe {
    format: Container,
    #[serde(default)]
    streams: Vec<Track>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
struct Container {
    format_name: String,
    duration: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(super) struct Track {
    codec_type: String,
    pub codec_name: String,
    pub height: u32,
    duration: Option<String>,
    disposition: Disposition,
    tags: Tags,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
struct Tags {
    /// Where Matroska keeps a track's length, as hours, minutes and seconds.
    duration: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Disposition {
    attached_pic: u8,
}

impl Probe {
    /// The arguments that make ffprobe describe the file at `path`.
    pub fn args(path: &Path) -> Vec<OsString> {
        let entries = "format=format_name,duration:stream=codec_type,codec_name,height,duration\
                       :stream_disposition=attached_pic:stream_tags=DURATION";
        let options = [
            "-v",
            "error",
            "-protocol_whitelist",
            "file",
            "-of",
            "json",
            "-show_entries",
            entries,
        ];
        options
            .into_iter()
            .map(OsString::from)
            .chain([Self::locator(path)])
            .collect()
    }

    /// `path` as ffprobe and ffmpeg must be given it, so that no name is taken for an option or a protocol.
    pub fn locator(path: &Path) -> OsString {
        OsString::from_iter(["file:".as_ref(), path.as_os_str()])
    }

    /// Reads what ffprobe printed when given [`args`](Self::args).
    pub fn parse(json: &str) -> Result<Self, Rejection> {
        serde_json::from_str(json)
            .map_err(|error| Rejection(format!("the probe's output is unreadable: {error}")))
    }

    pub(super) fn is_container(&self, name: &str) -> bool {
        self.format
            .format_name
            .split(',')
            .any(|known| known == name)
    }

    pub(super) fn container(&self) -> &str {
        &self.format.format_name
    }

    /// The first track of a kind. Cover art is no video.
    pub(super) fn track(&self, kind: &str) -> Option<&Track> {
        self.streams
            .iter()
            .find(|track| track.codec_type == kind && track.disposition.attached_pic == 0)
    }

    /// How long `track` plays. Some containers state only their own length, and a live recording not even that.
    pub(super) fn seconds(&self, track: &Track) -> Option<f64> {
        let text = [&track.duration, &track.tags.duration, &self.format.duration]
            .into_iter()
            .flatten()
            .next()?;
        text.split(':').try_fold(0.0, |seconds, part| {
            Some(seconds * 60.0 + part.parse::<f64>().ok()?)
        })
    }
}
