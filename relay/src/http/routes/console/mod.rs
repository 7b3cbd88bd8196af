//! The console's API. Every route requires the API token. A route that concerns a session has it in its path, so
//! that a cluster can route it.

mod approvals;
mod events;

mod runs;
mod servers;
mod tokens;
mod tools;

use axum::Router;
use axum::routing::{delete, get, post};

use crate::http::state::HttpState;

pub fn create_routes() -> Router<HttpState> {
    Router::new()
        .route("/api/events", get(events::stream_changes).post(events::stream_changes))
        .route("/api/config", get(servers::get_config_status))
        .route("/api/config/consent", post(servers::grant_consent))
        .route("/api/servers", get(servers::list_servers).post(servers::add_server))
        .route("/api/servers/{name}/refresh", post(servers::restart_server))
        .route("/api/servers/{name}/disabled", post(servers::set_disabled))
        .route("/api/servers/{name}/login", post(servers::start_login))
        .route("/api/tools", get(tools::list_tools))
        .route("/api/tokens", get(tokens::list_tokens).post(tokens::create_token))
        .route("/api/tokens/{name}", delete(tokens::revoke_token))
        .route("/api/approvals", get(approvals::list_saved))
        .route("/api/approvals/{id}", delete(approvals::revoke_saved))
        .route("/api/runs", get(runs::search_runs))
        .route("/session/{id}/runs", post(runs::start_run))
        .route("/session/{id}/runs/{run}", get(runs::get_run).delete(runs::cancel_run))
        .route("/session/{id}/runs/{run}/resume", post(runs::resume_run))
        .route("/session/{id}/runs/{run}/exports/{index}", get(runs::download_export))
        .route("/session/{id}/approvals/{request}", post(approvals::submit_decision))
}
