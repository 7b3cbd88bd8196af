//! Retries requests, but only where that cannot repeat a side effect.

use std::sync::Arc;
use std::time::Duration;

use onemcp_protocol::step::ScriptError;
use rmcp::model::ErrorCode;
use tokio::time::{Instant, sleep, timeout};

use crate::connection::Connection;
use crate::error::{UpstreamError, backoff};
use crate::instance::Instance;
use crate::protocol::{HeaderMappings, PendingCall};
use crate::{CallErrorKind, Listing, ToolCall, ToolReply};

const MAX_RETRIES: u32 = 3;
const INITIAL_RETRY_DELAY: Duration = Duration::from_millis(100);
/// If `Retry-After` exceeds this, the error is returned to the script instead.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(30);
/// A probe releases its permit after this long, so that hanging servers do not delay the others.
const PROBE_PERMIT_TIMEOUT: Duration = Duration::from_secs(3);

/// An error, and whether the tool may have run despite it.
pub(crate) struct CallFailure {
    pub error: UpstreamError,
    pub may_have_run: bool,
}

impl CallFailure {
    pub fn classify(&self) -> CallErrorKind {
        match self.error {
            UpstreamError::AnnotationsChanged => CallErrorKind::AuthorizationOutdated,
            UpstreamError::Rejected { status: 400..500, .. } | UpstreamError::Busy { status: 429, .. } => {
                CallErrorKind::Failed
            }
            UpstreamError::Rejected { .. } | UpstreamError::Fatal(_) => CallErrorKind::OutcomeUnknown,
            _ if self.may_have_run => CallErrorKind::OutcomeUnknown,
            _ => CallErrorKind::Failed,
        }
    }
}

/// Waits before the next attempt. Returns false if there should be none.
async fn wait_before_retry(error: &UpstreamError, retries: &mut u32) -> bool {
    let retry_delay = if let UpstreamError::Busy { retry_after: Some(retry_delay), .. } = error {
        *retry_delay
    } else {
        Duration::ZERO
    };
    if !error.is_transient() || *retries == MAX_RETRIES || retry_delay > MAX_RETRY_AFTER {
        return false;
    }
    // Jitter keeps calls that failed together from retrying together.
    sleep(
        backoff(INITIAL_RETRY_DELAY, *retries, Duration::MAX)
            .mul_f32(1.0 + fastrand::f32() / 2.0)
            .max(retry_delay),
    )
    .await;
    *retries += 1;
    true
}

/// `needs_roots` is true if the server is known to ask for roots, although this instance may not have yet.
pub(crate) async fn call(
    instance: &Arc<Instance>,
    pending_call: &mut PendingCall<'_>,
    call: &ToolCall<'_>,
    needs_roots: bool,
    before_send: &mut Option<impl Future<Output = Result<(), ScriptError>>>,
) -> Result<ToolReply, CallFailure> {
    let _exclusive = if call.declares_side_effects { instance.lock_for_side_effect().await } else { None };
    let _permit = instance.acquire_call_permit().await;
    let mut retries = 0;
    loop {
        let failure = match instance.get_listed_connection().await {
            Ok(_) if !(call.is_authorization_current)() => {
                CallFailure { error: UpstreamError::AnnotationsChanged, may_have_run: false }
            }
            Ok(connection) => {
                if needs_roots
                    || (connection.channel.accepts_roots
                        && connection.channel.dispatcher.roots.is_requested())
                {
                    Box::pin(apply_roots(&connection, call)).await?;
                }

                if let Some(before_send) = before_send.take() {
                    let withhold = |error| CallFailure {
                        error: UpstreamError::Withheld(Box::new(error)),
                        may_have_run: false,
                    };
                    before_send.await.map_err(withhold)?;
                }
                let outcome = attempt_call(instance, &connection, pending_call).await;
                instance.record_result(outcome.as_ref().err());
                match outcome {
                    Ok(reply) => {
                        instance.links.record(&reply);
                        return Ok(reply);
                    }
                    Err(error) => {
                        connection.retire_if_stale(&error);
                        CallFailure {
                            may_have_run: matches!(
                                error,
                                UpstreamError::ReplyLost(_)
                                    | UpstreamError::Busy { .. }
                                    | UpstreamError::TooLarge(_)
                                    | UpstreamError::OverMemoryBudget
                            ),
                            error,
                        }
                    }
                }
            }
            Err(error) => CallFailure { error, may_have_run: false },
        };
        if (failure.may_have_run && !call.retry_safe)
            || !wait_before_retry(&failure.error, &mut retries).await
        {
            return Err(failure);
        }
    }
}

