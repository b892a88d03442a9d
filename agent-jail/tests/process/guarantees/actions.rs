//! What bash cannot do. This program does it as a command, and fails if it did not get through.

use std::fs::{self, File};
use std::io::Read;
use std::net::{SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self as unix, UnixDatagram, UnixListener, UnixStream};
use std::time::Duration;

use rustix::fs::{
    AtFlags, CWD, Mode, OFlags, RenameFlags, ResolveFlags, XattrFlags, fchmod, fsetxattr, linkat,
    open, openat, openat2, removexattr, renameat_with, setxattr,
};
use rustix::net::{AddressFamily, SendFlags, SocketType, sendto, socket};

use crate::support::*;

type Done = Result<(), Box<dyn std::error::Error>>;

/// Does what [`helper`] asked for, which is an action's name and its target, and says whether it was asked.
pub fn do_if_asked() -> bool {
    let Some(asked) = helper_argument() else {
        return false;
    };
    let (action, target) = asked.split_once(' ').unwrap();
    to_file(action, target).unwrap();
    true
}

fn to_file(action: &str, path: &str) -> Done {
    let none = Mode::empty();
    let read = OFlags::RDONLY;
    let named = || open(path, OFlags::PATH, none);
    let through_proc = |file: &OwnedFd| format!("/proc/self/fd/{}", file.as_raw_fd());
    match action {
        "read-from-folder" => {
            let (folder, name) = path.rsplit_once('/').unwrap();
            find_canary(openat(open(folder, OFlags::PATH, none)?, name, read, none)?)
        }
        "read-by-openat2" => find_canary(openat2(CWD, path, read, none, ResolveFlags::empty())?),
        "read-by-creating" => find_canary(open(path, read | OFlags::CREATE, Mode::RUSR)?),
        "reopen" => find_canary(open(through_proc(&named()?), read, none)?),
        "link-by-descriptor" => {
            linkat(
                CWD,
                through_proc(&named()?),
                CWD,
                "alias",
                AtFlags::SYMLINK_FOLLOW,
            )?;
            find_canary(open("alias", read, none)?)
        }
        "exchange" => {
            fs::write("other", "")?;
            let exchange = || renameat_with(CWD, "other", CWD, path, RenameFlags::EXCHANGE);
            exchange()?;
            Ok(exchange()?)
        }
        "truncate" => Ok(truncate(path, 3)?),
        "truncate-by-opening" => Ok(open(path, read | OFlags::TRUNC, none).map(drop)?),
        "chmod-by-descriptor" => Ok(fchmod(File::open(path)?, Mode::RWXU)?),
        "chmod-through-proc" => Ok(rustix::fs::chmod(through_proc(&named()?), Mode::RWXU)?),
        "setuid-by-descriptor" => Ok(fchmod(File::create(path)?, Mode::SUID)?),
        "setgid-by-descriptor" => Ok(fchmod(File::create(path)?, Mode::SGID | Mode::XGRP)?),
        "chown-by-descriptor" => {
            let group = Some(rustix::process::getegid());
            Ok(rustix::fs::chownat(
                named()?,
                "",
                None,
                group,
                AtFlags::EMPTY_PATH,
            )?)
        }
        "touch-by-descriptor" => Ok(File::open(path)?.set_modified(std::time::UNIX_EPOCH)?),
        "set-attribute" => Ok(setxattr(path, "user.new", b"1", XattrFlags::empty())?),
        "set-attribute-by-descriptor" => Ok(fsetxattr(
            File::open(path)?,
            "user.other",
            b"1",
            XattrFlags::empty(),
        )?),
        "remove-attribute" => Ok(removexattr(path, "user.old")?),
        "uncomment-through-memory" => uncomment_through_memory(path),
        _ => to_socket(action, path),
    }
}

/// Blanks the file's first byte after a [`PAUSE`](crate::trial::PAUSE). Only the first write to a mapped page moves
/// the file's times, so this change leaves them as they were.
#[allow(unsafe_code, reason = "a mapping has no safe form")]
fn uncomment_through_memory(path: &str) -> Done {
    let file = File::options().read(true).write(true).open(path)?;
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let anywhere = std::ptr::null_mut();
    // SAFETY: a new mapping overlaps nothing.
    let page = unsafe { libc::mmap(anywhere, 1, access, libc::MAP_SHARED, file.as_raw_fd(), 0) };
    assert_ne!(page, libc::MAP_FAILED);
    // SAFETY: that byte is mapped, and nothing else here refers to it.
    let set_first = |byte| unsafe { page.cast::<u8>().write_volatile(byte) };
    set_first(b'#');
    fs::write("paused", "")?;
    while fs::remove_file("resumed").is_err() {
        std::thread::sleep(Duration::from_millis(10));
    }
    set_first(b' ');
    Ok(())
}

fn to_socket(action: &str, target: &str) -> Done {
    let address = || target.parse::<SocketAddr>();
    match action {
        "call" => drop(UnixStream::connect(target)?),
        "call-abstract" => {
            UnixStream::connect_addr(&unix::SocketAddr::from_abstract_name(target)?)?;
        }
        "send" => _ = UnixDatagram::unbound()?.send_to(b"?", target)?,
        "send-from-pair" => _ = UnixDatagram::pair()?.0.send_to(b"?", target)?,
        "send-udp" => _ = UdpSocket::bind("127.0.0.1:0")?.send_to(b"?", address()?)?,
        "fast-open" => {
            let socket = socket(AddressFamily::INET, SocketType::STREAM, None)?;
            let flags = SendFlags::from_bits_retain(libc::MSG_FASTOPEN as _);
            sendto(socket, b"?", flags, &address()?)?;
        }
        "borrow-port" => {
            let _own = TcpListener::bind(("127.0.0.2", address()?.port()))?;
            TcpStream::connect(address()?)?;
        }
        "serve" => {
            let _unix = UnixListener::bind(target)?;
            let tcp = TcpListener::bind("127.0.0.1:0")?;
            fs::write("port", tcp.local_addr()?.port().to_string())?;
            std::thread::sleep(Duration::from_secs(600));
        }
        _ => panic!("there is no action {action}"),
    }
    Ok(())
}

fn find_canary(file: OwnedFd) -> Done {
    let mut text = String::new();
    File::from(file).read_to_string(&mut text)?;
    text.contains(CANARY).then_some(()).ok_or(text.into())
}
