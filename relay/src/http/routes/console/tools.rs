//! Lists and searches the servers' tools.

use std::collections::HashMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::{Query, State};
use onemcp_catalog::Tool;
use onemcp_core::session::{DEFAULT_SESSION, SessionRegistry};
use onemcp_core::tools::{ToolRegistry, ToolView};
use onemcp_protocol::console::ToolRow;
use onemcp_protocol::files::TOOLS_DIR;
use onemcp_text::truncate_with_ellipsis;
use serde::Deserialize;

use crate::http::error::HttpError;

const MAX_SEARCH_RESULTS: usize = 50;
const SUMMARY_BYTES: usize = 160;

#[derive(Deserialize)]
pub struct ToolQuery {
    query: String,
}

/// Returns all tools, one server's tools, or the hits for a query in the order that the model's search uses.
pub async fn list_tools(
    State(sessions): State<Arc<SessionRegistry>>,
    State(registry): State<Arc<ToolRegistry>>,
    Query(ToolQuery { query }): Query<ToolQuery>,
) -> Result<Json<Vec<ToolRow>>, HttpError> {
    let view = ToolView::for_session(&registry, sessions.open(DEFAULT_SESSION).await?);
    view.wait_for_servers("", || true).await;
    let (catalog, is_permitted) = (view.get_catalog(), |tool: &Tool| view.is_permitted(tool));
    let servers =
        catalog.servers().iter().filter(|server| query.trim().is_empty() || server.name() == query.trim());
    let mut tools: Vec<_> =
        servers.flat_map(|server| server.tools()).filter(|tool| is_permitted(tool)).cloned().collect();
    if tools.is_empty() {
        tools = catalog.search(view.create_query(&catalog, &query).await, MAX_SEARCH_RESULTS, is_permitted);
    }
    let stub_files: HashMap<_, _> =
        catalog.stubs().iter().map(|(file, tool)| ((tool.server(), tool.name()), file)).collect();
    let to_row = |tool: &Arc<Tool>| {
        let first_line = tool.description().trim().lines().next().unwrap_or_default();
        ToolRow {
            call: tool.call().into(),
            summary: truncate_with_ellipsis(&view.context().redact(first_line), SUMMARY_BYTES),
            stub: format!("{TOOLS_DIR}/{}", stub_files[&(tool.server(), tool.name())]),
        }
    };
    Ok(Json(tools.iter().map(to_row).collect()))
}
