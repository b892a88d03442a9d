//! Refuses what no kernel could be given.

use std::ffi::OsStr;

use crate::process::command::Command;
use crate::process::error::SandboxError;
use crate::process::spec::SandboxSpec;

pub(in crate::process) fn check_spec(spec: &SandboxSpec) -> Result<(), SandboxError> {
    if let Some((limit, _)) = spec.limits().find(|(_, value)| *value == 0) {
        let advice = "lets nothing run; raise it, or leave it out for no limit";
        return Err(SandboxError::Invalid(format!(
            "a {limit:?} limit of 0 {advice}"
        )));
    }
    spec.inherited_env()
        .try_for_each(|name| check_variable(name.as_ref(), "".as_ref()))
}

pub(in crate::process) fn check_command(command: &Command) -> Result<(), SandboxError> {
    if let Some(index) = command.args.iter().position(|arg| has_nul(arg)) {
        return Err(SandboxError::Invalid(format!(
            "argument {} contains a NUL byte",
            index + 1
        )));
    }
    let mut variables = command.env.iter();
    variables.try_for_each(|(name, value)| check_variable(name, value))
}

fn check_variable(name: &OsStr, value: &OsStr) -> Result<(), SandboxError> {
    let name = name.to_string_lossy();
    if name.is_empty() || name.contains(['=', '\0']) || has_nul(value) {
        // What follows an `=` is probably the value.
        return Err(SandboxError::Invalid(format!(
            "the variable {:?} needs a name without `=` or NUL, and a value without NUL",
            name.split('=').next().unwrap_or_default()
        )));
    }
    Ok(())
}

fn has_nul(text: &OsStr) -> bool {
    text.as_encoded_bytes().contains(&0)
}
