//! A short hash that keeps two names apart once both are respelled or cut.

/// Eight hex digits of FNV-1a.
///
/// Rules and journals hold tool names, so the hash must never change, as the standard library's may.
pub(super) fn name_hash(name: &str) -> String {
    let step = |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    format!("{:08x}", name.bytes().fold(0x811c_9dc5, step))
}
