//! Runs the program of a self-hosted server, which is an entry with both a command and a URL.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::FutureExt;
use onemcp_config::TransportConfig;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout};

use crate::error::UpstreamError;
use crate::process::{Exit, Process};
use crate::transport::HttpEndpoint;
use crate::upstream::Upstream;

/// How long the program has to start responding at its URL.
const LISTEN_TIMEOUT: Duration = Duration::from_secs(10);

/// The single process of a self-hosted server. Its port is fixed, so all sessions share it.
#[derive(Default)]
pub(crate) struct HostedProcess(Mutex<Option<(Weak<Process>, Exit)>>);

impl HostedProcess {
    /// Returns the process once its URL responds, or `None` if the server is not self-hosted.
    pub async fn start(&self, upstream: &Upstream) -> Result<Option<Arc<Process>>, UpstreamError> {
        let TransportConfig::SelfHosted(program, endpoint) = &upstream.server.transport else {
            return Ok(None);
        };
        let remote = HttpEndpoint::new(endpoint, &upstream.context.clients, None)?;
        let is_up = || timeout(LISTEN_TIMEOUT, remote.is_up()).map(|answered| answered == Ok(true));
        let mut last = self.0.lock().await;
        if let Some((process, exit)) = last.as_ref() {
            if let Some(process) = process.upgrade() {
                if is_up().await {
                    return Ok(Some(process));
                }
                process.stop();
            }
            exit.wait().await;
        }
        let process = Arc::new(Process::spawn_listener(program, &upstream.output, &upstream.context)?);
        *last = Some((Arc::downgrade(&process), process.exit()));
        let deadline = Instant::now() + LISTEN_TIMEOUT;
        loop {
            // Read before the probe: if the port was already in use, the process has exited although the URL
            // responds.
            let end = process.exit().try_get();
            if is_up().await {
                return Ok(Some(process));
            }
            let origin = remote.url.origin().ascii_serialization();
            match end {
                Some(end) => {
                    return Err(UpstreamError::Fatal(format!("{end} before it listened at {origin}")));
                }
                None if Instant::now() < deadline => sleep(Duration::from_millis(25)).await,
                None => {
                    let seconds = LISTEN_TIMEOUT.as_secs();
                    return Err(UpstreamError::Fatal(format!(
                        "was started, but nothing answered at {origin} within {seconds} s"
                    )));
                }
            }
        }
    }
}
