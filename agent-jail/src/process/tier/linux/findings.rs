//! Says which guarantees the mechanisms that work add up to.

use rustix::process::getuid;

use super::Kernel;
use crate::process::plan::Layout;
use crate::process::{Finding, Guarantee, Report, Tier};

impl Kernel {
    pub fn report(&self, layout: &Layout) -> Report {
        let finding = |guarantee| {
            let verdict = self.judge(guarantee, layout);
            Finding {
                guarantee,
                enforced: verdict.is_ok(),
                reason: verdict.map_or_else(|gap| gap, Into::into),
            }
        };
        Report {
            tier: if self.namespaces.is_ok() {
                Tier::Namespaces
            } else {
                Tier::Baseline
            },
            findings: Guarantee::all_of(&self.spec).map(finding).collect(),
        }
    }

    /// Gives the mechanism, or the gap and its cause.
    fn judge(&self, guarantee: Guarantee, layout: &Layout) -> Result<&'static str, String> {
        use Guarantee::*;
        let namespaces = self.namespaces.as_ref();
        let by = |mechanism, gap| {
            namespaces
                .map(|_| mechanism)
                .map_err(|why| format!("{gap}, as {why}"))
        };
        match guarantee {
            Writes if self.abi.guards_truncation() => Ok("Landlock"),
            Writes => by(
                "Landlock and read-only mounts",
                "before Linux 6.2, other files can be truncated",
            ),
            Reads => Ok("Landlock"),
            DeniedPaths => by(
                "mounts over each path",
                "commands can read denied files in the workspace",
            ),
            ReadOnlyPaths if layout.writable.is_empty() && self.abi.guards_truncation() => {
                Ok("Landlock")
            }
            ReadOnlyPaths => by(
                "read-only mounts",
                "commands can change .git and the read-only paths",
            ),
            Metadata => by(
                "a private root",
                "commands can stat, chmod and touch the user's other files",
            ),
            Network if namespaces.is_ok() => Ok("a network namespace"),
            Network => Ok("seccomp refuses network sockets, even for loopback"),
            HostSockets if self.abi.guards_sockets() => Ok("Landlock"),
            HostSockets if namespaces.is_ok() => {
                Ok("a private root, except for sockets in granted folders")
            }
            HostSockets => Ok("seccomp refuses Unix sockets"),
            HostEnvironment => {
                Ok("an empty start, and Landlock keeps other processes' memory unreadable")
            }
            HostProcesses => match namespaces
                .ok()
                .and_then(|namespaces| namespaces.shared_proc.as_ref())
            {
                Some(why) => Err(format!(
                    "commands can list the host's processes, as the set-up {why}"
                )),
                None => by(
                    "a PID namespace",
                    "commands can list and renice the host's processes",
                ),
            },
            Signals if self.abi.guards_signals() => Ok("Landlock"),
            Signals => by(
                "a PID namespace",
                "before Linux 6.12, commands can signal the user's processes",
            ),
            Cleanup => by(
                "a PID namespace",
                "a process that leaves its process group can live on",
            ),
            MemoryLimit => Ok("RLIMIT_DATA, for each process"),
            CpuLimit => Ok("RLIMIT_CPU, for each process"),
            FileSizeLimit => Ok("RLIMIT_FSIZE"),
            ProcessLimit if getuid().is_root() => Err(
                "the kernel exempts root from RLIMIT_NPROC; run the host as an ordinary user"
                    .into(),
            ),
            ProcessLimit => by(
                "RLIMIT_NPROC in a user namespace",
                "a command's processes cannot be counted",
            ),
        }
    }
}
