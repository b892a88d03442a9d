//! What a sandboxed command costs: its start, beside bubblewrap and from a large host, its output, and its broker.
//!
//! Name `leaks`, `bubblewrap`, `workspace`, `host` or `output` to run only those, and for the broker `cargo`, `grep`,
//! `git`, `npm` or `sessions`.

mod broker;
mod bubblewrap;
mod jobs;
mod leaks;
mod starts;

use std::hint::black_box;
use std::io::{Read, Write};
use std::process::{self, Stdio};
use std::{env, io};

use agent_core::Toolbox;
use agent_core::message::ToolCall;
use agent_tools::command::{ShellSettings, run_shell};
use benches::{SCALES, Target, peak_memory_growth, report, side_by_side};
use serde_json::json;

use self::jobs::{runtime, sandbox, sandboxed_true, workspace};

const ROUNDS: usize = 300;
const MIB: usize = 1 << 20;
/// Set, to the MiB that it should hold, for a copy of this program that plays a host.
const HOST_MIB: &str = "BENCH_HOST_MIB";
/// Set, to the MB that a command should print, for a copy whose allocator has nothing freed to reuse.
const PRINTED_MB: &str = "BENCH_PRINTED_MB";

fn main() {
    if let Ok(mb) = env::var(PRINTED_MB) {
        return print_memory_growth(mb.parse().expect("a number of MB"));
    }
    if let Ok(mib) = env::var(HOST_MIB) {
        return serve(mib.parse().expect("a number of MiB"));
    }
    let names: Vec<_> = env::args()
        .skip(1)
        .filter(|arg| !arg.starts_with('-'))
        .collect();
    let run = |name: &str, sizes: &[usize], measure: fn(usize)| {
        if names.is_empty() || names.iter().any(|wanted| wanted == name) {
            sizes.iter().copied().for_each(measure);
        }
    };
    let scaled = |size: usize| SCALES.map(|scale| size * scale);
    run("leaks", &[10_000], leaks::after_commands);
    run("bubblewrap", &scaled(50), starts::beside_bubblewrap);
    run(
        "workspace",
        &scaled(2000),
        starts::beside_an_empty_workspace,
    );
    run("host", &[205, 2048], beside_a_small_host);
    run("output", &scaled(1000), memory_for_output);
    run("cargo", &scaled(2), broker::cargo_build);
    run("grep", &scaled(10_000), broker::grep);
    run("git", &scaled(1000), broker::git_status);
    run("npm", &scaled(3), broker::npm_test);
    run("sessions", &[64], broker::sessions_at_once);
}

fn this_program(variable: &str, value: usize) -> process::Command {
    let mut copy = process::Command::new(env::current_exe().expect("this program"));
    copy.env(variable, value.to_string());
    copy
}

fn beside_a_small_host(mib: usize) {
    let mut hosts = [mib, 0].map(|mib| {
        this_program(HOST_MIB, mib)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("a host")
    });
    let ask = |host: &mut process::Child| {
        host.stdin
            .as_mut()
            .expect("a pipe")
            .write_all(b"?")
            .expect("a request");
        host.stdout
            .as_mut()
            .expect("a pipe")
            .read_exact(&mut [0])
            .expect("an answer");
    };
    let [large, small] = &mut hosts;
    let (large, small) = side_by_side(ROUNDS, || ask(large), || ask(small));
    hosts
        .iter_mut()
        .for_each(|host| assert!(host.wait().expect("an exit").success()));
    report(
        "Sandboxed `/bin/true`, time in a large host against a small one",
        &format!("{mib} MiB resident"),
        large.div_duration_f64(small),
        "×",
        Target::AtMost(1.5),
        &format!("{large:.2?} against {small:.2?}"),
    );
}

/// Holds `mib` of touched memory, and runs one command for each byte of input.
fn serve(mib: usize) {
    let ballast = black_box(vec![1u8; mib * MIB]);
    let root = workspace(50, 20);
    let mut run = sandboxed_true(root.path());
    while io::stdin().read_exact(&mut [0]).is_ok() {
        run();
        io::stdout().write_all(b"\n").expect("an answer");
    }
    drop(black_box(ballast));
}

fn memory_for_output(mb: usize) {
    let printed = this_program(PRINTED_MB, mb)
        .stderr(Stdio::inherit())
        .output()
        .expect("a copy")
        .stdout;
    let growth: f64 = String::from_utf8_lossy(&printed)
        .parse()
        .expect("a number of bytes");
    report(
        "Output of `run_shell`, memory added to the host",
        &format!("{mb} MB"),
        growth / 1e6,
        " MB",
        Target::AtMost(8.0),
        &format!("{growth} bytes at the peak"),
    );
}

fn print_memory_growth(mb: usize) {
    let (root, runtime) = (workspace(1, 20), runtime());
    let shell = run_shell(&sandbox(root.path()), ShellSettings::default()).expect("bash");
    let toolbox = Toolbox::new().with_tool(shell).expect("a toolbox");
    let command = format!(
        "yes 'Compiling a crate with a long name v1.2.3' | head -c {mb}MB; echo; echo the end"
    );
    let call = ToolCall::new("run_shell", json!({"command": command, "timeout": 300}));
    let growth = peak_memory_growth(|| {
        let result = runtime.block_on(toolbox.call(&call));
        assert!(
            result.text().starts_with("[exit: 0]") && result.text().contains("the end"),
            "{result:?}"
        );
    });
    print!("{growth}");
}
