//! Stands in for the `kernel` module on systems that have no sandbox. None of its types has a value.

use std::net::TcpListener;

use super::layout::Layout;
use super::tree::{Stdio, Tree};
use super::{Command, Report, SandboxError, SandboxSpec};

#[derive(Debug)]
pub(super) enum Kernel {}

impl Kernel {
    pub fn probe(
        _: &Layout,
        _: &SandboxSpec,
        _: super::builder::Ceiling,
    ) -> Result<Self, SandboxError> {
        use std::env::consts::{ARCH, OS};
        Err(SandboxError::Unsupported(format!("this is {OS} on {ARCH}")))
    }

    pub fn why_no_namespaces(&self) -> Option<&str> {
        match *self {}
    }

    pub fn report(&self, _: &Layout) -> Report {
        match *self {}
    }

    pub fn start(
        &self,
        _: &Layout,
        _: &Command,
        _: Stdio,
    ) -> Result<(Tree, Option<TcpListener>), SandboxError> {
        match *self {}
    }
}

pub(super) enum PidNamespace {}

impl PidNamespace {
    pub fn terminate_members(&self) -> Option<()> {
        match *self {}
    }

    pub fn has_members(&self) -> Option<bool> {
        match *self {}
    }
}
