use std::time::Duration;

use agent_core::capability::{Capability, MediaExport, MediaFormat, Rejection};
use serde_json::{Value, json};

use crate::{Fixed, assert_rejected, changed};

fn probe(container: &str, seconds: &str, video: Option<(&str, u32)>, audio: Option<&str>) -> Value {
    let video = video.map(
        |(codec, height)| json!({"codec_type": "video", "codec_name": codec, "height": height}),
    );
    let audio = audio.map(|codec| json!({"codec_type": "audio", "codec_name": codec}));
    let streams: Vec<_> = video.into_iter().chain(audio).collect();
    json!({"format": {"format_name": container, "duration": seconds}, "streams": streams})
}

fn mp4() -> MediaExport {
    MediaExport::new("./in.avi", "out", MediaFormat::Mp4)
}

fn exported() -> Fixed {
    Fixed::default()
        .file("in.avi", "")
        .file("out", "....ftypisom")
}

async fn check(task: MediaExport, output: Value) -> Result<(), Rejection> {
    let input = probe("avi", "10.0", Some(("mpeg4", 480)), Some("mp3"));
    let site = exported()
        .result("file:in.avi", 0, input.to_string())
        .result("file:out", 0, output.to_string());
    task.check(&changed(&["out"]), &site).await
}

#[tokio::test]
async fn the_output_must_probe_as_asked() {
    let h264 = Some(("h264", 240));
    let aac = Some("aac");
    assert_eq!(
        check(mp4().with_height(240), probe("mov,mp4", "10.02", h264, aac)).await,
        Ok(())
    );
    for (output, part) in [
        (probe("avi", "10", h264, aac), "is avi, not mp4"),
        (
            probe("mp4", "10", Some(("vp9", 240)), aac),
            "has vp9 video, and should have h264",
        ),
        (probe("mp4", "10", h264, None), "has no audio"),
        (
            probe("mp4", "10", Some(("h264", 480)), aac),
            "480 pixels high",
        ),
        (probe("mp4", "4", h264, aac), "lasts 4.00 s, not 10.00 s"),
        (probe("mp4", "NaN", h264, aac), "lasts"),
        (json!("Duration: 00:00:10"), "unreadable"),
    ] {
        assert_rejected(check(mp4().with_height(240), output).await, part);
    }
    let start = || mp4().with_max_duration(Duration::from_secs(4));
    assert_eq!(check(start(), probe("mp4", "4", h264, aac)).await, Ok(()));
    assert_rejected(
        check(start(), probe("mp4", "10", h264, aac)).await,
        "not 4.00 s",
    );
}

#[tokio::test]
async fn cover_art_is_no_video() {
    let mut output = probe("mp3", "10", Some(("png", 600)), Some("mp3"));
    let task = || MediaExport::new("in.avi", "out", MediaFormat::Mp3);
    assert_rejected(check(task(), output.clone()).await, "should have no video");
    output["streams"][0]["disposition"] = json!({"attached_pic": 1});
    assert_eq!(check(task(), output).await, Ok(()));
}

#[tokio::test]
async fn the_output_must_be_new_and_the_input_untouched() {
    let site = exported().result("file:in.avi", 1, "{}");
    assert_rejected(
        mp4().check(&changed(&["other"]), &site).await,
        "was not made",
    );
    assert_rejected(
        mp4().check(&changed(&["in.avi", "out"]), &site).await,
        "input \"in.avi\" was changed",
    );
    assert_rejected(mp4().check(&changed(&["out"]), &site).await, "is not media");
}

#[tokio::test]
async fn an_impossible_export_is_refused_at_once() {
    let site = Fixed::default().file("in.avi", "").file("taken", "");
    assert_eq!(mp4().prepare(&site).await, Ok(()));
    for (task, part) in [
        (
            MediaExport::new("in.avi", "taken", MediaFormat::Mp4),
            "\"taken\" exists",
        ),
        (
            MediaExport::new("gone.avi", "out", MediaFormat::Mp4),
            "not found",
        ),
        (
            MediaExport::new("in.avi", "../out", MediaFormat::Mp4),
            "relative to the workspace",
        ),
        (
            MediaExport::new("in.avi", "out", MediaFormat::Wav).with_height(240),
            "no height",
        ),
        (mp4().with_height(241), "must be even"),
        (mp4().with_max_duration(Duration::ZERO), "above zero"),
    ] {
        assert_rejected(task.prepare(&site).await, part);
    }
}
