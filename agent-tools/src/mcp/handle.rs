//! What a host holds of a server, and the steps of a start.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;

use agent_core::text::{Keep, Limit, Redactor, truncate};
use agent_core::{ToolExecutor, ToolSource};

use super::catalog::Catalog;
use super::changes::Changes;
use super::connection::Connection;
use super::error::McpError;
use super::failure::StartFailure;
use super::link::Dialer;
use super::resources;
use super::session::Session;
use super::settings::Settings;
use super::timer::Clock;
use super::tool_list::ToolList;

const MAX_INSTRUCTIONS: Limit = Limit::Bytes(8_000);

/// A server in use. It is stopped when this, its clones and all of its tools have been dropped.
#[derive(Clone)]
pub struct McpServer {
    connection: Arc<Connection>,
    catalog: Arc<Catalog>,
    instructions: Option<String>,
}

impl McpServer {
    pub(super) async fn open(
        dialer: Box<dyn Dialer>,
        settings: Settings,
        clock: Clock,
        redactor: &Redactor,
    ) -> Result<Self, McpError> {
        if !settings.has_valid_name() {
            return Err(McpError::InvalidName(settings.name));
        }
        let changes = Changes::default();
        let started = start(&*dialer, &settings, &changes, &clock, redactor).await;
        let (session, list) =
            started.map_err(|it| it.into_error(settings.name.clone(), redactor))?;

        let profile = session.profile();
        let instructions = profile.instructions.map(|text| {
            let text = redactor.redact(&text);
            truncate(&text, MAX_INSTRUCTIONS, Keep::Head)
                .text
                .into_owned()
        });
        let connection = Connection::new(session, dialer, settings, changes, clock, redactor);
        let connection = Arc::new(connection);
        let added = match connection.settings.offers_resources && profile.has_resources {
            true => resources::tools(&connection),
            false => Vec::new(),
        };
        Ok(Self {
            catalog: Arc::new(Catalog::new(&connection, list.remote_tools, added)),
            connection,
            instructions,
        })
    }

    /// The name that the host gave it.
    pub fn name(&self) -> &str {
        &self.connection.settings.name
    }

    /// The tools that it offers now, for [`Toolbox::with_tools`](agent_core::Toolbox::with_tools).
    ///
    /// To follow its changes, give the server to [`Toolbox::with_source`](agent_core::Toolbox::with_source) instead.
    pub fn tools(&self) -> Vec<Arc<dyn ToolExecutor>> {
        self.catalog.tools()
    }

    /// What it said at start-up about using its tools, redacted and cut to 8,000 bytes.
    ///
    /// No model sees this unless the host puts it in a prompt.
    pub fn instructions(&self) -> Option<&str> {
        self.instructions.as_deref()
    }

    /// Stops the server and waits until its processes are gone. Calls to its tools fail from then on.
    ///
    /// Its input is closed first. It gets SIGTERM a second later, and SIGKILL three seconds after that. A server at a
    /// URL is asked to end the session.
    pub async fn shutdown(&self) {
        self.connection.close().await;
    }
}

impl ToolSource for McpServer {
    fn tools(&self) -> Vec<Arc<dyn ToolExecutor>> {
        self.catalog.tools()
    }

    fn changed(&self) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        Box::pin(self.catalog.changed())
    }
}

async fn start(
    dialer: &dyn Dialer,
    settings: &Settings,
    changes: &Changes,
    clock: &Clock,
    redactor: &Redactor,
) -> Result<(Session, ToolList), StartFailure> {
    let mut timer = clock.timer(settings.startup_timeout);
    let session = Session::open(dialer, changes, &mut timer).await?;
    let list = timer
        .run(ToolList::read(&session, settings, redactor))
        .await;
    match list.and_then(|list| list.complete(settings)) {
        Ok(list) => Ok((session, list)),
        Err(failure) => Err(StartFailure {
            step: "it did not list its tools",
            failure,
            ending: session.close().await,
        }),
    }
}

impl fmt::Debug for McpServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.tools().iter().map(|tool| tool.spec().name).collect();
        f.debug_struct("McpServer")
            .field("tools", &names)
            .finish_non_exhaustive()
    }
}
