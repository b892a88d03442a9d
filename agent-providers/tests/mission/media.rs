//! Real ffmpeg, in the sandbox.

use std::os::unix::fs::symlink;
use std::process::Command;
use std::time::Duration;

use agent_core::capability::{MediaExport, MediaFormat};
use agent_providers::mission::shipped::OfflineMedia;
use agent_providers::mission::{MissionStatus, ProviderRegistry};
use serde_json::json;

use crate::support::{Doing, Place, assert_done, assert_ended, registry};

const VIDEO: [&str; 4] = [
    "-f",
    "lavfi",
    "-i",
    "testsrc=duration=2:size=161x121:rate=10",
];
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
    ProviderRegistry::new()
        .with_provider(OfflineMedia::manifest(), OfflineMedia::new())
        .unwrap()
}

#[tokio::test]
#[ignore = "needs the sandbox and ffmpeg"]
async fn a_clip_is_exported_in_every_format() {
    let place = Place::new();
    let input = "-concat:é $(clip).mkv";
    generate(&place, input, &[VIDEO, SOUND]);
    for (task, magic) in [
        (
            MediaExport::new(input, "-y", MediaFormat::Mp4),
            &b"ftyp"[..],
        ),
        (
            MediaExport::new(input, "a.webm", MediaFormat::Webm).with_height(60),
            b"webm",
        ),
        (
            MediaExport::new(input, "a.wav", MediaFormat::Wav)
                .with_max_duration(Duration::from_millis(700)),
            b"WAVE",
        ),
        (MediaExport::new(input, "a.mp3", MediaFormat::Mp3), b"ID3"),
        (
            MediaExport::new(input, "a.flac", MediaFormat::Flac),
            b"fLaC",
        ),
    ] {
        let finished = place.run(offline(), task.clone()).await;
        assert_done(&finished);
        let [artifact] = &finished.receipt.artifacts[..] else {
            panic!("{finished:?}")
        };
        assert!(*task.output() == *artifact.path && artifact.sha256.is_some());
        let made = std::fs::read(place.path(&artifact.path)).unwrap();
        assert!(
            made[..64].windows(magic.len()).any(|bytes| bytes == magic),
            "{task:?}"
        );
        assert!(
            finished.receipt.sandboxes.iter().all(|sandbox| sandbox
                .spec
                .network()
                .hosts()
                .is_empty())
        );
    }
}

#[tokio::test]
#[ignore = "needs the sandbox and ffmpeg"]
async fn a_bad_input_is_explained_and_nothing_is_overwritten() {
    let place = Place::new();
    generate(&place, "silent.mkv", &[VIDEO]);
    place.write("text.mkv", "not a film");
    let export =
        |input, output, format| place.run(offline(), MediaExport::new(input, output, format));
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
    assert_ended(
        &export("text.mkv", "a.mp4", MediaFormat::Mp4).await,
        MissionStatus::Failed,
        "Invalid data",
    );
    assert_ended(
        &export("gone.mkv", "a.mp4", MediaFormat::Mp4).await,
        MissionStatus::Refused,
        "gone.mkv",
    );
    assert_ended(
        &export("silent.mkv", "text.mkv", MediaFormat::Mp4).await,
        MissionStatus::Refused,
        "exists",
    );
    assert_eq!(place.read("text.mkv"), "not a film");
}

#[tokio::test]
#[ignore = "needs the sandbox and ffmpeg"]
async fn a_renamed_copy_is_no_export() {
    let place = Place::new();
    generate(&place, "clip.mkv", &[VIDEO]);
    let from = place.path("clip.mkv");
    let to = place.path("clip.mp4");
    let copier = Doing(move |_: &_| assert!(std::fs::copy(&from, &to).is_ok()));
    let registry = registry(json!({"capabilities": ["media_export"]}), copier);
    let finished = place
        .run(
            registry,
            MediaExport::new("clip.mkv", "clip.mp4", MediaFormat::Mp4),
        )
        .await;
    assert_ended(
        &finished,
        MissionStatus::Rejected,
        "is matroska,webm, not mp4",
    );
}

#[tokio::test]
#[ignore = "needs the sandbox and ffmpeg"]
async fn the_right_codecs_in_a_kindred_container_are_no_export() {
    for (codec, container, format) in [
        ("libx264", "mov", MediaFormat::Mp4),
        ("libvpx-vp9", "matroska", MediaFormat::Webm),
    ] {
        let place = Place::new();
        let from = place.path("clip");
        let to = place.path("out");
        let mut ffmpeg = Command::new("/usr/bin/ffmpeg");
        ffmpeg
            .args(["-v", "error"])
            .args(VIDEO)
            .args(["-c:v", codec, "-f", container])
            .arg(&from);
        assert!(ffmpeg.status().unwrap().success());
        let copier = Doing(move |_: &_| assert!(std::fs::copy(&from, &to).is_ok()));
        let registry = registry(json!({"capabilities": ["media_export"]}), copier);
        let finished = place
            .run(registry, MediaExport::new("clip", "out", format))
            .await;
        assert_ended(
            &finished,
            MissionStatus::Rejected,
            &format!("is {container}, not"),
        );
    }
}

#[tokio::test]
#[ignore = "needs the sandbox and ffmpeg"]
async fn an_export_may_pass_through_a_link_and_may_not_be_one() {
    let place = Place::new();
    generate(&place, "clip.mkv", &[SOUND]);
    place.write("real/notes", "");
    symlink("real", place.path("out")).unwrap();
    assert_done(
        &place
            .run(
                offline(),
                MediaExport::new("clip.mkv", "out/a.wav", MediaFormat::Wav),
            )
            .await,
    );

    let link = place.path("b.wav");
    let linker = Doing(move |_: &_| symlink("real/a.wav", &link).unwrap());
    let registry = registry(json!({"capabilities": ["media_export"]}), linker);
    let finished = place
        .run(
            registry,
            MediaExport::new("clip.mkv", "b.wav", MediaFormat::Wav),
        )
        .await;
    assert_ended(&finished, MissionStatus::Rejected, "was not made");
}

#[tokio::test]
#[ignore = "needs the sandbox and ffmpeg"]
async fn surround_sound_is_exported_to_webm() {
    let place = Place::new();
    let mut ffmpeg = Command::new("/usr/bin/ffmpeg");
    ffmpeg.args(["-v", "error"]).args(VIDEO).args([
        "-f",
        "lavfi",
        "-i",
        "anullsrc=cl=5.1(side):d=2",
    ]);
    assert!(
        ffmpeg
            .args(["-c:v", "ffv1", "-c:a", "ac3"])
            .arg(place.path("film.mkv"))
            .status()
            .unwrap()
            .success()
    );
    assert_done(
        &place
            .run(
                offline(),
                MediaExport::new("film.mkv", "film.webm", MediaFormat::Webm),
            )
            .await,
    );
}
