//! Signal handlers.

/// Handles SIGXFSZ, so that a write past `ulimit -f` fails with `EFBIG` instead of killing the process.
#[cfg(unix)]
pub fn ignore_file_size_signal() -> std::io::Result<()> {
    use tokio::signal::unix::{SignalKind, signal};
    signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw())).map(drop)
}

/// Installs the handlers, and returns a future that completes on SIGINT or SIGTERM.
pub fn listen_for_stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        let (mut interrupt, mut terminate) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        Ok(async move {
            drop(futures::future::select(Box::pin(interrupt.recv()), Box::pin(terminate.recv())).await)
        })
    }
    #[cfg(not(unix))]
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