async fn apply_roots(connection: &Connection, call: &ToolCall<'_>) -> Result<(), CallFailure> {
    let roots = match &call.caller {
        Some(caller) => caller.list_roots().await,
        None => Vec::new(),
    };
    match connection.channel.dispatcher.roots.apply(&connection.channel, &roots).await {
        true => Ok(()),
        false => Err(CallFailure { error: UpstreamError::RootsConflict(roots), may_have_run: false }),
    }
}

async fn attempt_call(
    instance: &Instance,
    connection: &Connection,
    pending_call: &mut PendingCall<'_>,
) -> Result<ToolReply, UpstreamError> {
    let channel = &connection.channel;
    if !channel.is_modern_http() {
        return pending_call.run(channel, None).await;
    }
    let mut relisted = false;
    loop {
        let known = instance.upstream.known();
        let none = HeaderMappings::default();
        match pending_call
            .run(channel, Some(known.as_ref().map_or(&none, |known| known.header_mappings())))
            .await
        {
            // The call was rejected before it reached the tool, because the tool's schema now requires other
            // headers.
            Err(error) if error.has_code(ErrorCode::HEADER_MISMATCH) && !relisted => {
                Box::pin(instance.list_tools_cached(connection, Some(Instant::now()), false))
                    .await
                    .map_err(|_| error)?;
                relisted = true;
            }
            outcome => return outcome,
        }
    }
}

/// How current a listing must be.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Freshness {
    /// Any listing of the current connection.
    Connection,
    Now,
    /// As [`Self::Now`]. It is saved even if it is unchanged, which tells other relays that the server works.
    Published,
}

/// Lists the running server's tools.
pub(crate) async fn list(
    instance: &Arc<Instance>,
    freshness: Freshness,
) -> Result<Arc<Listing>, UpstreamError> {
    let (mut retries, publish) = (0, freshness == Freshness::Published);
    let requested_at = (freshness != Freshness::Connection).then(Instant::now);
    loop {
        match async {
            let connection = instance.get_connection().await?;
            instance
                .list_tools_cached(
                    &connection,
                    if publish { Some(Instant::now()) } else { requested_at },
                    publish,
                )
                .await
        }
        .await
        {
            Err(error) if wait_before_retry(&error, &mut retries).await => {}
            outcome => return outcome,
        }
    }
}

/// Lists a server's tools with exponential backoff until it succeeds, or once if `has_old_listing` is set.
pub(crate) async fn probe(instance: &Arc<Instance>, has_old_listing: bool) {
    let upstream = &instance.upstream;
    if has_old_listing {
        let _permit = upstream.context.probes.acquire().await;
        return drop(timeout(upstream.start_timeout(), list(instance, Freshness::Published)).await);
    }
    for attempts in 0.. {
        let permit = upstream.context.probes.acquire().await;
        if upstream.listing().is_some() {
            return;
        }
        let mut listing = Box::pin(list(instance, Freshness::Connection));
        let early = timeout(PROBE_PERMIT_TIMEOUT, &mut listing).await;
        drop(permit);
        let Err(error) = (if let Ok(outcome) = early { outcome } else { listing.await }) else { return };
        if attempts == 0 {
            tracing::warn!(
                "{}",
                crate::messages::describe_error(&upstream.server.name, &error, &upstream.context)
            );
        }
        sleep(backoff(Duration::from_secs(2), attempts, Duration::from_secs(300))).await;
    }
}
