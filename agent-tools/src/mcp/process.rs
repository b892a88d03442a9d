//! Watches the server's process, so that its end can be explained.

use std::time::Duration;

use agent_core::CancellationToken;
use agent_core::text::{Capture, Redactor};
use agent_jail::process::{Child, Exit};
use tokio::sync::watch;

const MAX_STDERR_BYTES: usize = 4_000;
/// How long a server has to notice that its input is closed.
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);

/// Dropping it ends the process.
pub(super) struct Process {
    stop: CancellationToken,
    ending: watch::Receiver<Option<String>>,
}

impl Process {
    /// Reads standard error all along, or a talkative server would block on it.
    pub fn watch(mut child: Child, redactor: &Redactor) -> Self {
        let stop = CancellationToken::new();
        let (tell, ending) = watch::channel(None);
        let mut stderr = Capture::new(MAX_STDERR_BYTES).redact(redactor);
        let stopped = stop.clone();
        let redactor = redactor.clone();
        tokio::spawn(async move {
            let overdue = async {
                stopped.cancelled().await;
                tokio::time::sleep(EXIT_TIMEOUT).await;
            };
            let mut ending = match child
                .communicate(overdue, |_, bytes| stderr.push(bytes))
                .await
            {
                Ok(Exit { stopped: true, .. }) => "It was stopped.".to_owned(),
                Ok(Exit {
                    code: Some(code), ..
                }) => format!("It exited with code {code}."),
                Ok(Exit { signal, .. }) => {
                    format!("It was ended by signal {}.", signal.unwrap_or_default())
                }
                Err(error) => format!("Its process was lost: {error}."),
            };
            for refusal in child.refusals() {
                ending += &format!("\n{}\n", redactor.redact(&refusal.to_string()));
            }
            match stderr.finish().text.trim() {
                "" => ending += " Its standard error was empty.",
                text => ending += &format!(" Its standard error:\n{text}"),
            }
            tell.send_replace(Some(ending));
        });
        Self { stop, ending }
    }

    /// Ends the process if it still runs, and says how it ended.
    pub async fn end(&self) -> String {
        self.stop.cancel();
        let mut ending = self.ending.clone();
        // This fails only if the runtime that watched the process is gone, which ended it too.
        ending
            .wait_for(Option::is_some)
            .await
            .ok()
            .and_then(|text| text.clone())
            .unwrap_or_default()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}
