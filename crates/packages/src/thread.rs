//! Runs part of an install on its own thread, because it is CPU-bound and its libraries' futures are not
//! `Send`.

use std::time::Duration;

use onemcp_protocol::step::ScriptError;
use tokio::sync::oneshot;

use crate::package_error;
use crate::registry::install_error;

const INSTALL_TIMEOUT: Duration = Duration::from_mins(5);
/// The resolver and the JSON parsers recurse.
const STACK_BYTES: usize = 64 << 20;

pub(crate) fn interrupted_error<E>(_: E) -> ScriptError {
    package_error("The install stopped unexpectedly. The relay's log has the cause.")
}

/// Runs `work` on a new thread with its own runtime.
pub(crate) async fn run<T: Send + 'static>(
    work: impl AsyncFnOnce() -> Result<T, ScriptError> + Send + 'static,
) -> Result<T, ScriptError> {
    let (sender, receiver) = oneshot::channel();
    let drive = move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| install_error("packages", error))?;
        let result = runtime.block_on(async { tokio::time::timeout(INSTALL_TIMEOUT, work()).await });
        result.map_err(|_| {
            install_error("packages", "it took more than five minutes. Try again to continue from the cache")
        })?
    };
    let thread = std::thread::Builder::new().name("install".into()).stack_size(STACK_BYTES);
    thread.spawn(move || _ = sender.send(drive())).map_err(|error| install_error("packages", error))?;
    receiver.await.map_err(interrupted_error)?
}
