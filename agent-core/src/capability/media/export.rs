//! The task of converting a media file, and its check.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;

use super::{MediaFormat, Probe};
use crate::capability::{
    Access, Capability, Change, ChangeKind, Rejection, Site, Work, plain, require_relative,
};

/// Encoders pad the end, and cut only between frames.
const SLACK_SECONDS: f64 = 0.5;
/// A container's signature lies within this many bytes.
const HEAD_BYTES: usize = 64;

/// A media file converted to a new one. It is done when that file exists and probes as asked.
///
/// ```
/// use agent_core::capability::{MediaExport, MediaFormat};
///
/// let task = MediaExport::new("talk.mov", "talk.mp4", MediaFormat::Mp4).with_height(720);
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MediaExport {
    input: PathBuf,
    output: PathBuf,
    format: MediaFormat,
    height: Option<u32>,
    max_duration: Option<Duration>,
    prober: PathBuf,
}

impl MediaExport {
    /// The name in manifests.
    pub const NAME: &str = "media_export";

    /// An export of all of `input` to `output`, which must not exist. Both are relative to the workspace.
    pub fn new(input: impl AsRef<Path>, output: impl AsRef<Path>, format: MediaFormat) -> Self {
        let input = plain(input.as_ref());
        let output = plain(output.as_ref());
        Self {
            input,
            output,
            format,
            height: None,
            max_duration: None,
            prober: "/usr/bin/ffprobe".into(),
        }
    }

    /// Scales the video to an even height, up to 8,640, keeping its shape.
    #[must_use]
    pub fn with_height(self, pixels: u32) -> Self {
        Self {
            height: Some(pixels),
            ..self
        }
    }

    /// Exports only the start.
    #[must_use]
    pub fn with_max_duration(self, duration: Duration) -> Self {
        Self {
            max_duration: Some(duration),
            ..self
        }
    }

    /// Sets the ffprobe that checks the result. The default is `/usr/bin/ffprobe`.
    #[must_use]
    pub fn with_prober(self, program: impl Into<PathBuf>) -> Self {
        Self {
            prober: program.into(),
            ..self
        }
    }

    /// The file to convert.
    pub fn input(&self) -> &Path {
        &self.input
    }

    /// The file to make.
    pub fn output(&self) -> &Path {
        &self.output
    }

    /// The format to make.
    pub fn format(&self) -> MediaFormat {
        self.format
    }

    /// The height to scale to, if any.
    pub fn height(&self) -> Option<u32> {
        self.height
    }

    /// Where to stop, if before the end.
    pub fn max_duration(&self) -> Option<Duration> {
        self.max_duration
    }

    /// Refuses an input that lacks the track to export.
    pub fn admit(&self, input: &Probe) -> Result<(), Rejection> {
        let kind = self.format.main_track();
        input
            .track(kind)
            .map(drop)
            .ok_or_else(|| Rejection(format!("{:?} has no {kind} to export", self.input)))
    }

