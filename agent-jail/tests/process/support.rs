//! A workspace with a neighbour, the tiers, and ways to run a script or a test.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, process};

use agent_jail::fs::Jail;
use agent_jail::process::{
    Child, Command, Exit, Guarantee, Sandbox, SandboxBuilder, SandboxSpec, Tier, Trust,
};
use rustix::thread::UnshareFlags;
use tempfile::TempDir;

pub const CANARY: &str = "canary-7f3a";
const HELPER: &str = "SANDBOX_TEST_HELPER";
const RERUN: &str = "SANDBOX_TEST_RERUN";

/// The folders `work` and `outside`, and the file `outside/canary`.
pub struct Fixture {
    root: TempDir,
}

impl Fixture {
    pub fn new() -> Self {
        let fixture = Self {
            root: tempfile::tempdir().unwrap(),
        };
        fs::create_dir(fixture.path("work")).unwrap();
        fixture.write("outside/canary", CANARY);
        fixture
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.root.path().canonicalize().unwrap().join(relative)
    }

    pub fn write(&self, relative: &str, text: &str) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap()
    }

    pub fn builder(&self) -> SandboxBuilder {
        Sandbox::builder(&Jail::open(self.path("work")).unwrap())
    }

    pub fn full(&self, spec: SandboxSpec) -> Sandbox {
        in_full(self.builder().spec(spec))
    }

    pub fn both_tiers(&self, spec: SandboxSpec) -> [Sandbox; 2] {
        let baseline = accepting_baseline(self.builder().spec(spec.clone())).without_namespaces();
        [self.full(spec), baseline.build().unwrap()]
    }

    pub fn all_tiers(&self) -> [Sandbox; 3] {
        let [full, baseline] = self.both_tiers(SandboxSpec::new());
        [
            full,
            baseline,
            self.builder().dangerously_build_unconfined().unwrap(),
        ]
    }

    /// Whether any process that a script started after `HOLD_LOCK` is still alive.
    pub fn lock_is_held(&self) -> bool {
        File::open(self.path("work/lock"))
            .unwrap()
            .try_lock()
            .is_err()
    }
}

/// A sandbox with no gap, or in a container with only the broker's.
pub fn in_full(builder: SandboxBuilder) -> Sandbox {
    let built = match has_namespaces() {
        true => builder.build(),
        false => builder.accept_container().build(),
    };
    built.unwrap()
}

/// Accepts the gaps that the baseline has on this kernel. Before Linux 6.2, `Writes` is one.
pub fn accepting_baseline(builder: SandboxBuilder) -> SandboxBuilder {
    match landlock_abi() {
        ..3 => builder.accept_baseline().accept(Guarantee::Writes),
        3.. => builder.accept_baseline(),
    }
}

/// The tier that this machine should give.
pub fn best_tier() -> Tier {
    if has_namespaces() {
        Tier::Namespaces
    } else {
        Tier::Broker
    }
}

/// What a command is told of a file that is out of its reach.
pub fn out_of_reach() -> &'static str {
    if has_namespaces() {
        "No such file"
    } else {
        "Permission denied"
    }
}

pub const HOLD_LOCK: &str = "exec 9>lock; flock 9";

#[derive(Debug)]
pub struct Ran {
    pub exit: Exit,
    /// Both outputs.
    pub text: String,
}

pub fn bash(sandbox: &Sandbox, script: &str) -> Command {
    Command::new(&sandbox.program("bash", Trust::System).unwrap()).args(["-c", script])
}

pub async fn finish(sandbox: &Sandbox, command: Command) -> Ran {
    collect(sandbox.spawn(command).await.unwrap()).await
}

pub async fn collect(mut child: Child) -> Ran {
    let mut bytes = Vec::new();
    let hung = tokio::time::sleep(Duration::from_secs(120));
    let exit = child
        .communicate(hung, |_, chunk| bytes.extend_from_slice(chunk))
        .await
        .unwrap();
    let ran = Ran {
        exit,
        text: String::from_utf8_lossy(&bytes).into(),
    };
    assert!(!exit.stopped, "it hung: {ran:?}");
    ran
}

pub async fn run(sandbox: &Sandbox, script: &str) -> Ran {
    finish(sandbox, bash(sandbox, script)).await
}

