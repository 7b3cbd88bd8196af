//! Takes approval decisions, and lists and revokes the saved ones.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use onemcp_core::broker::{ApprovalStore, ConsoleApprovals};
use onemcp_core::record::{SavedApproval, list_pending_approvals};
use onemcp_core::run::RunService;
use onemcp_protocol::console::{Decision, SavedApprovalRow};

use crate::http::error::HttpError;

pub async fn submit_decision(
    State(prompts): State<Arc<ConsoleApprovals>>,
    State(approval_store): State<Arc<ApprovalStore>>,
    State(runs): State<Arc<RunService>>,
    Path((_, approval_id)): Path<(String, String)>,
    Json(decision): Json<Decision>,
) -> Result<StatusCode, HttpError> {
    if matches!(decision, Decision::Tool | Decision::Server) {
        approval_store.check_storage().await.map_err(HttpError::from_rejection)?;
    }
    if prompts.submit_decision(&approval_id, decision) {
        return Ok(StatusCode::NO_CONTENT);
    }
    let mut waiting = runs.list_waiting_runs().await?;
    waiting.retain(|header| header.approvals.iter().any(|slot| slot.id == approval_id));
    let pending = list_pending_approvals(runs.store(), &waiting).await?;
    match pending.iter().find(|approval| approval.id == approval_id) {
        Some(approval) if approval_store.decide(runs.store(), approval, decision).await? => {
            Ok(StatusCode::NO_CONTENT)
        }
        _ => Err(HttpError::NotFound("That approval request is no longer pending.".into())),
    }
}

pub async fn list_saved(
    State(store): State<Arc<ApprovalStore>>,
) -> Result<Json<Vec<SavedApprovalRow>>, HttpError> {
    let to_row = |saved: SavedApproval| SavedApprovalRow {
        id: saved.compute_id(),
        server: saved.server,
        tool: saved.tool,
    };
    let mut rows: Vec<_> =
        store.list().await.map_err(HttpError::from_rejection)?.into_iter().map(to_row).collect();
    rows.dedup();
    Ok(Json(rows))
}

pub async fn revoke_saved(
    State(store): State<Arc<ApprovalStore>>,
    Path(id): Path<String>,
) -> Result<StatusCode, HttpError> {
    store.revoke(&id).await?;
    Ok(StatusCode::NO_CONTENT)
}
