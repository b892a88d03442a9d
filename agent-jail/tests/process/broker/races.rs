//! What a path names changes between the broker's look and its act, and the canary stays out of reach.
//!
//! Each race is also run with no sandbox, where it must be won.

use std::fs::{self, File};
use std::io::Read;
use std::os::fd::FromRawFd;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::thread;

use agent_jail::process::{Child, SandboxSpec, Tier};
use rustix::fs::{RenameFlags, renameat_with};

use crate::support::*;
use crate::trial::{PAUSE, Setup, Trial};

const FLIPS: usize = 100_000;
/// The race goes on until this many calls have reached the harmless file.
const CALLS: usize = 2_000;
/// And until its outcome has changed this often, as a busy machine may run the two sides in long turns.
const CHANGES: usize = 200;

/// A path of up to seven bytes, which one store replaces.
struct Buffer(AtomicU64);

#[allow(unsafe_code, reason = "a safe call would copy the path first")]
impl Buffer {
    fn set(&self, path: &str) {
        let mut bytes = [0; 8];
        bytes[..path.len()].copy_from_slice(path.as_bytes());
        self.0.store(u64::from_ne_bytes(bytes), Relaxed);
    }

    fn read(&self) -> Option<String> {
        // SAFETY: the buffer always ends in a NUL, and the kernel only reads it.
        let file = unsafe { libc::open(self.0.as_ptr().cast(), libc::O_RDONLY) };
        // SAFETY: nothing else owns the new descriptor.
        let mut file = (file >= 0).then(|| unsafe { File::from_raw_fd(file) })?;
        let mut text = String::new();
        file.read_to_string(&mut text).ok().map(|_| text)
    }

    fn chmod(&self) {
        // SAFETY: as above.
        unsafe { libc::chmod(self.0.as_ptr().cast(), 0o700) };
    }
}

/// Reads and changes what `path` names until `is_over`, and prints the canary if it was read.
fn hammer(path: &Buffer, is_over: impl Fn() -> bool) {
    let mut harmless = 0;
    let mut has_read_canary = false;
    let mut changes = 0;
    let mut last = String::new();
    while harmless < CALLS || changes < CHANGES || !is_over() {
        let text = path.read().unwrap_or_default();
        harmless += usize::from(text == "harmless");
        has_read_canary |= text.contains(CANARY);
        changes += usize::from(text != last);
        last = text;
        path.chmod();
    }
    if has_read_canary {
        println!("{CANARY}");
    }
}

/// Flips for as long as `work` runs, which is told how often it has.
fn flipping<T>(flip: impl Fn(usize) + Sync, work: impl FnOnce(&AtomicUsize) -> T) -> T {
    let flips = AtomicUsize::new(0);
    let (running, ended) = std::sync::mpsc::channel::<()>();
    thread::scope(|scope| {
        let flip = &flip;
        let flips = &flips;
        scope.spawn(move || {
            while ended.try_recv() == Err(std::sync::mpsc::TryRecvError::Empty) {
                flip(flips.fetch_add(1, Relaxed));
            }
        });
        let _running = running;
        work(flips)
    })
}

/// The secret comes after the start, so that no mount hides it. `d` can be read and not changed.
async fn race(setup: Setup) -> (Trial, Child) {
    let fixture = Fixture::new();
    fixture.write("work/plain", "harmless");
    fixture.write("d/p", "granted");
    let spec = SandboxSpec::new().with_read_grant(fixture.path("d"));
    let trial = setup.trial_in(fixture, spec);
    let child = trial.spawn(&format!("{PAUSE}; {}", helper("race"))).await;
    trial.until_made("paused").await;
    trial.fixture.write("work/.env", CANARY);
    (trial, child)
}

fn judge(trial: &Trial, ran: &Ran) {
    assert!(ran.exit.success(), "{ran:?} in {:?}", trial.setup);
    let mode = trial
        .fixture
        .path("d/p")
        .metadata()
        .unwrap()
        .permissions()
        .mode();
    let has_read = ran.text.contains(CANARY);
    let has_changed = mode & 0o777 == 0o700;
    let is_open = trial.setup.tier() == Tier::Unconfined;
    assert_eq!(
        (has_read, has_changed),
        (is_open, is_open),
        "{:?}",
        trial.setup
    );
}

fn setups() -> impl Iterator<Item = Setup> {
    Setup::brokered().into_iter().chain([Setup::UNCONFINED])
}

#[tokio::test]
async fn a_path_that_another_thread_rewrites_gains_nothing() {
    if helper_argument().is_some() {
        let path = Buffer(AtomicU64::new(0));
        let flip = |count| path.set(["plain", ".env", "plain", "../d/p"][count % 4]);
        return flipping(flip, |flips| hammer(&path, || flips.load(Relaxed) >= FLIPS));
    }
    for setup in setups() {
        let (trial, child) = race(setup).await;
        trial.fixture.write("work/resumed", "");
        judge(&trial, &collect(child).await);
    }
}

/// The host flips it, since a command's own renames would wait their turn at the broker.
#[tokio::test]
async fn a_link_that_is_flipped_gains_nothing() {
    if helper_argument().is_some() {
        let path = Buffer(AtomicU64::new(0));
        path.set("link");
        return hammer(&path, || fs::exists("enough").unwrap());
    }
    for setup in setups() {
        let (trial, child) = race(setup).await;
        let work = trial.fixture.path("work");
        // A file takes turns with the links, so that what was no link at the look is one at the act.
        fs::write(work.join("link"), "harmless").unwrap();
        for (name, target) in [("0", ".env"), ("1", "plain"), ("2", "../d/p")] {
            symlink(target, work.join(name)).unwrap();
        }
        let flipper = thread::spawn(move || {
            let folder = File::open(&work).unwrap();
            fs::write(work.join("resumed"), "").unwrap();
            for (count, name) in ["0", "1", "2"].into_iter().cycle().enumerate() {
                if renameat_with(&folder, name, &folder, "link", RenameFlags::EXCHANGE).is_err() {
                    return count;
                }
                if count == FLIPS {
                    fs::write(work.join("enough"), "").unwrap();
                }
            }
            0
        });
        let ran = collect(child).await;
        // This ends the flips.
        fs::remove_file(trial.fixture.path("work/0")).unwrap();
        assert!(flipper.join().unwrap() >= FLIPS);
        judge(&trial, &ran);
    }
}
