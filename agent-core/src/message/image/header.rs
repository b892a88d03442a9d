//! What an image file's structure tells, without decoding a pixel.

const PNG_START: &[u8] = b"\x89PNG\r\n\x1A\n\0\0\0\rIHDR";

type Dimensions = (u32, u32);

#[derive(Clone, Copy)]
pub(super) struct Header {
    pub media_type: &'static str,
    /// `None` if the file is cut short or damaged.
    pub dimensions: Option<Dimensions>,
}

impl Header {
    /// `None` for an unknown format. Bytes after the image's end are allowed, as cameras put some there.
    pub fn read(bytes: &[u8]) -> Option<Self> {
        let (media_type, dimensions) = if bytes.starts_with(PNG_START) {
            ("image/png", png(Cursor(bytes)))
        } else if bytes.starts_with(b"\xFF\xD8\xFF") {
            ("image/jpeg", jpeg(Cursor(bytes)))
        } else if bytes.starts_with(b"GIF87a") || bytes.starts_with(b"GIF89a") {
            ("image/gif", gif(Cursor(bytes)))
        } else if bytes.starts_with(b"RIFF") && bytes.get(8..12) == Some(b"WEBP") {
            ("image/webp", webp(Cursor(bytes)))
        } else {
            return None;
        };
        Some(Self {
            media_type,
            dimensions: dimensions.filter(|&(width, height)| width > 0 && height > 0),
        })
    }
}

/// The bytes that are still unread. Each method gives `None` if they are too few.
struct Cursor<'a>(&'a [u8]);

impl Cursor<'_> {
    fn take(&mut self, count: u32) -> Option<Self> {
        self.0.split_off(..count as usize).map(Self)
    }

    fn big_endian(&mut self, count: u32) -> Option<u32> {
        Some(self.take(count)?.0.iter().fold(0, append_byte))
    }

    fn little_endian(&mut self, count: u32) -> Option<u32> {
        Some(self.take(count)?.0.iter().rfold(0, append_byte))
    }

    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }
}

fn append_byte(number: u32, &byte: &u8) -> u32 {
    number << 8 | u32::from(byte)
}

fn png(mut file: Cursor<'_>) -> Option<Dimensions> {
    file.take(8)?;
    let mut dimensions = None;
    let mut has_pixels = false;
    loop {
        let length = file.big_endian(4)?;
        let kind = file.take(4)?;
        let mut chunk = file.take(length)?;
        let _checksum = file.take(4)?;
        match kind.0 {
            b"IHDR" => dimensions = Some((chunk.big_endian(4)?, chunk.big_endian(4)?)),
            b"IDAT" => has_pixels = true,
            b"IEND" => return dimensions.filter(|_| has_pixels),
            _ => {}
        }
    }
}

/// Segments are skipped by their length, so the markers of a thumbnail inside one do not count.
fn jpeg(mut file: Cursor<'_>) -> Option<Dimensions> {
    let mut dimensions = None;
    let mut has_pixels = false;
    loop {
        file.0 = &file.0[memchr::memchr(0xFF, file.0)? + 1..];
        let marker = *file.0.first()?;
        match marker {
            // An escaped byte of a scan, padding, and the markers that have no segment.
            0x00 | 0xFF | 0x01 | 0xD0..=0xD8 => continue,
            0xD9 => return dimensions.filter(|_| has_pixels),
            _ => file.take(1)?,
        };
        let length = file.big_endian(2)?;
        let mut segment = file.take(length.checked_sub(2)?)?;
        match marker {
            0xC0..=0xC3 | 0xC5..=0xC7 | 0xC9..=0xCB | 0xCD..=0xCF => {
                let _precision = segment.byte()?;
                let height = segment.big_endian(2)?;
                dimensions = Some((segment.big_endian(2)?, height));
            }
            0xDA => has_pixels = true,
            _ => {}
        }
    }
}

fn gif(mut file: Cursor<'_>) -> Option<Dimensions> {
    let palette_bytes = |flags: u8| u32::from(flags >> 7) * (6 << (flags & 7));
    file.take(6)?;
    let dimensions = (file.little_endian(2)?, file.little_endian(2)?);
    let flags = file.byte()?;
    file.take(2 + palette_bytes(flags))?;
    let mut has_pixels = false;
    loop {
        match file.byte()? {
            b';' => return has_pixels.then_some(dimensions),
            b',' => {
                let _place_and_size = file.take(8)?;
                let flags = file.byte()?;
                file.take(palette_bytes(flags))?;
                has_pixels = true;
            }
            b'!' => {}
            _ => return None,
        }
        let _label_or_code_size = file.byte()?;
        while let length @ 1.. = file.byte()? {
            file.take(length.into())?;
        }
    }
}

fn webp(mut file: Cursor<'_>) -> Option<Dimensions> {
    const FOURTEEN_BITS: u32 = 0x3FFF;
    file.take(4)?;
    let length = file.little_endian(4)?;
    let mut body = file.take(length)?;
    body.take(4)?;
    let kind = body.take(4)?;
    let length = body.little_endian(4)?;
    let mut chunk = body.take(length)?;
    match kind.0 {
        b"VP8 " => {
            chunk.take(6)?;
            let width = chunk.little_endian(2)? & FOURTEEN_BITS;
            Some((width, chunk.little_endian(2)? & FOURTEEN_BITS))
        }
        b"VP8L" => {
            chunk.take(1)?;
            let bits = chunk.little_endian(4)?;
            Some(((bits & FOURTEEN_BITS) + 1, (bits >> 14 & FOURTEEN_BITS) + 1))
        }
        b"VP8X" => {
            chunk.take(4)?;
            Some((chunk.little_endian(3)? + 1, chunk.little_endian(3)? + 1))
        }
        _ => None,
    }
}
