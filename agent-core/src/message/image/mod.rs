//! An image, and the limits within which every vendor takes one.

mod header;

use std::fmt;
use std::sync::{Arc, OnceLock};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

use header::Header;

/// An image, held in the encoding that every protocol sends. Clones share their bytes.
///
/// ```
/// use agent_core::message::{Image, ImageError, UserMessage};
///
/// let dot = b"GIF89a\x01\0\x01\0\x80\0\0\0\0\0\xFF\xFF\xFF,\0\0\0\0\x01\0\x01\0\0\x02\x02\x44\x01\0;";
/// let image = Image::from_bytes(dot)?;
/// assert_eq!((image.media_type(), image.dimensions()), ("image/gif", Some((1, 1))));
/// let task = UserMessage::new("What is this?").with_image(image);
///
/// assert_eq!(Image::from_bytes(&dot[..20]), Err(ImageError::Damaged));
/// # Ok::<(), ImageError>(())
/// ```
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Image(Arc<Fields>);

#[derive(Serialize, Deserialize)]
struct Fields {
    media_type: String,
    base64: String,
    /// Holds `None` for an unknown format. A stored image is decoded only when this is first needed.
    #[serde(skip)]
    header: OnceLock<Option<Header>>,
}

/// Why some bytes cannot be shown to every model that reads images.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ImageError {
    /// They are not PNG, JPEG, GIF or WebP.
    #[error("its content is not PNG, JPEG, GIF or WebP; convert it to one of those")]
    UnknownFormat,
    /// They begin as an image, and break off or make no sense.
    #[error("it is cut short or damaged; make it again")]
    Damaged,
    /// They are more than [`Image::MAX_BYTES`].
    #[error(
        "it is over the limit of {} bytes; scale it down, crop it or save it as JPEG",
        Image::MAX_BYTES
    )]
    TooManyBytes,
    /// The image is wider or higher than [`Image::MAX_SIDE`].
    #[error(
        "it is over the limit of {} pixels a side; scale it down or crop it",
        Image::MAX_SIDE
    )]
    TooManyPixels,
}

impl Image {
    /// The most bytes that every vendor takes in one image, which are 5 MB in base64.
    pub const MAX_BYTES: usize = 3_750_000;
    /// The most pixels that every vendor takes along one side.
    pub const MAX_SIDE: u32 = 8_000;

    /// An image from a media type such as `image/png` and the file's bytes, unchecked.
    ///
    /// If the bytes are PNG, JPEG, GIF or WebP, they decide the media type, since servers refuse a wrong one.
    pub fn new(media_type: impl Into<String>, bytes: &[u8]) -> Self {
        match Header::read(bytes) {
            Some(header) => Self::encode(header.media_type.into(), bytes, Some(header)),
            None => Self::encode(media_type.into(), bytes, None),
        }
    }

    /// An image from the bytes of a whole PNG, JPEG, GIF or WebP file that is within the limits.
    ///
    /// It follows the file's structure to its end, and decodes no pixel.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, ImageError> {
        let header = checked(Header::read(bytes), bytes.len())?;
        Ok(Self::encode(header.media_type.into(), bytes, Some(header)))
    }

    fn encode(media_type: String, bytes: &[u8], header: Option<Header>) -> Self {
        Self(Arc::new(Fields {
            media_type,
            base64: STANDARD.encode(bytes),
            header: header.into(),
        }))
    }

    /// The media type.
    pub fn media_type(&self) -> &str {
        &self.0.media_type
    }

    /// The bytes in standard base64.
    pub fn base64(&self) -> &str {
        &self.0.base64
    }

    /// How many bytes the file has.
    pub fn byte_count(&self) -> usize {
        self.base64().trim_end_matches('=').len() * 3 / 4
    }

    /// The width and height in pixels, if it is a whole PNG, JPEG, GIF or WebP file.
    pub fn dimensions(&self) -> Option<(u32, u32)> {
        self.header()?.dimensions
    }

    /// Fails where [`from_bytes`](Self::from_bytes) would.
    pub(crate) fn check(&self) -> Result<(), ImageError> {
        checked(self.header(), self.byte_count()).map(drop)
    }

    fn header(&self) -> Option<Header> {
        let read = || Header::read(&STANDARD.decode(self.base64()).ok()?);
        *self.0.header.get_or_init(read)
    }
}

fn checked(header: Option<Header>, bytes: usize) -> Result<Header, ImageError> {
    let header = header.ok_or(ImageError::UnknownFormat)?;
    if bytes > Image::MAX_BYTES {
        return Err(ImageError::TooManyBytes);
    }
    let (width, height) = header.dimensions.ok_or(ImageError::Damaged)?;
    if width.max(height) > Image::MAX_SIDE {
        return Err(ImageError::TooManyPixels);
    }
    Ok(header)
}

impl PartialEq for Image {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
            || (self.media_type() == other.media_type() && self.base64() == other.base64())
    }
}

impl Eq for Image {}

/// Describes it, as in `image/png, 800x600, 5120 bytes`.
impl fmt::Display for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.media_type())?;
        if let Some((width, height)) = self.dimensions() {
            write!(f, ", {width}x{height}")?;
        }
        write!(f, ", {} bytes", self.byte_count())
    }
}

/// Leaves out the bytes, which would flood a log.
impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Image({self})")
    }
}
