//! Copies the arguments of a system call out of its caller's memory, within the kernel's own limits.

use std::ffi::{CString, OsString};
use std::net::{Ipv4Addr, Ipv6Addr};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use libc::*;
use rustix::io::{Errno, Result};

use super::request::{Address, At, Attribute};

const MAX_PATH_BYTES: usize = 4096;
const MAX_ATTRIBUTE_NAME_BYTES: usize = 256;
const MAX_ATTRIBUTE_BYTES: usize = 1 << 16;
const MAX_ADDRESS_BYTES: usize = 128;
const MAX_UNIX_ADDRESS_BYTES: usize = 110;
/// No page is smaller, so a read that stays within this fails only if its first byte does.
const PAGE: usize = 4096;

pub trait Memory {
    /// Fills all of `buffer`, or fails.
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<()>;
}

/// The six arguments of a call, with the memory that its pointers refer to.
pub struct Call<'a> {
    pub args: [u64; 6],
    pub memory: &'a dyn Memory,
}

/// In each method, `index` is the position of an argument.
impl Call<'_> {
    /// The kernel reads only the low half of such an argument.
    pub fn int(&self, index: usize) -> c_int {
        self.args[index] as c_int
    }

    pub fn mode(&self, index: usize) -> mode_t {
        (self.args[index] as u16).into()
    }

    /// A path from the working directory.
    pub fn path(&self, index: usize, follows: bool) -> Result<At> {
        let path = self.string(index, MAX_PATH_BYTES, Errno::NAMETOOLONG)?;
        if path.is_empty() {
            return Err(Errno::NOENT);
        }
        Ok(At::path(OsString::from_vec(path).into(), follows))
    }

    /// A folder's descriptor, and then a path.
    pub fn at(&self, index: usize, follows: bool) -> Result<At> {
        Ok(At {
            folder: self.int(index),
            ..self.path(index + 1, follows)?
        })
    }

    /// Like [`at`](Self::at), under the two flags that say how to read the path.
    pub fn flagged(&self, index: usize, flags: c_int) -> Result<At> {
        if flags & !(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) != 0 {
            return Err(Errno::INVAL);
        }
        match self.at(index, flags & AT_SYMLINK_NOFOLLOW == 0) {
            Err(Errno::NOENT) if flags & AT_EMPTY_PATH != 0 => Ok(itself(self.int(index))),
            at => at,
        }
    }

    pub fn descriptor(&self) -> Result<At> {
        if self.int(0) < 0 {
            Err(Errno::BADF)
        } else {
            Ok(At {
                must_be_open: true,
                ..itself(self.int(0))
            })
        }
    }

    /// `limit` counts the final NUL.
    fn string(&self, index: usize, limit: usize, too_long: Errno) -> Result<Vec<u8>> {
        // Most are short, and the time of a read grows with its size.
        const STEP: usize = 256;
        let mut text = Vec::new();
        while text.len() < limit {
            let start = text.len();
            let address = self.args[index].wrapping_add(start as u64);
            let length = STEP.min(PAGE - address as usize % PAGE).min(limit - start);
            text.resize(start + length, 0);
            self.memory.read(address, &mut text[start..])?;
            if let Some(end) = text[start..].iter().position(|byte| *byte == 0) {
                text.truncate(start + end);
                return Ok(text);
            }
        }
        Err(too_long)
    }

    fn bytes(&self, index: usize, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        if length > 0 {
            self.memory.read(self.args[index], &mut bytes)?;
        }
        Ok(bytes)
    }

    pub fn words<const N: usize>(&self, index: usize) -> Result<[i64; N]> {
        let bytes = self.bytes(index, 8 * N)?;
        let (words, _) = bytes.as_chunks();
        Ok(std::array::from_fn(|index| {
            i64::from_ne_bytes(words[index])
        }))
    }

    /// Two times whose fractions count `unit` nanoseconds. A null pointer means now.
    pub fn times(&self, index: usize, unit: i64) -> Result<Attribute> {
        if self.args[index] == 0 {
            return Ok(Attribute::Times([[0, UTIME_NOW]; 2]));
        }
        let [accessed, accessed_fraction, modified, modified_fraction] = self.words(index)?;
        Ok(Attribute::Times([
            [accessed, accessed_fraction.saturating_mul(unit)],
            [modified, modified_fraction.saturating_mul(unit)],
        ]))
    }

    pub fn attribute_name(&self) -> Result<CString> {
        CString::new(self.string(1, MAX_ATTRIBUTE_NAME_BYTES, Errno::RANGE)?).or(Err(Errno::INVAL))
    }

    pub fn extended(&self) -> Result<Attribute> {
        let name = self.attribute_name()?;
        let length = usize::try_from(self.args[3])
            .ok()
            .filter(|it| *it <= MAX_ATTRIBUTE_BYTES);
        Ok(Attribute::Extended {
            name,
            value: self.bytes(2, length.ok_or(Errno::TOOBIG)?)?,
            flags: self.int(4),
        })
    }

    pub fn address(&self) -> Result<Address> {
        let length = usize::try_from(self.int(2))
            .ok()
            .filter(|it| *it <= MAX_ADDRESS_BYTES);
        let bytes = self.bytes(1, length.ok_or(Errno::INVAL)?)?;
        let port = || field(&bytes, 2).map(u16::from_be_bytes);
        Ok(match c_int::from(u16::from_ne_bytes(field(&bytes, 0)?)) {
            AF_INET => Address::Internet((Ipv4Addr::from(field::<4>(&bytes, 4)?), port()?).into()),
            AF_INET6 => {
                Address::Internet((Ipv6Addr::from(field::<16>(&bytes, 8)?), port()?).into())
            }
            AF_NETLINK => Address::Netlink {
                port: u32::from_ne_bytes(field(&bytes, 4)?),
                groups: u32::from_ne_bytes(field(&bytes, 8)?),
            },
            AF_UNIX if bytes.len() > MAX_UNIX_ADDRESS_BYTES => return Err(Errno::INVAL),
            AF_UNIX => match &bytes[2..] {
                [] => Address::Abstract(Vec::new()),
                [0, name @ ..] => Address::Abstract(name.to_vec()),
                path => {
                    let path = path.iter().copied().take_while(|byte| *byte != 0);
                    Address::Path(OsString::from_vec(path.collect()).into())
                }
            },
            _ => return Err(Errno::AFNOSUPPORT),
        })
    }
}

fn itself(descriptor: c_int) -> At {
    At {
        folder: descriptor,
        ..At::path(PathBuf::new(), true)
    }
}

fn field<const N: usize>(bytes: &[u8], offset: usize) -> Result<[u8; N]> {
    bytes
        .get(offset..)
        .and_then(<[u8]>::first_chunk)
        .copied()
        .ok_or(Errno::INVAL)
}
