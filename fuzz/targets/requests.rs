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
use std::net::IpAddr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;

use arguments::Memory;
use decode::decode;
use fuzz::stretch;
use request::{Address, At, Request};
use rustix::io::{Errno, Result};

const PAGE: usize = 4096;
/// The largest request is an attribute with its name and path.
const MOST_BYTES_READ: usize = (1 << 16) + 2 * PAGE;

/// Whole pages from the second on, with nothing mapped around them.
struct Pages {
    bytes: Vec<u8>,
    reads: RefCell<Vec<Range<usize>>>,
}

impl Pages {
    fn new(bytes: Vec<u8>) -> Self {
        let reads = RefCell::default();
        Self { bytes, reads }
    }

    fn followed_by_page_of(&self, byte: u8) -> Self {
        Self::new([&self.bytes[..], &[byte; PAGE]].concat())
    }

    /// All that is mapped from `address` on.
    fn at(&self, address: u64) -> &[u8] {
        let start = (address as usize).checked_sub(PAGE);
        start
            .and_then(|start| self.bytes.get(start..))
            .unwrap_or_default()
    }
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
    let content = stretch(content);
    let mut bytes = content.repeat((2 * PAGE).div_ceil(content.len().max(1)));
    bytes.resize(2 * PAGE, 0);
    let memory = Pages::new(bytes);

    let request = decode(number.into(), args, &memory);
    let bytes_read: usize = memory.reads.borrow().iter().map(Range::len).sum();
    assert!(bytes_read <= MOST_BYTES_READ);
    for at in request.iter().flat_map(paths) {
        let path = at.path.as_os_str().as_bytes();
        assert!(path.len() < PAGE && !path.contains(&0));
        // The kernel would read the same: all the bytes from one of the arguments up to a NUL.
        let is_at = |address| matches!(memory.at(address).strip_prefix(path), Some([0, ..]));
        assert!(path.is_empty() || args.into_iter().any(is_at), "{at:?}");
    }

    let [with_zeros, with_ones] =
        [0, 0xFF].map(|byte| decode(number.into(), args, &memory.followed_by_page_of(byte)));
    match (&request, &with_zeros) {
        (Ok(Request::Bind { address, .. } | Request::Connect { address, .. }), _) => {
            check_address(address, &memory.at(args[1])[..args[2] as u32 as usize]);
        }
        // The kernel too copies all of an address, though some of it means nothing.
        (_, Ok(Request::Bind { .. } | Request::Connect { .. })) => {}
        (_, Ok(_)) if with_zeros == with_ones => {
            assert_eq!(request, with_zeros, "it needed memory that plays no part");
        }
        _ => {}
    }
});

/// Writes `address` as a program would, which must give the bytes that it was read from.
fn check_address(address: &Address, bytes: &[u8]) {
    let (_family, body) = bytes.split_at(2);
    match address {
        Address::Internet(address) => {
            assert!(body.starts_with(&address.port().to_be_bytes()));
            match address.ip() {
                IpAddr::V4(ip) => assert!(body[2..].starts_with(&ip.octets())),
                IpAddr::V6(ip) => assert!(body[6..].starts_with(&ip.octets())),
            }
        }
        Address::Path(path) => {
            let before_nul = body.split(|byte| *byte == 0).next();
            assert_eq!(Some(path.as_os_str().as_bytes()), before_nul);
        }
        Address::Abstract(name) => assert!(body.is_empty() || body == [&[0], &name[..]].concat()),
        Address::Netlink { port, groups } => {
            assert!(body[2..].starts_with([*port, *groups].map(u32::to_ne_bytes).as_flattened()));
        }
    }
}
