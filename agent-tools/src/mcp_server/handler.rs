//! The protocol's methods.

use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CustomRequest, CustomResult, ErrorCode,
    Implementation, ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
    SubscriptionFilter, Tool,
};
use rmcp::service::{NotificationContext, RequestContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};

use super::session::Session;
use super::{call, tools};

/// rmcp takes one of these for an unknown method if it cannot read the parameters.
const METHODS: [&str; 4] = [
    "ping",
    "server/discover",
    "subscriptions/listen",
    "tools/list",
];

pub(super) struct Handler(pub Arc<Session>);

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let server = &self.0.server;
        let capabilities = ServerCapabilities::builder()
            .enable_tools()
            .enable_tool_list_changed();
        let mut info = ServerConfig::new(capabilities.build());
        info.server_info = Implementation::new(&server.name, &server.version);
        info.instructions = server.instructions.clone();
        info
    }

    async fn list_tools(
        &self,
        page: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        if page
            .and_then(|page| page.cursor)
            .is_some_and(|cursor| !cursor.is_empty())
        {
            let message = "The list has one page. Ask for it without a cursor.";
            return Err(ErrorData::invalid_params(message, None));
        }
        let specs = self.0.toolbox().await?.all_specs();
        let tools = specs.iter().map(tools::describe).collect();
        Ok(ListToolsResult::with_all_items(tools))
    }

    /// rmcp compares the arguments that a schema marks with `x-mcp-header` with their headers.
    fn get_tool(&self, name: &str) -> Option<Tool> {
        let specs = self.0.toolbox_if_made()?.all_specs();
        specs
            .iter()
            .find(|spec| spec.name == name)
            .map(tools::describe)
    }

    async fn call_tool(
        &self,
        params: CallToolRequestParams,
        request: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        call::answer(&self.0, params, &request).await
    }

    /// Before protocol 2026-07-28, every client is told of changes.
    async fn on_initialized(&self, notice: NotificationContext<RoleServer>) {
        let mut changes = self.0.tool_changes.subscribe();
        let announce = async {
            while changes.changed().await.is_ok() {
                let _unheard = notice.peer.notify_tool_list_changed().await;
            }
        };
        if self.0.mark_initialized() {
            self.0.input_ended.run_until_cancelled(announce).await;
        }
    }

    fn accepted_subscription_filter(&self, _: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        Some(SubscriptionFilter::builder().tools_list_changed().build())
    }

    async fn listen(&self, subscription: SubscriptionContext) -> Result<(), ErrorData> {
        let mut changes = self.0.tool_changes.subscribe();
        self.0.toolbox().await?;
        loop {
            tokio::select! {
                Ok(()) = changes.changed() => drop(subscription.sink().notify_tool_list_changed().await),
                () = subscription.cancelled() => return Ok(()),
                () = self.0.input_ended.cancelled() => return Ok(()),
            }
        }
    }

    async fn on_custom_request(
        &self,
        CustomRequest { method, .. }: CustomRequest,
        _: RequestContext<RoleServer>,
    ) -> Result<CustomResult, ErrorData> {
        if METHODS.contains(&method.as_str()) {
            let message = format!("The params of {method} are missing or malformed.");
            return Err(ErrorData::invalid_params(message, None));
        }
        let message = "There is no such method. This server has tools/list and tools/call.";
        Err(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, message, None))
    }
}
