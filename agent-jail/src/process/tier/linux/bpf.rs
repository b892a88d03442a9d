//! Assembles a seccomp filter as one classic BPF program.
//!
//! A filter here needs several answers and an x32 check, and each further program would add to the start of every
//! command.

use std::fmt;

use libc::*;

#[cfg(target_arch = "x86_64")]
const AUDIT_ARCH: u32 = 0xC000_003E;
#[cfg(target_arch = "aarch64")]
const AUDIT_ARCH: u32 = 0xC000_00B7;

// Offsets in `struct seccomp_data`.
const NUMBER: u32 = 0;
const ARCH: u32 = 4;
const ARGS: u32 = 16;

pub const ALLOW: sock_filter = answer(SECCOMP_RET_ALLOW);
pub const DENY: sock_filter = answer(SECCOMP_RET_ERRNO | EPERM as u32);
pub const ABSENT: sock_filter = answer(SECCOMP_RET_ERRNO | ENOSYS as u32);
pub const PRETEND: sock_filter = answer(SECCOMP_RET_ERRNO);
pub const NOTIFY: sock_filter = answer(SECCOMP_RET_USER_NOTIF);

pub struct Filter(pub Vec<sock_filter>);

impl fmt::Debug for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Filter").finish_non_exhaustive()
    }
}

/// What to do for each call. Any other is allowed.
#[derive(Default)]
pub struct Rules {
    /// Each call, with the offset of its body.
    entries: Vec<(u32, usize)>,
    bodies: Vec<sock_filter>,
}

impl Rules {
    pub fn on(&mut self, calls: &[c_long], body: &[sock_filter]) {
        self.entries
            .extend(calls.iter().map(|call| (*call as u32, self.bodies.len())));
        self.bodies.extend(body);
    }

    /// The filter, under which a call with a number over `highest` seems absent.
    pub fn up_to(self, highest: u32) -> Filter {
        let native = [
            load(ARCH),
            jump(BPF_JEQ, AUDIT_ARCH, 1, 0),
            answer(SECCOMP_RET_KILL_PROCESS),
        ];
        let known = [load(NUMBER), jump(BPF_JGT, highest, 0, 1), ABSENT];
        Filter([&native[..], &known, &dispatch(self.entries), &self.bodies].concat())
    }
}

/// Answers `set` if the argument has any of `flags`, and `clear` if not.
pub fn by_flags(index: u32, flags: u32, set: sock_filter, clear: sock_filter) -> Vec<sock_filter> {
    vec![argument(index), jump(BPF_JSET, flags, 0, 1), set, clear]
}

/// Allows a call, unless an entry gives the offset of its body in the code that follows.
///
/// The kernel runs a new filter once for every call number, so the search skips ahead by groups.
fn dispatch(mut entries: Vec<(u32, usize)>) -> Vec<sock_filter> {
    const GROUP: usize = 6;
    entries.sort_unstable();
    let end = entries.len() + 2 * entries.len().div_ceil(GROUP) + 1;
    let mut code = Vec::with_capacity(end);
    for group in entries.chunks(GROUP) {
        code.push(jump(BPF_JGT, group[group.len() - 1].0, group.len() + 1, 0));
        for (call, body) in group {
            code.push(jump(BPF_JEQ, *call, end + body - code.len() - 1, 0));
        }
        code.push(ALLOW);
    }
    code.push(ALLOW);
    code
}

/// Answers `listed` if the argument is one of `values`, and `other` if not.
pub fn by_value(
    index: u32,
    values: &[c_int],
    listed: sock_filter,
    other: sock_filter,
) -> Vec<sock_filter> {
    let tests = values
        .iter()
        .zip((1..=values.len()).rev())
        .map(|(value, rest)| jump(BPF_JEQ, *value as u32, rest, 0));
    [argument(index)]
        .into_iter()
        .chain(tests)
        .chain([other, listed])
        .collect()
}

/// Loads the low half of an argument, which is all that the kernel reads of those filtered here.
pub fn argument(index: u32) -> sock_filter {
    load(ARGS + 8 * index)
}

fn load(offset: u32) -> sock_filter {
    sock_filter {
        code: (BPF_LD | BPF_W | BPF_ABS) as u16,
        jt: 0,
        jf: 0,
        k: offset,
    }
}

pub fn jump(test: u32, k: u32, if_true: usize, if_false: usize) -> sock_filter {
    sock_filter {
        code: (BPF_JMP | test | BPF_K) as u16,
        jt: if_true as u8,
        jf: if_false as u8,
        k,
    }
}

const fn answer(k: u32) -> sock_filter {
    sock_filter {
        code: (BPF_RET | BPF_K) as u16,
        jt: 0,
        jf: 0,
        k,
    }
}
