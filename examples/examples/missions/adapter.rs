//! All the code that a third party writes to add a provider.

use agent_core::async_trait;
use agent_core::event::Event;
use agent_providers::mission::{AgentProvider, Failure, Invocation, Job};

/// Stands in for a vendor's CLI. It reads its task, and knows one trick.
const PROGRAM: &str =
    r#"set -e; read -r task; sed -i 's/Helo/Hello/' ./*.sh; echo "say Done: $task"; echo end"#;

pub struct ExampleAgent;

#[async_trait]
impl AgentProvider for ExampleAgent {
    async fn perform(&self, job: &Job) -> Result<(), Failure> {
        let invocation = Invocation::new(job.program("shell")?)
            .args(["-c", PROGRAM])
            .stdin(job.task().prompt());
        let on_line = |line: &str| match line.strip_prefix("say ") {
            Some(text) => job.emit(Event::message(job.redactor(), text)),
            None if line == "end" => job.finish(),
            None => {}
        };
        job.execute(invocation, on_line).await
    }

    fn sample_output(&self) -> Vec<String> {
        vec!["say Done.\nend\n".into()]
    }
}
