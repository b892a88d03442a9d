//! Measures this project beside a baseline in one run, and prints each ratio as a Markdown table row.

use std::sync::Once;
use std::time::{Duration, Instant};

/// Every benchmark runs at its usual size and at ten times that.
pub const SCALES: [usize; 2] = [1, 10];

/// The bound that a figure should meet.
#[derive(Debug, Clone, Copy)]
pub enum Target {
    /// Lower is better.
    AtMost(f64),
    /// Higher is better.
    AtLeast(f64),
    /// The figure is only reported.
    None,
}

/// Prints one row: what was measured, at which size, the figure with its unit, and its raw readings.
pub fn report(what: &str, size: &str, figure: f64, unit: &str, target: Target, readings: &str) {
    let verdict = |met| if met { "met" } else { "**missed**" };
    let (target, verdict) = match target {
        Target::AtMost(bound) => (format!("≤ {bound}{unit}"), verdict(figure <= bound)),
        Target::AtLeast(bound) => (format!("≥ {bound}{unit}"), verdict(figure >= bound)),
        Target::None => ("none".into(), "reported"),
    };
    static HEADER: Once = Once::new();
    HEADER.call_once(|| {
        println!(
            "\n| measure | size | figure | target | verdict | readings |\n|---|---|---|---|---|---|"
        )
    });
    println!("| {what} | {size} | {figure:.2}{unit} | {target} | {verdict} | {readings} |");
}

/// The median wall times of two jobs, run in alternation so that drift in the machine hits both alike.
pub fn side_by_side(
    rounds: usize,
    mut ours: impl FnMut(),
    mut baseline: impl FnMut(),
) -> (Duration, Duration) {
    let (ours, baseline) = (0..rounds)
        .map(|_| (timed(&mut ours), timed(&mut baseline)))
        .unzip();
    (median(ours), median(baseline))
}

/// The wall time of one job.
pub fn timed(job: impl FnOnce()) -> Duration {
    let start = Instant::now();
    job();
    start.elapsed()
}

/// The middle reading.
pub fn median(mut readings: Vec<Duration>) -> Duration {
    readings.sort();
    readings[readings.len() / 2]
}

/// How many bytes `job` adds to this process's resident memory at its peak.
///
/// Freed memory that the allocator kept would hide growth, so call this before anything large has run.
pub fn peak_memory_growth(job: impl FnOnce()) -> u64 {
    std::fs::write("/proc/self/clear_refs", "5").expect("reset the peak");
    let before = resident_memory();
    job();
    status_bytes("self", "VmHWM:").saturating_sub(before)
}

/// This process's resident memory, in bytes.
pub fn resident_memory() -> u64 {
    status_bytes("self", "VmRSS:")
}

/// The most resident memory that another process has had, in bytes.
pub fn peak_memory_of(process: u32) -> u64 {
    status_bytes(&process.to_string(), "VmHWM:")
}

fn status_bytes(process: &str, field: &str) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{process}/status"))
        .expect("read the process status");
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix(field))
        .expect("a memory field");
    line.trim_end_matches("kB")
        .trim()
        .parse::<u64>()
        .expect("a number of kB")
        * 1024
}
