//! Assembles the routes and their middleware.

use axum::Router;
use axum::middleware::{from_extractor_with_state, from_fn_with_state};
use axum::routing::get;

use super::auth::Operator;
use super::cluster_routing::route_to_owner;
use super::error::HttpError;
use super::origin::check_origin;
use super::routes::{
    app, assets, channel, console, downloads, files, health, mcp, runs, session, socket, tab,
};
use super::state::{HttpServices, HttpState};

pub fn build_router(services: HttpServices) -> Router {
    let (serves_console, is_clustered) = (services.options.serves_console, services.cluster.is_some());
    let state = HttpState::new(services);
    let mut operator_routes = app::create_routes().route("/metrics", get(health::render_metrics));
    if serves_console {
        operator_routes = operator_routes.merge(console::create_routes());
    }
    let mut routes = operator_routes
        .route_layer(from_extractor_with_state::<Operator, _>(state.clone()))
        .merge(mcp::create_routes())
        .merge(session::create_routes())
        .merge(tab::create_routes())
        .merge(runs::create_routes())
        .merge(files::create_routes())
        .merge(assets::create_routes())
        .merge(downloads::create_routes())
        .merge(health::create_routes())
        .fallback(async || {
            HttpError::NotFound("There is no such route. MCP clients use /mcp or /session/NAME/mcp.".into())
        });
    if is_clustered {
        routes = routes.layer(from_fn_with_state(state.clone(), route_to_owner));
    }
    let origin_guard = from_fn_with_state(state.clone(), check_origin);
    let router = routes.layer(origin_guard.clone()).with_state(state.clone());
    // A socket sends its own request through the other routes.
    let sockets = socket::create_routes(serves_console)
        .with_state(router.clone())
        .merge(channel::create_routes(router.clone(), state));
    sockets.layer(origin_guard).merge(router)
}
