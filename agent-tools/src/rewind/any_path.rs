//! Stores a path as a string if it is UTF-8, and else as an array of bytes.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStringExt;

use serde::{Deserialize, Deserializer, Serializer};

#[derive(Deserialize)]
#[serde(untagged)]
enum Spelling {
    Text(String),
    Bytes(Vec<u8>),
}

pub(super) fn serialize<S: Serializer>(
    path: impl AsRef<OsStr>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    match path.as_ref().to_str() {
        Some(text) => serializer.serialize_str(text),
        None => serializer.serialize_bytes(path.as_ref().as_encoded_bytes()),
    }
}

pub(super) fn deserialize<'de, D: Deserializer<'de>, T: From<OsString>>(
    deserializer: D,
) -> Result<T, D::Error> {
    Ok(T::from(match Spelling::deserialize(deserializer)? {
        Spelling::Text(text) => text.into(),
        Spelling::Bytes(bytes) => OsString::from_vec(bytes),
    }))
}
