//! Python runs only a script in the jail, so that the code it ran can be read afterwards.

use agent_jail::process::Program;

use super::allowlist::name;
use super::failure::Failure;

/// The options that take no value and run no code. Any other is refused, so a new one is refused too.
const SWITCHES: &str = "bBdEIOPqRsStuvx";

pub(super) fn is_python(program: &Program) -> bool {
    is_interpreter(name(program.path())) || is_interpreter(name(program.real_path()))
}

/// `python`, `python3.13t` and `pypy3` are; `python3-config` and `python-lsp` are not.
fn is_interpreter(name: &str) -> bool {
    let version = name
        .strip_prefix("python")
        .or_else(|| name.strip_prefix("pypy"));
    version.is_some_and(|version| {
        let is_numbered = version.starts_with(|first: char| first.is_ascii_digit());
        matches!(version, "" | "w" | "-dbg") || is_numbered && !version.ends_with("-config")
    })
}

/// Reads the options as Python does, up to the script. What follows that belongs to the script.
pub(super) fn script(args: &[String]) -> Result<&str, Failure> {
    let mut args = args.iter().map(String::as_str);
    let script = loop {
        let arg = args.next().ok_or(Failure::NoScript)?;
        match arg.strip_prefix('-') {
            None | Some("") => break arg,
            Some("-") => break args.next().ok_or(Failure::NoScript)?,
            Some("-check-hash-based-pycs") => drop(args.next()),
            Some(cluster) => match cluster.trim_start_matches(|letter| SWITCHES.contains(letter)) {
                "" => {}
                "W" | "X" => drop(args.next()),
                joined if joined.starts_with(['W', 'X']) => {}
                _ => return Err(Failure::PythonOption(option(arg))),
            },
        }
    };
    if script == "-" {
        Err(Failure::PythonOption(script.into()))
    } else {
        Ok(script)
    }
}

/// The option at fault, without the code that may be joined to it.
fn option(arg: &str) -> String {
    if arg.starts_with("--") {
        return arg.split('=').next().unwrap_or(arg).into();
    }
    ['-']
        .into_iter()
        .chain(
            arg.chars()
                .skip(1)
                .find(|&letter| !SWITCHES.contains(letter)),
        )
        .collect()
}
