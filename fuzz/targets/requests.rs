//! A system call as the broker hears of it. Settings: its number and six arguments. The rest is the caller's memory.
#![no_main]

#[path = "../../agent-jail/src/process/tier/linux/broker/arguments.rs"]
mod arguments;
#[path = "../../agent-jail/src/process/tier/linux/broker/decode.rs"]
mod decode;
#[allow(dead_code, reason = "only the broker reads most of a request")]
#[path = "../../agent-jail/src/process/tier/linux/broker/request.rs"]
mod request;

use std::cell::RefCell;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;

use arguments::Memory;
use decode::decode;
use request::{At, Request};
use rustix::io::{Errno, Result};

const PAGE: usize = 4096;
/// The largest request is an attribute with its name and path.
const MOST_BYTES_READ: usize = (1 << 16) + 2 * PAGE;

/// Whole pages from the second on, with nothing mapped around them.
struct Pages {
    bytes: Vec<u8>,
    reads: RefCell<Vec<Range<usize>>>,
}

impl Memory for Pages {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        let start = (address as usize).checked_sub(PAGE).ok_or(Errno::FAULT)?;
        let range = start..start.saturating_add(buffer.len());
        buffer.copy_from_slice(self.bytes.get(range.clone()).ok_or(Errno::FAULT)?);
        self.reads.borrow_mut().push(range);
        Ok(())
    }
}

/// Three bytes give a small number, a negative one, an address near the memory, or one with high bits.
fn argument([kind, low, high]: [u8; 3]) -> u64 {
    let number = u64::from(u16::from_le_bytes([low, high]));
    match kind % 4 {
        0 => number,
        1 => number.wrapping_neg(),
        2 => PAGE as u64 + number % (3 * PAGE as u64),
        _ => number.rotate_right(8),
    }
}

fn paths(request: &Request) -> Vec<&At> {
    match request {
        Request::Open { at, .. }
        | Request::Query { at, .. }
        | Request::Create { at, .. }
        | Request::Remove { at, .. }
        | Request::Set { at, .. } => vec![at],
        Request::Rename { from, to, .. } | Request::Link { from, to } => {
            [from].into_iter().chain(to).collect()
        }
        _ => Vec::new(),
    }
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some(([low, high, args @ ..], content)) = data.split_first_chunk::<20>() else {
        return;
    };
    let number = u16::from_le_bytes([*low, *high]) % 512;
    let args = std::array::from_fn(|index| argument(args.as_chunks().0[index]));
    let memory = Pages {
        bytes: content.iter().copied().cycle().take(2 * PAGE).collect(),
        reads: RefCell::default(),
    };

    let request = decode(number.into(), args, &memory);
    let bytes_read: usize = memory.reads.borrow().iter().map(Range::len).sum();
    assert!(bytes_read <= MOST_BYTES_READ);
    for at in request.iter().flat_map(paths) {
        let path = at.path.as_os_str().as_bytes();
        assert!(path.len() < PAGE && !path.contains(&0));
        // The kernel would read the same: all the bytes from one of the arguments up to a NUL.
        let is_at = |address: u64| {
            let rest = (address as usize).checked_sub(PAGE);
            let rest = rest.and_then(|start| memory.bytes.get(start..)?.strip_prefix(path));
            rest.is_some_and(|rest| rest.starts_with(&[0]))
        };
        assert!(path.is_empty() || args.into_iter().any(is_at), "{at:?}");
    }
});
