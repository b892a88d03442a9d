//! `read_file` on pictures.

use agent_jail::fs::Jail;
use agent_tools::files::FileTools;
use agent_tools::protocol;
use tempfile::TempDir;

use crate::*;

pub fn project(name: &str, bytes: &[u8]) -> (TempDir, Toolbox) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), bytes).unwrap();
    let files = FileTools::new(Jail::open(folder.path()).unwrap());
    (folder, Toolbox::new().with_tools(files.all()).unwrap())
}

async fn read(name: &str, bytes: &[u8]) -> ToolResult {
    let (_folder, toolbox) = project(name, bytes);
    let call = ToolCall::new("read_file", json!({"path": name, "start_line": 1}));
    toolbox.call(&call).await
}

#[tokio::test]
async fn a_picture_is_shown_whatever_its_name() {
    let largest = png(37, 21, Image::MAX_BYTES - PNG.len());
    for (media_type, bytes) in SAMPLES.into_iter().chain([("image/png", &largest[..])]) {
        for name in ["a.png", "b.JPG", "c.txt", "d"] {
            let result = read(name, bytes).await;
            assert_eq!(result.images(), [Image::new(media_type, bytes)]);
            assert_eq!(
                result.text(),
                format!("[{media_type}, 37x21, {} bytes]", bytes.len())
            );
        }
    }
}

#[tokio::test]
async fn what_cannot_be_shown_says_why_and_text_stays_text() {
    let svg = "<svg xmlns='http://www.w3.org/2000/svg'/>";
    for (name, bytes, words) in [
        ("cut.png", &PNG[..PNG.len() - 20], "cut short or damaged"),
        (
            "heavy.png",
            &png(9, 9, Image::MAX_BYTES),
            "3750000 bytes; scale it down",
        ),
        (
            "long.png",
            &png(1280, 12_000, 0),
            "8000 pixels a side; scale it down or crop it",
        ),
        (
            "old.BMP",
            b"BM\x3A\0\0\0",
            "not PNG, JPEG, GIF or WebP; convert it",
        ),
        ("empty.png", b"", "[the file is empty]"),
        ("logo.svg", svg.as_bytes(), svg),
        ("error.png", b"<html>Not found", "1\t<html>Not found"),
        ("notes.gif", b"GIF89a is a format", "1\tGIF89a is a format"),
    ] {
        let result = read(name, bytes).await;
        assert_eq!((result.images(), result.error()), (&[][..], None), "{name}");
        assert_says(result.text(), words);
    }
}

#[tokio::test]
async fn a_denied_picture_is_not_shown() {
    let result = read(".env.png", PNG).await;
    assert_eq!(result.error().unwrap().as_str(), "sensitive_path");
    assert_eq!(result.images(), []);
}

#[tokio::test]
async fn the_json_protocol_gives_images_beside_the_text() {
    let (_folder, toolbox) = project("a.png", PNG);
    let request = protocol::Request::parse(r#"{"tool": "read_file", "args": {"path": "a.png"}}"#);
    let image = Image::new("image/png", PNG);
    assert_eq!(
        json!(protocol::respond(&toolbox, request).await),
        json!({
            "ok": true,
            "result": format!("[{image}]"),
            "images": [{"media_type": "image/png", "base64": image.base64()}],
        })
    );
}
