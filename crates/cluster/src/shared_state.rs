//! Stores tokens, saved approvals and logins in the state stream, as `shared.COLLECTION.ID`.

use std::io;
use std::sync::Arc;

use onemcp_system::cluster_state::{ClusterState, StateEntry, StateFuture};

use crate::jetstream::JetStream;
use crate::streams::StreamKind::State;

pub(crate) struct JetStreamState(pub JetStream);

/// Connects to the cluster at `urls`, for a command that is not a replica.
pub async fn connect_state(urls: &str) -> anyhow::Result<Arc<dyn ClusterState>> {
    Ok(Arc::new(JetStreamState(JetStream::connect(urls).await?)))
}

fn convert_error(error: anyhow::Error) -> io::Error {
    io::Error::other(format!("{error:#}"))
}

impl ClusterState for JetStreamState {
    fn read<'a>(&'a self, key: &'a str) -> StateFuture<'a, StateEntry> {
        Box::pin(async move {
            let message = self.0.read_last(State, &format!("shared.{key}")).await.map_err(convert_error)?;
            let entry =
                message.map(|message| StateEntry { revision: message.sequence, data: message.data.to_vec() });
            Ok(entry.unwrap_or_default())
        })
    }

    fn list<'a>(&'a self, collection: &'a str) -> StateFuture<'a, Vec<Vec<u8>>> {
        Box::pin(async move {
            let (filter, mut values, mut sequence) = (format!("shared.{collection}.*"), Vec::new(), 0);
            while let Some(message) =
                self.0.read_next(State, &filter, sequence).await.map_err(convert_error)?
            {
                sequence = message.sequence;
                values.extend((!message.data.is_empty()).then(|| message.data.to_vec()));
            }
            Ok(values)
        })
    }

    fn write<'a>(
        &'a self,
        key: &'a str,
        data: Vec<u8>,
        expected_revision: Option<u64>,
    ) -> StateFuture<'a, Option<u64>> {
        Box::pin(async move {
            loop {
                let revision = match expected_revision {
                    Some(revision) => revision,
                    None => self.read(key).await?.revision,
                };
                let written = self
                    .0
                    .compare_and_swap(State, &format!("shared.{key}"), revision, data.clone().into())
                    .await;
                match written.map_err(convert_error)? {
                    None if expected_revision.is_none() => {}
                    written => return Ok(written),
                }
            }
        })
    }
}
