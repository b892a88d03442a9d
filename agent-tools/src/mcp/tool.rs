//! One of a server's tools.

use std::sync::Arc;

use agent_core::message::JsonObject;
use agent_core::tool::{ToolContext, ToolError, ToolExecutor, ToolOutput, ToolSpec};
use async_trait::async_trait;
use rmcp::model::{CallToolRequest, CallToolRequestParams};

use super::connection::Connection;
use super::content;
use super::tool_list::RemoteTool;

pub(super) struct McpTool {
    pub remote: RemoteTool,
    pub connection: Arc<Connection>,
}

#[async_trait]
impl ToolExecutor for McpTool {
    fn spec(&self) -> ToolSpec {
        self.remote.spec.clone()
    }

    async fn execute(
        &self,
        arguments: JsonObject,
        cx: ToolContext,
    ) -> Result<ToolOutput, ToolError> {
        let Self { remote, connection } = self;
        let call = CallToolRequestParams::new(remote.remote_name.clone()).with_arguments(arguments);
        let request = CallToolRequest::new(call).into();
        let earlier = connection.changes.announced();
        let result = connection
            .call(request, remote.spec.read_only, cx.progress())
            .await?;
        // A call that changes the tools is made so that the next turn can use them.
        connection.changes.settle(earlier).await;

        let output = content::of_call(&result)?;
        match result["isError"] == true {
            true => Err(ToolError::new("tool_error", output)),
            false => Ok(output),
        }
    }
}
