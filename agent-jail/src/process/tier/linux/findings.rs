//! Says which guarantees each tier's mechanisms add up to.

use rustix::process::getuid;

use super::landlock::Abi;
use crate::process::plan::Plan;
use crate::process::report::Guarantee::{self, *};
use crate::process::report::Scope;
use crate::process::tier::enforcer::Verdict;

/// What Landlock, seccomp and limits give by themselves. A gap comes without its cause.
pub fn of_baseline(plan: &Plan, abi: Abi, guarantee: Guarantee) -> Verdict {
    let gap = |gap: &str| Err(gap.into());
    match guarantee {
        Writes if abi.guards_truncation() => Ok("Landlock"),
        Writes => gap("before Linux 6.2, other files can be truncated"),
        Reads => Ok("Landlock"),
        DeniedPaths => gap("commands can read denied files in the workspace"),
        ReadOnlyPaths if plan.layout.writable.is_empty() && abi.guards_truncation() => {
            Ok("Landlock")
        }
        ReadOnlyPaths => gap("commands can change .git and the read-only paths"),
        Metadata => gap("commands can stat, chmod and touch the user's other files"),
        Network => Ok("seccomp refuses network sockets, even for loopback"),
        HostSockets if abi.guards_sockets() => Ok("Landlock"),
        HostSockets => Ok("seccomp refuses Unix sockets"),
        HostEnvironment => {
            Ok("an empty start, and Landlock keeps other processes' memory unreadable")
        }
        HostProcesses => gap("commands can list and renice the host's processes"),
        Signals if abi.guards_signals() => Ok("Landlock"),
        Signals => gap("before Linux 6.12, commands can signal the user's processes"),
        Cleanup => gap("a process that leaves its process group can live on"),
        SessionCleanup => gap("a process can live on if it calls setsid, or if the host is killed"),
        NewSecrets => gap("a running command can read a secret that is saved meanwhile"),
        CommandIsolation => Ok("a Landlock domain for each command"),
        MemoryLimit => Ok("RLIMIT_DATA, for each process"),
        CpuLimit => Ok("RLIMIT_CPU, for each process"),
        FileSizeLimit => Ok("RLIMIT_FSIZE"),
        ProcessLimit => gap("a command's processes cannot be counted"),
    }
}

/// What a broker and a reaper add to the baseline. A gap comes without its cause.
pub fn of_broker(plan: &Plan, abi: Abi, guarantee: Guarantee) -> Verdict {
    let gap = |gap: &str| Err(gap.into());
    let beneath = of_baseline(plan, abi, guarantee);
    match guarantee {
        Writes | Reads => Ok("the broker, behind Landlock"),
        DeniedPaths | NewSecrets => Ok("the broker judges each open"),
        ReadOnlyPaths => Ok("the broker judges each change"),
        Metadata => gap(
            "commands can stat and watch the user's other files and read their attributes, though not change them",
        ),
        Network | HostSockets => Ok("the broker connects only to the sandbox's own sockets"),
        HostEnvironment => Ok("an empty start, and the broker opens nothing of other processes'"),
        HostProcesses => {
            gap("commands can tell which processes exist, though not read or change them")
        }
        Signals => beneath.or(Ok("the broker judges each signal")),
        Cleanup | SessionCleanup => Ok("a subreaper that outlives the host"),
        CommandIsolation | MemoryLimit | CpuLimit | FileSizeLimit | ProcessLimit => beneath,
    }
}

/// `shared_proc` says why commands get the host's `/proc`, if they do.
pub fn of_namespaces(
    plan: &Plan,
    abi: Abi,
    scope: Scope,
    shared_proc: Option<&str>,
    guarantee: Guarantee,
) -> Verdict {
    let beneath = of_baseline(plan, abi, guarantee);
    match guarantee {
        Writes => beneath.or(Ok("Landlock and read-only mounts")),
        DeniedPaths => Ok("mounts over each path"),
        ReadOnlyPaths => beneath.or(Ok("read-only mounts")),
        Metadata => Ok("a private root"),
        Network => Ok("a network namespace"),
        HostSockets if !abi.guards_sockets() => {
            Ok("a private root, except for sockets in granted folders")
        }
        HostProcesses => shared_proc.map_or(Ok("a PID namespace"), |why| {
            Err(format!(
                "commands can list the host's processes, as the set-up {why}"
            ))
        }),
        Signals if scope == Scope::Command => beneath.or(Ok("a PID namespace")),
        Signals | Cleanup | SessionCleanup => Ok("a PID namespace"),
        ProcessLimit if getuid().is_root() => Err(
            "the kernel exempts root from RLIMIT_NPROC; run the host as an ordinary user".into(),
        ),
        ProcessLimit => Ok("RLIMIT_NPROC in a user namespace"),
        Reads | HostSockets | HostEnvironment | CommandIsolation | NewSecrets => beneath,
        MemoryLimit | CpuLimit | FileSizeLimit => beneath,
    }
}
