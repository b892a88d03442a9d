//! What `read_file` gives for a file that is not text.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

use agent_core::message::{Image, ImageError};
use agent_core::tool::ToolOutput;

use crate::files::encoding::{read_chunk, stray_nul};

/// A file with one of these was meant as a picture, so the result says why it shows none.
const PICTURE_EXTENSIONS: [&str; 14] = [
    "png", "jpg", "jpeg", "gif", "webp", "avif", "bmp", "heic", "heif", "ico", "jxl", "psd", "tif",
    "tiff",
];

/// The picture that the file holds, whatever its name, or else a description.
pub(super) fn read(mut file: &File, path: &str) -> io::Result<ToolOutput> {
    let size = file.metadata()?.len();
    let mut bytes = Vec::new();
    read_chunk(file, 0, size, &mut bytes)?;
    if Image::from_bytes(&bytes) != Err(ImageError::UnknownFormat) {
        bytes.clear();
        file.rewind()?;
        file.take(Image::MAX_BYTES as u64 + 1)
            .read_to_end(&mut bytes)?;
    }
    Ok(match Image::from_bytes(&bytes) {
        Ok(image) => ToolOutput::new(format!("[{image}]")).with_image(image),
        Err(ImageError::UnknownFormat) if !is_named_as_picture(path) => {
            let cause =
                stray_nul(&bytes).map(|line| format!(": there is a NUL byte in line {line}"));
            format!("[binary, {size} bytes{}]", cause.unwrap_or_default()).into()
        }
        Err(why) => ToolOutput::new(format!("[binary, {size} bytes]\n[image left out: {why}]"))
            .with_truncated(true),
    })
}

fn is_named_as_picture(path: &str) -> bool {
    let extension = Path::new(path).extension().unwrap_or_default();
    PICTURE_EXTENSIONS
        .iter()
        .any(|known| extension.eq_ignore_ascii_case(known))
}
