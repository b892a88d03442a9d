//! Tools that come, go and change while a toolbox is in use.

use std::pin::Pin;
use std::sync::Arc;

use async_trait::async_trait;

use super::ToolExecutor;
use crate::text::Redactor;

/// A set of tools that can change between turns, for [`Toolbox::with_source`](crate::Toolbox::with_source).
///
/// ```
/// use std::sync::{Arc, Mutex};
///
/// use agent_core::{ToolExecutor, ToolSource, Toolbox, tool::FnTool};
///
/// #[derive(Default)]
/// struct Plugins(Mutex<Vec<Arc<dyn ToolExecutor>>>);
///
/// impl ToolSource for Plugins {
///     fn tools(&self) -> Vec<Arc<dyn ToolExecutor>> {
///         self.0.lock().unwrap().clone()
///     }
/// }
///
/// let plugins = Arc::new(Plugins::default());
/// let toolbox = Toolbox::new().with_source(plugins.clone());
/// let ping = FnTool::new("ping", "Pings.", |_: (), _| async { Ok("pong") });
/// plugins.0.lock().unwrap().push(Arc::new(ping));
/// assert_eq!(toolbox.all_specs()[0].name, "ping");
/// ```
#[async_trait]
pub trait ToolSource: Send + Sync {
    /// The tools as they are now, in an order that stays the same.
    ///
    /// It is asked at every step and for every call, so do no I/O here. A tool's spec is read once for each `Arc`:
    /// return the same one while the tool is unchanged, and a new one when it changes.
    fn tools(&self) -> Vec<Arc<dyn ToolExecutor>>;

    /// Completes at the first change after this call, even one that comes before it is polled. By default, never.
    ///
    /// A run has no need of it. It is for whoever passes the list on, as an MCP server does.
    fn changed(&self) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        Box::pin(std::future::pending())
    }

    /// Hears of a call to a tool that no source has, and returns once that has come or is known not to be coming.
    ///
    /// A source that is still starting waits here, so that a resumed run finds its tool. By default it returns at once.
    async fn wait_for(&self, tool: &str) {
        let _ = tool;
    }

    /// Tells the toolbox's `redactor` of the source's own keys. Each of its tools is asked too.
    fn register_secrets(&self, redactor: &Redactor) {
        let _ = redactor;
    }
}

#[async_trait]
impl<T: ToolSource + ?Sized> ToolSource for Arc<T> {
    fn tools(&self) -> Vec<Arc<dyn ToolExecutor>> {
        (**self).tools()
    }

    fn changed(&self) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        (**self).changed()
    }

    async fn wait_for(&self, tool: &str) {
        (**self).wait_for(tool).await;
    }

    fn register_secrets(&self, redactor: &Redactor) {
        (**self).register_secrets(redactor);
    }
}
