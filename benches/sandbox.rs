//! What a sandboxed command costs: its start, beside bubblewrap and from a large host, and its output.

use std::future::pending;
use std::hint::black_box;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{self, Stdio};
use std::time::Duration;
use std::{env, fs, io};

use agent_core::Toolbox;
use agent_core::message::ToolCall;
use agent_jail::fs::Jail;
use agent_jail::process::{Command, Sandbox, Trust};
use agent_tools::command::{ShellSettings, run_shell};
use benches::{SCALES, Target, peak_memory_growth, report, side_by_side};
use serde_json::json;
use tempfile::TempDir;
use tokio::runtime::Runtime;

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
    SCALES
        .into_iter()
        .for_each(|scale| beside_bubblewrap(50 * scale));
    [205, 2048].into_iter().for_each(beside_a_small_host);
    SCALES
        .into_iter()
        .for_each(|scale| memory_for_output(1000 * scale));
}

fn this_program(variable: &str, value: usize) -> process::Command {
    let mut copy = process::Command::new(env::current_exe().expect("this program"));
    copy.env(variable, value.to_string());
    copy
}

/// A repository with a secret, and 20 files in each of `folders`.
fn workspace(folders: usize) -> TempDir {
    let root = tempfile::tempdir().expect("a workspace");
    fs::create_dir(root.path().join(".git")).expect("a folder");
    fs::write(root.path().join(".env"), "KEY=secret\n").expect("a file");
    for number in 0..folders {
        let folder = root
            .path()
            .join(format!("crate{}/module{number}", number / 10));
        fs::create_dir_all(&folder).expect("a folder");
        (0..20).for_each(|file| fs::write(folder.join(format!("{file}.rs")), "").expect("a file"));
    }
    root
}

fn runtime() -> Runtime {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .expect("a runtime")
}

/// A sandbox with every guarantee enforced.
fn sandbox(workspace: &Path) -> Sandbox {
    Sandbox::builder(&Jail::open(workspace).expect("a jail"))
        .build()
        .expect("a full sandbox")
}

/// A job that runs `/bin/true` to its end.
fn sandboxed_true(workspace: &Path) -> impl FnMut() + use<> {
    let sandbox = sandbox(workspace);
    let (program, runtime) = (
        sandbox.program("/bin/true", Trust::System).expect("true"),
        runtime(),
    );
    move || {
        runtime.block_on(async {
            let mut child = sandbox
                .spawn(Command::new(&program))
                .await
                .expect("a start");
            assert!(
                child
                    .communicate(pending(), |_, _| ())
                    .await
                    .expect("an exit")
                    .success()
            );
        });
    }
}

/// What the sandbox hides in `/etc`: for root, password hashes and the like.
fn hidden_in_etc(workspace: &Path) -> Vec<PathBuf> {
    let (sandbox, mut table) = (sandbox(workspace), Vec::new());
    let cat =
        Command::new(&sandbox.program("cat", Trust::System).expect("cat")).arg("/proc/self/mounts");
    runtime().block_on(async {
        let mut child = sandbox.spawn(cat).await.expect("a start");
        child
            .communicate(pending(), |_, bytes| table.extend(bytes))
            .await
            .expect("an exit");
    });
    let table = String::from_utf8(table).expect("text");
    let masks = table
        .lines()
        .filter_map(|line| line.split(' ').nth(1).filter(|_| line.contains(" tmpfs ")));
    masks
        .filter(|path| path.starts_with("/etc/"))
        .map(PathBuf::from)
        .collect()
}

/// Bubblewrap gets the same namespaces and mounts. It is spared Landlock, seccomp and the search for secrets.
fn bubblewrapped_true(workspace: &Path, scratch: &Path) -> impl FnMut() {
    let mut bwrap = process::Command::new("bwrap");
    bwrap
        .args("--unshare-user --unshare-pid --unshare-net --unshare-ipc --cap-drop ALL".split(' '));
    bwrap.args(
        "--die-with-parent --new-session --clearenv --proc /proc --dev /dev --tmpfs /dev/shm"
            .split(' '),
    );
    for folder in ["/usr", "/etc", "/bin", "/sbin", "/lib", "/lib64"] {
        match fs::read_link(folder) {
            Ok(target) => bwrap.arg("--symlink").arg(target).arg(folder),
            Err(_) => bwrap.args(["--ro-bind-try", folder, folder]),
        };
    }
    for private in ["/tmp", "/home"] {
        bwrap.arg("--bind").arg(scratch).arg(private);
    }
    bwrap
        .arg("--bind")
        .args([workspace; 2])
        .arg("--chdir")
        .arg(workspace);
    bwrap.arg("--ro-bind").args([&workspace.join(".git"); 2]);
    for path in hidden_in_etc(workspace)
        .into_iter()
        .chain([workspace.join(".env")])
    {
        bwrap
            .args(if path.is_dir() {
                &["--tmpfs"][..]
            } else {
                &["--ro-bind", "/dev/null"]
            })
            .arg(path);
    }
    bwrap.arg("/bin/true");
    move || assert!(bwrap.output().expect("install bubblewrap").status.success())
}

fn beside_bubblewrap(folders: usize) {
    let (root, scratch) = (workspace(folders), tempfile::tempdir().expect("a folder"));
    // A folder that changed in the last 3 seconds is listed again for each command.
    std::thread::sleep(Duration::from_secs(4));
    let (ours, theirs) = side_by_side(
        ROUNDS,
        sandboxed_true(root.path()),
        bubblewrapped_true(root.path(), scratch.path()),
    );
    report(
        "Sandboxed `/bin/true`, time against bubblewrap",
        &format!("{} files in {folders} folders", 20 * folders),
        ours.div_duration_f64(theirs),
        "×",
        Target::AtMost(0.5),
        &format!("{ours:.2?} against {theirs:.2?}"),
    );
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
    let root = workspace(50);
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
    let (root, runtime) = (workspace(1), runtime());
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
