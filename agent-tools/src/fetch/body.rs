//! Reading a body within a cap, on the wire and after decompression.

use std::io::{self, Write};
use std::mem;

use brotli_decompressor::{BrotliDecoderParameter, DecompressorWriter};
use flate2::write::MultiGzDecoder;
use reqwest::Response;
use reqwest::header::CONTENT_ENCODING;

use super::failure::Failure;
use crate::guarded_http::root_cause;

pub(super) const ENCODINGS: &str = "gzip, br";

#[derive(Default)]
pub(super) struct Body {
    pub(super) bytes: Vec<u8>,
    /// There was more.
    pub(super) capped: bool,
}

impl Body {
    /// Reads until the end or the cap, where dropping the response closes the connection.
    pub(super) async fn read(mut response: Response, cap: usize) -> Result<Self, Failure> {
        let encoding = response
            .headers()
            .get(CONTENT_ENCODING)
            .map(|value| value.as_bytes().to_ascii_lowercase());
        let mut decoder = decoder(
            &encoding.unwrap_or_default(),
            Sink {
                body: Self::default(),
                cap,
            },
        )?;
        let broken =
            |error| Failure::BadResponse(format!("the body broke off ({})", root_cause(&error)));
        let mut received = 0usize;
        let decoded = loop {
            let Some(chunk) = response.chunk().await.map_err(broken)? else {
                break if received == 0 { Ok(()) } else { decoder.end() };
            };
            received = received.saturating_add(chunk.len());
            if let Err(error) = decoder.write_all(&chunk) {
                break Err(error);
            }
            if received > cap {
                decoder.sink().body.capped = true;
                break decoder.flush();
            }
        };
        let body = mem::take(&mut decoder.sink().body);
        // A decoder writes what it still holds when it is dropped.
        decoder.sink().cap = 0;
        match decoded {
            Err(error) if !body.capped => Err(Failure::BadResponse(format!(
                "the compressed body is damaged ({error})"
            ))),
            _ => Ok(body),
        }
    }
}

/// Fails once it is full, which stops a decoder in the middle of a chunk.
struct Sink {
    body: Body,
    cap: usize,
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let room = self.cap - self.body.bytes.len();
        self.body.bytes.extend(&bytes[..bytes.len().min(room)]);
        self.body.capped |= bytes.len() > room;
        if bytes.len() > room {
            Err(io::ErrorKind::StorageFull.into())
        } else {
            Ok(bytes.len())
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn decoder(encoding: &[u8], sink: Sink) -> Result<Box<dyn Decoder>, Failure> {
    match encoding {
        b"" | b"identity" => Ok(Box::new(sink)),
        b"gzip" | b"x-gzip" => Ok(Box::new(MultiGzDecoder::new(sink))),
        b"br" => {
            let mut decoder = DecompressorWriter::new(sink, 0);
            // With this extension a server could make the decoder fill a window of 1 GiB.
            decoder.set_parameter(BrotliDecoderParameter::BROTLI_DECODER_PARAM_LARGE_WINDOW, 0);
            Ok(Box::new(decoder))
        }
        other => {
            let other = String::from_utf8_lossy(other);
            Err(Failure::BadResponse(format!(
                "it is encoded as {other:.40}, which was not asked for"
            )))
        }
    }
}

trait Decoder: Write + Send {
    fn sink(&mut self) -> &mut Sink;

    /// Fails if the stream stopped short.
    fn end(&mut self) -> io::Result<()>;
}

impl Decoder for Sink {
    fn sink(&mut self) -> &mut Sink {
        self
    }

    fn end(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Decoder for MultiGzDecoder<Sink> {
    fn sink(&mut self) -> &mut Sink {
        self.get_mut()
    }

    fn end(&mut self) -> io::Result<()> {
        self.try_finish()
    }
}

impl Decoder for DecompressorWriter<Sink> {
    fn sink(&mut self) -> &mut Sink {
        self.get_mut()
    }

    fn end(&mut self) -> io::Result<()> {
        self.close()
    }
}