    async fn check_paths(&self, site: &dyn Site) -> Result<(), Rejection> {
        site.read(&self.input, 0).await?;
        if let Some(folder) = self
            .output
            .parent()
            .filter(|folder| folder.file_name().is_some())
            && site
                .resolve(folder)
                .await
                .is_err_and(|error| error.kind() == ErrorKind::NotFound)
        {
            return Err(Rejection(format!(
                "the folder {folder:?} does not exist; create it first"
            )));
        }
        match site.read(&self.output, 0).await {
            Ok(_) => Err(Rejection(format!(
                "{:?} exists; remove it or choose another name",
                self.output
            ))),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    async fn probe(&self, path: &Path, site: &dyn Site) -> Result<Probe, Rejection> {
        let ran = site.run(&self.prober, &Probe::args(path)).await?;
        match ran.failure() {
            Some(failure) => Err(Rejection(format!(
                "{path:?} is not media: the probe {failure}"
            ))),
            None => Probe::parse(&ran.stdout),
        }
    }

    /// The first way in which `output` is not what was asked.
    fn fault(&self, input: &Probe, output: &Probe, head: &[u8]) -> Option<String> {
        let wanted = self.format.container();
        let other = if output.is_container(wanted) {
            self.format.lookalike(head)
        } else {
            Some(output.container())
        };
        if let Some(other) = other {
            return Some(format!("is {other}, not {wanted}"));
        }
        let audio = input.track("audio").map(|_| self.format.audio_codec());
        for (kind, wanted) in [("video", self.format.video_codec()), ("audio", audio)] {
            let found = output.track(kind).map(|track| track.codec_name.as_str());
            if found != wanted {
                let [found, wanted] = [found, wanted].map(|codec| codec.unwrap_or("no"));
                return Some(format!(
                    "has {found} {kind}, and should have {wanted} {kind}"
                ));
            }
        }
        let kind = self.format.main_track();
        let source = input.track(kind)?;
        let made = output.track(kind)?;
        if let Some(height) = self.height.filter(|height| *height != made.height) {
            return Some(format!("is {} pixels high, not {height}", made.height));
        }
        let limit = self
            .max_duration
            .map_or(f64::INFINITY, |limit| limit.as_secs_f64());
        let (shortest, longest) = input
            .seconds(source)
            .map_or((0.0, limit), |all| (all.min(limit), all.min(limit)));
        let seconds = output.seconds(made).unwrap_or(0.0);
        let slack = SLACK_SECONDS + shortest * 0.01;
        let fits = seconds > 0.0 && (shortest - slack..=longest + slack).contains(&seconds);
        (!fits).then(|| format!("lasts {seconds:.2} s, not {longest:.2} s"))
    }
}

#[async_trait]
impl Capability for MediaExport {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn access(&self) -> Access {
        Access::write()
    }

    fn prompt(&self) -> String {
        let Self {
            input,
            output,
            format,
            ..
        } = self;
        let mut prompt = format!(
            "Export {input:?} to {output:?} as {}, and leave the input as it is.",
            format.container()
        );
        prompt.extend(
            format
                .video_codec()
                .map(|codec| format!(" Encode the video as {codec}.")),
        );
        prompt += &format!(" Encode any audio as {}.", format.audio_codec());
        prompt.extend(
            self.height
                .map(|height| format!(" Scale it to a height of {height} pixels.")),
        );
        prompt.extend(
            self.max_duration
                .map(|limit| format!(" Keep only the first {limit:?}.")),
        );
        prompt
    }

    async fn prepare(&self, site: &dyn Site) -> Result<(), Rejection> {
        require_relative(&self.input)?;
        require_relative(&self.output)?;
        let fault = match self.height {
            Some(_) if self.format.video_codec().is_none() => {
                "an audio format has no height".to_owned()
            }
            Some(height) if height % 2 == 1 || !(2..=8640).contains(&height) => {
                format!("the height must be even and from 2 to 8640, not {height}")
            }
            _ if self.max_duration == Some(Duration::ZERO) => {
                "the duration must be above zero".to_owned()
            }
            _ => return self.check_paths(site).await,
        };
        Err(Rejection(fault))
    }

    async fn check(&self, work: &Work, site: &dyn Site) -> Result<(), Rejection> {
        // The path is resolved, so that a link to an existing file does not pass for an export.
        let made = site
            .resolve(&self.output)
            .await
            .map(|real| Change::new(real, ChangeKind::Added));
        if !made.is_ok_and(|made| work.changes.contains(&made)) {
            return Err(Rejection(format!("{:?} was not made", self.output)));
        }
        let source = site.resolve(&self.input).await?;
        if work
            .changes
            .iter()
            .any(|change| change.path == source || self.input.starts_with(&change.path))
        {
            return Err(Rejection(format!("the input {:?} was changed", self.input)));
        }
        let input = self.probe(&self.input, site).await?;
        let output = self.probe(&self.output, site).await?;
        self.admit(&input)?;
        self.fault(&input, &output, &site.read(&self.output, HEAD_BYTES).await?)
            .map_or(Ok(()), |fault| {
                Err(Rejection(format!("{:?} {fault}", self.output)))
            })
    }
}