/// The output of a script that must succeed at every step.
pub async fn succeeds(sandbox: &Sandbox, script: &str) -> String {
    let ran = run(sandbox, &format!("set -e; {script}")).await;
    assert!(
        ran.exit.success(),
        "{script}: {ran:?} in {:?}",
        sandbox.report().tier()
    );
    ran.text
}

pub async fn fails(sandbox: &Sandbox, script: &str, because: &str) {
    let ran = run(sandbox, script).await;
    assert!(
        !ran.exit.success() && ran.text.contains(because),
        "{script}: {ran:?}"
    );
}

/// A script that runs Python `code`, which has no single quote.
pub fn python(code: &str) -> String {
    format!("python3 -Sc 'import ctypes, os, socket, sys\n{code}'")
}

/// A script that runs the calling test again, in which [`helper_argument`] then gives `argument`.
///
/// This does what bash cannot, with no other program. The sandbox must grant this one.
pub fn helper(argument: &str) -> String {
    let program = env::current_exe().unwrap();
    let test = std::thread::current();
    let program = program.display();
    let test = test.name().unwrap();
    format!("{HELPER}='{argument}' '{program}' --nocapture --exact {test}")
}

pub fn helper_argument() -> Option<String> {
    env::var(HELPER).ok()
}

pub async fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "never happened: {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

/// A command that runs the calling test alone in a new process, or `None` in that process.
pub fn rerun(wrapper: &[&str]) -> Option<process::Command> {
    env::var_os(RERUN).is_none().then(|| {
        let mut command = process::Command::new("env");
        command
            .args(wrapper)
            .arg(env::current_exe().unwrap())
            .env(RERUN, "1");
        command.args([
            "--include-ignored",
            "--exact",
            std::thread::current().name().unwrap(),
        ]);
        command
    })
}

/// Like [`rerun`], after `mounts` has run in a mount namespace of the new process's own.
pub fn rerun_after(mounts: &str) -> Option<process::Command> {
    rerun(&[
        "unshare",
        "--mount",
        "sh",
        "-c",
        &format!("{mounts} && exec \"$@\""),
        "sh",
    ])
}

pub fn assert_passes(tests: &mut process::Command) {
    let output = tests.output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success() && !said.contains(" 0 passed"),
        "{said}"
    );
}

pub fn names_in(folder: impl AsRef<Path>) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names: Vec<_> = entries
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

#[allow(unsafe_code, reason = "`std` would open the file first")]
pub fn truncate(path: &str, length: i64) -> rustix::io::Result<()> {
    let path = std::ffi::CString::new(path).unwrap();
    // SAFETY: the kernel only reads the string.
    match unsafe { libc::truncate(path.as_ptr(), length) } {
        0 => Ok(()),
        _ => Err(rustix::io::Errno::from_io_error(&std::io::Error::last_os_error()).unwrap()),
    }
}

/// How many threads sandboxes have in this process.
pub fn sandbox_threads() -> usize {
    let names = names_in("/proc/self/task").into_iter();
    let names = names.flat_map(|task| fs::read_to_string(format!("/proc/self/task/{task}/comm")));
    names.filter(|name| name.starts_with("sandbox-")).count()
}

/// Asks the kernel and not the sandbox, whose choice of a tier is under test.
#[allow(unsafe_code, reason = "only a new process can ask")]
pub fn has_namespaces() -> bool {
    static ANSWER: std::sync::OnceLock<bool> = std::sync::OnceLock::new();
    *ANSWER.get_or_init(|| {
        let flags = UnshareFlags::NEWUSER | UnshareFlags::NEWNS;
        let mut probe = process::Command::new("true");
        // SAFETY: the child makes one system call, and keeps its descriptors.
        unsafe { probe.pre_exec(move || Ok(rustix::thread::unshare_unsafe(flags)?)) };
        probe.status().is_ok()
    })
}

/// The kernel's version of Landlock.
#[allow(unsafe_code, reason = "this call has no safe form")]
pub fn landlock_abi() -> u32 {
    const ASK_VERSION: libc::c_long = 1;
    let call = libc::SYS_landlock_create_ruleset;
    // SAFETY: with this flag the kernel reads no memory.
    let version = unsafe { libc::syscall(call, 0_usize, 0_usize, ASK_VERSION) };
    version.try_into().expect("the kernel has Landlock")
}
