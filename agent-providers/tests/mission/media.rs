//! Real ffmpeg, in the sandbox.

use std::process::Command;
use std::time::Duration;

use agent_core::capability::{MediaExport, MediaFormat};
use agent_providers::mission::shipped::OfflineMedia;
use agent_providers::mission::{MissionStatus, ProviderRegistry};
use serde_json::json;

use crate::support::{Doing, Place, assert_done, assert_ended, registry};

const VIDEO: [&str; 4] = ["-f", "lavfi", "-i", "testsrc=duration=2:size=161x121:rate=10"];
/// Longer than the video, so that each track must be measured by itself.
const SOUND: [&str; 4] = ["-f", "lavfi", "-i", "sine=duration=4"];

fn generate(place: &Place, name: &str, sources: &[[&str; 4]]) {
    let mut ffmpeg = Command::new("/usr/bin/ffmpeg");
    ffmpeg.args(["-v", "error"]).args(sources.concat()).args([
        "-c:v",
        "ffv1",
        "-c:a",
        "pcm_s16le",
        "-f",
        "matroska",
    ]);
    assert!(ffmpeg.arg(place.path(name)).status().unwrap().success());
}

fn offline() -> ProviderRegistry {
    ProviderRegistry::new().with_provider(OfflineMedia::manifest(), OfflineMedia::new()).unwrap()
}

#[tokio::test]
#[ignore = "needs the sandbox and ffmpeg"]
async fn a_clip_is_exported_in_every_format() {
    let (place, input) = (Place::new(), "-concat:é $(clip).mkv");
    generate(&place, input, &[VIDEO, SOUND]);
    for (task, magic) in [
        (MediaExport::new(input, "-y", MediaFormat::Mp4), &b"ftyp"[..]),
        (MediaExport::new(input, "a.webm", MediaFormat::Webm).with_height(60), b"webm"),
        (
            MediaExport::new(input, "a.wav", MediaFormat::Wav).with_max_duration(Duration::from_millis(700)),
            b"WAVE",
        ),
        (MediaExport::new(input, "a.mp3", MediaFormat::Mp3), b"ID3"),
        (MediaExport::new(input, "a.flac", MediaFormat::Flac), b"fLaC"),
    ] {
        let finished = place.run(offline(), task.clone()).await;
        assert_done(&finished);
        let [artifact] = &finished.receipt.artifacts[..] else { panic!("{finished:?}") };
        assert!(*task.output() == *artifact.path && artifact.sha256.is_some());
        let made = std::fs::read(place.path(&artifact.path)).unwrap();
        assert!(made[..64].windows(magic.len()).any(|bytes| bytes == magic), "{task:?}");
        assert!(finished.receipt.sandboxes.iter().all(|sandbox| sandbox.spec.network().hosts().is_empty()));
    }
}

#[tokio::test]
#[ignore = "needs the sandbox and ffmpeg"]
async fn a_bad_input_is_explained_and_nothing_is_overwritten() {
    let place = Place::new();
    generate(&place, "silent.mkv", &[VIDEO]);
    place.write("text.mkv", "not a film");
    let export = |input, output, format| place.run(offline(), MediaExport::new(input, output, format));
    assert_done(&export("silent.mkv", "silent.mp4", MediaFormat::Mp4).await);
    assert_ended(
        &export("silent.mkv", "new/a.mp4", MediaFormat::Mp4).await,
        MissionStatus::Refused,
        "create it",
    );
    assert_ended(
        &export("silent.mkv", "a.wav", MediaFormat::Wav).await,
        MissionStatus::Failed,
        "has no audio",
    );
    assert_ended(&export("text.mkv", "a.mp4", MediaFormat::Mp4).await, MissionStatus::Failed, "Invalid data");
    assert_ended(&export("gone.mkv", "a.mp4", MediaFormat::Mp4).await, MissionStatus::Refused, "gone.mkv");
    assert_ended(&export("silent.mkv", "text.mkv", MediaFormat::Mp4).await, MissionStatus::Refused, "exists");
    assert_eq!(place.read("text.mkv"), "not a film");
}

#[tokio::test]
#[ignore = "needs the sandbox and ffmpeg"]
async fn a_renamed_copy_is_no_export() {
    let place = Place::new();
    generate(&place, "clip.mkv", &[VIDEO]);
    let (from, to) = (place.path("clip.mkv"), place.path("clip.mp4"));
    let copier = Doing(move |_: &_| assert!(std::fs::copy(&from, &to).is_ok()));
    let registry = registry(json!({"capabilities": ["media_export"]}), copier);
    let finished = place.run(registry, MediaExport::new("clip.mkv", "clip.mp4", MediaFormat::Mp4)).await;
    assert_ended(&finished, MissionStatus::Rejected, "is matroska,webm, not mp4");
}
