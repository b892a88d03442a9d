//! A command under a reaper and a broker, from its start to its end.

use std::io;
use std::ops::ControlFlow;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, mpsc};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{Shutdown, shutdown};
use rustix::process::{Pid, Signal};

use super::broker::{
    self, Broker, Files, Loopback, Membership, Network, Reapers, StandInFolder, TmpLinks, View,
};
use super::landlock::Ruleset;
use super::spawn::{self, Confinement, Exited, Failed, Handover, Reaper, Run};
use crate::process::command::Command;
use crate::process::error::SandboxError;
use crate::process::guard::Guard;
use crate::process::running::leader::Status;
use crate::process::running::processes::Processes;
use crate::process::running::procfs::Procfs;
use crate::process::running::streams::Stdio;

/// All that the broker's thread needs.
pub struct Launch {
    /// The broker's own Landlock domain, inside which the command's lies.
    pub broker_ruleset: Ruleset,
    pub confinement: Confinement,
    pub handover: Handover,
    /// Absent in a dry run.
    pub command: Option<(Command, Stdio)>,
    pub view: View,
    pub guard: Arc<Guard>,
    pub loopback: Arc<Loopback>,
    pub session: Reapers,
}

/// The host's side of a reaper.
pub struct ReapedCommand {
    reaper: Pid,
    socket: OwnedFd,
    exited: Option<Exited>,
    is_over: bool,
    tmp_links: TmpLinks,
    _stand_in_folder: Arc<StandInFolder>,
}

impl ReapedCommand {
    pub fn start(
        launch: Launch,
        tmp_links: TmpLinks,
        stand_in_folder: Arc<StandInFolder>,
    ) -> Result<Self, Failed> {
        let (tell, told) = mpsc::channel();
        broker::spawn_thread(move || launch.run(&tell))
            .map_err(SandboxError::os("start a thread"))?;
        let started = told
            .recv()
            .map_err(io::Error::other)
            .map_err(SandboxError::os("start the broker"));
        let (reaper, socket) = started?.inspect_err(|_| tmp_links.remove())?;
        Ok(Self {
            reaper,
            socket,
            exited: None,
            is_over: false,
            tmp_links,
            _stand_in_folder: stand_in_folder,
        })
    }

    /// Waits for a command that was given nothing to run.
    pub fn finish_dry_run(mut self) -> Result<(), Failed> {
        let _ = retry_on_intr(|| poll(&mut [PollFd::new(&self.socket, PollFlags::IN)], None));
        spawn::judge_dry_run(self.status().ok().flatten())
    }

    fn listen(&mut self) {
        while !self.is_over {
            match Exited::receive(self.socket.as_fd()) {
                Err(Errno::AGAIN) => return,
                Ok(Some(exited)) => {
                    self.exited = Some(exited);
                    self.is_over = !exited.left_any;
                }
                Ok(None) | Err(_) => self.is_over = true,
            }
        }
        self.tmp_links.remove();
    }
}

impl Processes for ReapedCommand {
    fn exit_signal(&self) -> Option<BorrowedFd<'_>> {
        Some(self.socket.as_fd())
    }

    fn status(&mut self) -> io::Result<Option<Status>> {
        self.listen();
        match self.exited {
            None if self.is_over => Err(io::Error::other("the process that watched it was killed")),
            exited => Ok(exited.map(|exited| exited.status)),
        }
    }

    fn any_left(&mut self) -> bool {
        self.listen();
        !self.is_over
    }

    fn signal(&mut self, signal: Signal) {
        if signal == Signal::KILL {
            let _ = shutdown(&self.socket, Shutdown::Write);
            return;
        }
        let reaper = self.reaper;
        let _ = Procfs::of_host().and_then(|proc| {
            proc.search_descendants(reaper, |process| {
                // Once the reaper has ended, its id may be anyone's.
                if !self.any_left() {
                    return Ok(ControlFlow::Break(()));
                }
                process.signal(signal);
                Ok(ControlFlow::Continue(()))
            })
        });
    }
}

impl Drop for ReapedCommand {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        self.tmp_links.remove();
    }
}

type Started = Result<(Pid, OwnedFd), Failed>;

impl Launch {
    /// Puts the calling thread in the broker's Landlock domain, starts the command from it, and serves as its broker.
    fn run(self, tell: &mpsc::Sender<Started>) {
        let session = self.session.clone();
        let (reaper, mut broker) = match self.start() {
            Ok(started) => started,
            Err(failed) => return drop(tell.send(Err(failed))),
        };
        session.all().insert(reaper.pid());
        let socket = reaper
            .socket()
            .try_clone_to_owned()
            .map_err(SandboxError::os("copy a socket"));
        let has_started = socket.is_ok();
        let started = socket.map(|socket| (reaper.pid(), socket));
        drop(tell.send(started.map_err(Failed::from)));
        if has_started {
            broker.serve(None);
        }
        session.all().remove(&reaper.pid());
    }

    fn start(self) -> Result<(Reaper, Broker), Failed> {
        let Self {
            broker_ruleset,
            confinement,
            handover,
            command,
            view,
            guard,
            loopback,
            session,
        } = self;
        spawn::restrict_this_thread(&broker_ruleset)?;
        spawn::drop_capabilities().map_err(SandboxError::os("drop capabilities"))?;
        let run = command
            .as_ref()
            .map(|(command, stdio)| Run::new(command, stdio));
        Reaper::start(&confinement, run.as_ref(), &handover, |reaper, until| {
            let [listener, root] = broker::receive_listener(handover.receiver(), Some(until))?;
            let files = Files::new(
                view,
                root,
                guard,
                Membership::Descendants { reaper, session },
            )?;
            let mut broker = Broker::new(listener, files, Some(Network::new(loopback, reaper)))?;
            broker.serve(Some(until));
            Ok(broker)
        })
    }
}
