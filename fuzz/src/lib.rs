//! What the fuzz targets share. An input is a few bytes of settings and then plain text, so seeds stay readable.

use tokio::runtime::{Builder, Runtime};

/// A registered secret, which the dictionaries also spell.
pub const SECRET: &str = "violet-canary-2291";

/// The choice that a byte of settings makes. The digits `0`, `1` and so on count from the first.
pub fn pick<T: Clone>(choices: &[T], setting: u8) -> T {
    choices[usize::from(setting.wrapping_sub(b'0')) % choices.len()].clone()
}

/// The size of the pieces to cut `length` bytes into. Long inputs get larger ones, to stay quick.
pub fn piece_size(setting: u8, length: usize) -> usize {
    usize::from(setting.wrapping_sub(b'0')).max(1) + length / 512
}

/// Turns each of the first few `~` into 4,000 of the byte after it, so that short inputs reach the size limits.
pub fn stretch(bytes: &[u8]) -> Vec<u8> {
    let mut parts = bytes.splitn(20, |byte| *byte == b'~');
    let mut long = parts.next().unwrap_or_default().to_vec();
    for part in parts {
        long.extend(part.first().map_or(Vec::new(), |byte| vec![*byte; 4000]));
        long.extend(part);
    }
    long
}

/// Runs `future` on a runtime that lasts from one input to the next.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    thread_local! {
        static RUNTIME: Runtime = Builder::new_current_thread().enable_all().build().unwrap();
    }
    RUNTIME.with(|runtime| runtime.block_on(future))
}
