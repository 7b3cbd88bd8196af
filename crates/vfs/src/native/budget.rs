//! Keeps long I/O off the async runtime. A request first runs inline with a small budget. If it exceeds that,
//! it restarts on a blocking thread, where it stops if its caller is dropped.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::FutureExt;

use crate::{FsError, Result};

/// The inline budget in bytes, which takes about 0.1 ms to transfer.
const INLINE_BUDGET_BYTES: u64 = 256 << 10;
/// The cost of listing one entry, in bytes.
pub(super) const ENTRY_COST: u64 = 4 << 10;

pub(super) enum IoBudget {
    Inline { remaining: Cell<u64> },
    Blocking { cancelled: Arc<AtomicBool> },
}

impl IoBudget {
    pub fn inline() -> Self {
        Self::Inline { remaining: Cell::new(INLINE_BUDGET_BYTES) }
    }

    /// Fails with [`FsError::Again`] if `cost` exceeds the budget or the caller was dropped.
    pub fn spend(&self, cost: u64) -> Result<()> {
        let can_continue = match self {
            Self::Inline { remaining } => {
                remaining.get().checked_sub(cost).inspect(|rest| remaining.set(*rest)).is_some()
            }
            Self::Blocking { cancelled } => !cancelled.load(Ordering::Relaxed),
        };
        if can_continue {
            Ok(())
        } else {
            Err(FsError::Again.error_at("/", "The request was interrupted. Try again."))
        }
    }
}

/// Runs `work` on a blocking thread. Dropping the future signals it to stop.
pub(super) async fn run_blocking<T: Send + 'static>(
    work: impl FnOnce(&IoBudget) -> Result<T> + Send + 'static,
) -> Result<T> {
    struct CancelOnDrop(Arc<AtomicBool>);
    impl Drop for CancelOnDrop {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let guard = CancelOnDrop(Arc::default());
    let cancelled = guard.0.clone();
    let done = tokio::task::spawn_blocking(move || work(&IoBudget::Blocking { cancelled })).await;
    done.unwrap_or_else(|error| {
        tracing::error!(%error, "a file operation did not finish");
        Err(FsError::Io.error_at("/", "The relay's log has the cause."))
    })
}

/// Completes a future over a native storage, which blocks and is therefore always ready.
pub(super) fn unwrap_ready<T>(future: impl Future<Output = T>) -> T {
    future.now_or_never().expect("native storages never wait")
}
