use std::ffi::OsString;

use agent_core::capability::{Capability, MediaExport, MediaFormat, Probe, Rejection};
use agent_core::event::{Event, Phase};
use async_trait::async_trait;
use serde_json::json;

use crate::mission::{AgentProvider, Failure, Invocation, Job, Manifest};

const MAX_PROBE_BYTES: usize = 1 << 20;
/// Threads count against the manifest's `processes`, and by default their number grows with the machine.
const THREADS: [&str; 2] = ["-threads", "8"];
const QUIET: [&str; 7] = [
    "-nostdin",
    "-v",
    "error",
    "-progress",
    "pipe:1",
    "-filter_threads",
    "2",
];

/// ffmpeg, with no model, credential or network. It probes the input, converts it, and decodes all of the result.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct OfflineMedia;

impl OfflineMedia {
    /// The adapter, which has nothing to configure.
    pub fn new() -> Self {
        Self
    }

    /// The manifest with the id `offline-media`.
    pub fn manifest() -> Manifest {
        super::embedded(include_str!("../../../manifests/offline-media.json"))
    }
}

#[async_trait]
impl AgentProvider for OfflineMedia {
    fn accepts(&self, task: &dyn Capability) -> Result<(), Rejection> {
        encoders(export(task)?.format()).map(drop)
    }

    async fn perform(&self, job: &Job) -> Result<(), Failure> {
        let task = export(job.task())?;
        job.emit(Event::lifecycle(Phase::TurnStart));
        let mut probed = String::new();
        let keep = |line: &str| {
            if probed.len() + line.len() <= MAX_PROBE_BYTES {
                probed.push_str(line);
            }
        };
        step(job, "probe", "ffprobe", Probe::args(task.input()), keep).await?;
        task.admit(&Probe::parse(&probed)?)?;

        ffmpeg(job, "convert", conversion(task)?).await?;
        let decode =
            reading(task.output()).chain(["-xerror", "-f", "null", "-"].map(OsString::from));
        ffmpeg(job, "verify", decode.collect()).await?;
        job.emit(Event::message(
            job.redactor(),
            &format!("Exported {}.", task.output().display()),
        ));
        job.finish();
        Ok(())
    }

    fn sample_output(&self) -> Vec<String> {
        let probe = json!({
            "streams": [{"codec_type": "video", "codec_name": "mpeg4"}, {"codec_type": "audio", "codec_name": "mp3"}],
            "format": {"format_name": "avi", "duration": "1.000000"},
        });
        let progress = "frame=25\nout_time=00:00:01.000000\nprogress=end\n";
        vec![format!("{probe:#}"), progress.into(), progress.into()]
    }
}

fn export(task: &dyn Capability) -> Result<&MediaExport, Rejection> {
    task.downcast()
        .ok_or_else(|| Rejection::new("it has no model, and understands only a `MediaExport`"))
}

fn encoders(format: MediaFormat) -> Result<&'static str, Rejection> {
    Ok(match format {
        MediaFormat::Mp4 => "-c:v libx264 -pix_fmt yuv420p -c:a aac -movflags +faststart",
        MediaFormat::Webm => {
            // Opus refuses other layouts, such as the 5.1 of most films.
            "-c:v libvpx-vp9 -pix_fmt yuv420p -crf 32 -b:v 0 -row-mt 1 -cpu-used 4 \
             -c:a libopus -af aformat=channel_layouts=7.1|5.1|stereo|mono"
        }
        MediaFormat::Wav => "-c:a pcm_s16le",
        MediaFormat::Mp3 => "-c:a libmp3lame -q:a 2",
        MediaFormat::Flac => "-c:a flac",
        other => return Err(Rejection::new(format!("it has no encoder for {other:?}"))),
    })
}

fn reading(path: &std::path::Path) -> impl Iterator<Item = OsString> {
    let options = QUIET
        .into_iter()
        .chain(THREADS)
        .chain(["-protocol_whitelist", "file", "-i"]);
    options.map(OsString::from).chain([Probe::locator(path)])
}

fn conversion(task: &MediaExport) -> Result<Vec<OsString>, Rejection> {
    // The encoders need even sides. `V` passes over cover art.
    let height = task
        .height()
        .map_or("trunc(ih/2)*2".into(), |height| height.to_string());
    let tracks = match task.format().video_codec() {
        Some(_) => format!("-map 0:V:0 -map 0:a:0? -vf scale=-2:{height}"),
        None => "-map 0:a:0".into(),
    };
    let limit = task
        .max_duration()
        .map(|limit| format!("-t {:.6}", limit.as_secs_f64()))
        .unwrap_or_default();
    let options = format!(
        "{tracks} {} {limit} -n -f {}",
        encoders(task.format())?,
        task.format().container()
    );
    let options = options
        .split_whitespace()
        .chain(THREADS)
        .map(OsString::from);
    Ok(reading(task.input())
        .chain(options)
        .chain([Probe::locator(task.output())])
        .collect())
}

/// An interrupted ffmpeg can exit with status 0, so its progress output must say that it ended too.
async fn ffmpeg(job: &Job, name: &str, args: Vec<OsString>) -> Result<(), Failure> {
    let mut ended = false;
    step(job, name, "ffmpeg", args, |line| {
        ended |= line == "progress=end"
    })
    .await?;
    if ended {
        Ok(())
    } else {
        Err(Failure::new(format!(
            "ffmpeg stopped before the end of the step `{name}`"
        )))
    }
}

/// Runs one program, and reports it as a tool call.
async fn step(
    job: &Job,
    name: &str,
    program: &str,
    args: Vec<OsString>,
    on_line: impl FnMut(&str) + Send,
) -> Result<(), Failure> {
    let shown: Vec<_> = args.iter().map(|arg| arg.to_string_lossy()).collect();
    job.emit(Event::tool_call(
        job.redactor(),
        name,
        name,
        json!({"command": program, "args": shown}),
    ));
    let result = job
        .execute(Invocation::new(job.program(program)?).args(args), on_line)
        .await;
    let output = result
        .as_ref()
        .err()
        .map(Failure::to_string)
        .unwrap_or_default();
    job.emit(Event::tool_result(
        job.redactor(),
        name,
        result.is_ok(),
        None,
        &output,
    ));
    result
}
