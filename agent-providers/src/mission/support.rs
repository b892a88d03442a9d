//! Small things that the other modules share.

use std::any::Any;
use std::fs::File;
use std::io::{self, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, MutexGuard, PoisonError};

use futures_util::FutureExt;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

pub(super) fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// A panic in a host's listener leaves nothing half done, so poison is ignored.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Calls a host's code, and turns a panic into an error message.
pub(super) fn catch_panic<T>(call: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(call)).map_err(panicked)
}

/// Like [`catch_panic`], for a future.
pub(super) async fn catch_panic_async<T>(future: impl Future<Output = T>) -> Result<T, String> {
    AssertUnwindSafe(future)
        .catch_unwind()
        .await
        .map_err(panicked)
}

fn panicked(panic: Box<dyn Any + Send>) -> String {
    let message = panic
        .downcast_ref::<String>()
        .map(String::as_str)
        .or(panic.downcast_ref().copied());
    format!("panicked: {}", message.unwrap_or("no message"))
}

/// The text of a regular file of at most `max_bytes`.
pub(super) fn read_text(file: &File, max_bytes: u64) -> io::Result<String> {
    if file.metadata()?.len() > max_bytes {
        return Err(io::Error::other(format!(
            "it is over the limit of {} KiB",
            max_bytes >> 10
        )));
    }
    io::read_to_string(file.take(max_bytes)).map_err(|error| match error.kind() {
        io::ErrorKind::InvalidData => io::Error::other("it is not UTF-8; save it as UTF-8"),
        _ => error,
    })
}

/// Reads a document of format version 1. The version is judged first, as a newer one may have any shape.
pub(super) fn parse_v1<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    #[derive(Deserialize)]
    #[serde(expecting = "a JSON object")]
    struct Versioned {
        schema_version: u64,
    }
    let json = text.trim_start_matches('\u{feff}');
    let explain = |error: serde_json::Error| match error.is_data() {
        true => error.to_string(),
        false => format!("it is not valid JSON: {error}"),
    };
    match serde_json::from_str::<Versioned>(json)
        .map_err(explain)?
        .schema_version
    {
        1 => serde_json::from_str(json).map_err(explain),
        other => Err(format!(
            "its schema_version is {other}, and this release reads only 1; use a newer release"
        )),
    }
}
