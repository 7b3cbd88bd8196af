//! The operations that a tab may perform on one of its active runs.

use std::sync::Arc;

use onemcp_protocol::policy::Limits;
use onemcp_protocol::step::ScriptError;
use onemcp_protocol::tab::{ChannelMessage, Report};
use onemcp_protocol::{Blob, Digest};
use onemcp_vfs::Lease;
use onemcp_vfs::sync::Head;
use tokio::sync::mpsc;

use crate::executor::prepared_run::PreparedRun;

/// Where the answers to a report's calls go. Without one they go on the event stream.
pub(super) type AnswerSender = Option<mpsc::UnboundedSender<ChannelMessage>>;

pub struct TabRun {
    run: Arc<PreparedRun>,
    lease: Lease,
    reports: mpsc::Sender<(Report, AnswerSender)>,
}

impl TabRun {
    /// The maximum size of a message for [`Self::exchange_files`].
    pub const MAX_FILE_MESSAGE_BYTES: u64 = Lease::MAX_BODY as u64;

    /// Returns the tab's view of `run`, and the receiver of its reports.
    pub(super) fn new(run: &Arc<PreparedRun>) -> (Arc<Self>, mpsc::Receiver<(Report, AnswerSender)>) {
        let mut lease = Lease::new(run.session().files().clone(), run.context().policy().clone());
        if run.session().is_app() {
            let secrets = run.context().secrets().clone();
            lease = lease.with_filter(Arc::new(move |bytes| secrets.contains_credential(bytes)));
        }
        let (reports, receiver) = mpsc::channel(2);
        (Arc::new(Self { run: run.clone(), lease, reports }), receiver)
    }

    pub fn session_id(&self) -> &str {
        self.run.session().id()
    }

    pub fn limits(&self) -> Limits {
        self.run.limits()
    }

    /// Queues a report. Returns false if the run has left the tab.
    pub async fn submit_report(
        &self,
        report: Report,
        answers: Option<mpsc::UnboundedSender<ChannelMessage>>,
    ) -> bool {
        self.reports.send((report, answers)).await.is_ok()
    }

    /// Handles one file synchronization message under the run's policy.
    pub async fn exchange_files(&self, message: &[u8]) -> Vec<u8> {
        self.lease.exchange(message).await
    }

    pub fn find_layer(&self, digest: Digest) -> Option<Blob> {
        self.run.program().layers.iter().find(|layer| layer.0 == digest).map(|layer| layer.1.clone())
    }

    pub(super) async fn read_file_state(&self) -> Head {
        self.lease.head().await
    }

    pub(super) async fn commit_files(&self, changes: Blob) -> Result<(), ScriptError> {
        self.lease.commit(changes).await
    }
}
