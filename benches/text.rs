//! Truncation against itself on a smaller input, and capture against `memcpy`.

use std::fmt::Write;
use std::hint::black_box;

use agent_core::text::{Capture, Keep, Limit, Redactor, Spills, truncate};
use benches::{SCALES, Target, peak_memory_growth, report, side_by_side};

const MB: usize = 1_000_000;
const CAP: usize = 30_000;
/// What one read of a pipe gives at most.
const READ: usize = 64 * 1024;

fn main() {
    let redactor = Redactor::new();
    for key in [
        "first-provider-key-0123456789",
        "second-provider-key-9876543210",
        "hunter2-database",
    ] {
        redactor.register(key);
    }
    SCALES
        .into_iter()
        .for_each(|scale| capture_memory(scale, &redactor));
    SCALES.into_iter().for_each(truncation);
    for scale in SCALES {
        let log = build_log(scale * 20 * MB, false);
        capture_speed("Capture of a build log", &log, 0.25, || Capture::new(CAP));
        capture_speed("Capture with redaction", &log, 0.1, || {
            Capture::new(CAP).redact(&redactor)
        });
        let log = build_log(scale * 20 * MB, true);
        capture_speed("Capture of a coloured build log", &log, 0.25, || {
            Capture::new(CAP)
        });
        capture_speed("Capture with colour and redaction", &log, 0.12, || {
            Capture::new(CAP).redact(&redactor)
        });
    }
}

fn truncation(scale: usize) {
    let (large, small) = (
        "é語 text\n".repeat(scale * 100 * MB / 11),
        "é語 text\n".repeat(MB / 11),
    );
    let cut = |text: &str| {
        (0..1000).for_each(|_| {
            drop(black_box(truncate(
                black_box(text),
                Limit::Bytes(CAP),
                Keep::Middle,
            )))
        });
    };
    let (ours, baseline) = side_by_side(21, || cut(&large), || cut(&small));
    let readings = format!("{:.2?} against {:.2?}", ours / 1000, baseline / 1000);
    let (size, ratio) = (
        format!("{} MB", scale * 100),
        ours.div_duration_f64(baseline),
    );
    report(
        "Truncation by bytes, time against 1 MB",
        &size,
        ratio,
        "×",
        Target::AtMost(2.0),
        &readings,
    );
}

fn capture_speed(what: &str, log: &[u8], target: f64, new: impl Fn() -> Capture) {
    let mut copy = vec![1; log.len()];
    let (ours, memcpy) = side_by_side(
        11,
        || run(new(), log, 1),
        || black_box(&mut copy).copy_from_slice(black_box(log)),
    );
    let [ours, memcpy] = [ours, memcpy].map(|time| log.len() as f64 / time.as_secs_f64() / 1e9);
    let (what, size) = (
        format!("{what}, speed against `memcpy`"),
        format!("{} MB", log.len() / MB),
    );
    let readings = format!("{ours:.2} GB/s against {memcpy:.2} GB/s");
    report(
        &what,
        &size,
        ours / memcpy,
        "×",
        Target::AtLeast(target),
        &readings,
    );
}

fn capture_memory(scale: usize, redactor: &Redactor) {
    let log = build_log(MB, true);
    let capture = || Capture::new(CAP).redact(redactor).spill(&Spills::new());
    let growth = peak_memory_growth(|| run(capture(), &log, scale * 1000));
    let (what, size) = (
        "Capture with redaction and spill, peak memory",
        format!("{scale} GB"),
    );
    report(
        what,
        &size,
        growth as f64 / MB as f64,
        " MB",
        Target::AtMost(4.0),
        &format!("{growth} bytes"),
    );
}

fn run(mut capture: Capture, log: &[u8], times: usize) {
    (0..times)
        .flat_map(|_| log.chunks(READ))
        .for_each(|read| capture.push(read));
    assert!(black_box(capture.finish()).truncated);
}

/// What compilers and test runners print: to a pipe or, if `coloured`, to a terminal.
fn build_log(bytes: usize, coloured: bool) -> Vec<u8> {
    const NAMES: [&str; 6] = [
        "serde_json",
        "task-runner",
        "hyper-util",
        "disk_cache",
        "regex-syntax",
        "log",
    ];
    let (bold, plain) = if coloured {
        ("\x1b[1m\x1b[32m", "\x1b[0m")
    } else {
        ("", "")
    };
    let mut random = fastrand::Rng::with_seed(1);
    let mut log = String::with_capacity(bytes + 1000);
    while log.len() < bytes {
        let (name, n) = (NAMES[random.usize(..NAMES.len())], random.u32(..2000));
        match random.u32(..100) {
            0..30 => writeln!(log, "{bold}   Compiling{plain} {name} v1.{n}.0 (/home/dev/project/crates/{name})"),
            30..55 => writeln!(log, "test {name}::tests::handles_case_{n} ... {bold}ok{plain}"),
            55..85 => writeln!(log, "cc -O2 -Wall -fPIC -Iinclude -Ivendor/{name} -c src/{name}/unit{n}.c -o build/unit{n}.o"),
            85..95 => writeln!(
                log,
                "{bold}warning{plain}: unused variable ‘x{n}’\n  --> src/{name}.rs:{n}:9\n   |\n   |     let x{n} = next();"
            ),
            95..97 => writeln!(log, "Downloading https://example.com/{name}/{n}.tar.gz"),
            97..99 => write!(log, "    Building [=====>      ] {n}/2000: {name}\r"),
            _ => write!(log, "{}", "Waiting for the lock on the build directory\n".repeat(5)),
        }
        .expect("write to a string");
    }
    log.into_bytes()
}
