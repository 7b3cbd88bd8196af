//! The HTTP+SSE transport of 2024-11-05: one event stream for replies, and POST requests to the URL that it
//! announces.

use std::sync::Arc;
use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Method};
use tokio::time::timeout;
use url::Url;

use super::events::{Event, Events, Position};
use super::{Frame, HttpEndpoint};
use crate::error::UpstreamError;
use crate::protocol::MessageDispatcher;

/// A Streamable HTTP server may also open a stream and never send an endpoint.
const ENDPOINT_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct LegacySse {
    remote: HttpEndpoint,
    endpoint: Url,
    dispatcher: Arc<MessageDispatcher>,
}

impl LegacySse {
    pub async fn open(
        remote: HttpEndpoint,
        dispatcher: Arc<MessageDispatcher>,
    ) -> Result<Self, UpstreamError> {
        let missing_endpoint =
            || UpstreamError::Rejected { status: 200, detail: " and named no address for messages".into() };
        let first = async {
            let mut events = Events::new(remote.open_stream(HeaderMap::new()).await?, Position::default());
            match events.next(&dispatcher).await? {
                Some(Event::Endpoint(address)) => Ok((events, address)),
                _ => Err(missing_endpoint()),
            }
        };
        let (mut events, address) =
            timeout(ENDPOINT_TIMEOUT, first).await.map_err(|_| missing_endpoint())??;
        let endpoint =
            remote.url.join(String::from_utf8_lossy(&address).trim()).map_err(|_| missing_endpoint())?;
        if endpoint.origin() != remote.url.origin() {
            let origin = endpoint.origin().ascii_serialization();
            return Err(UpstreamError::Fatal(format!(
                "asked for its messages, and so its headers, to go to {origin}"
            )));
        }
        let reader = dispatcher.clone();
        tokio::spawn(async move {
            if let Some(error) = reader.while_open(events.forward(&reader)).await {
                reader.close(error);
            }
        });
        Ok(Self { remote, endpoint, dispatcher })
    }

    pub async fn send(&self, frame: Frame) -> Result<(), UpstreamError> {
        let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        let response = self.remote.send(Method::POST, &self.endpoint, headers, frame.json.into()).await?;
        match response.status().as_u16() {
            200..300 => {
                Events::new(response, Position::default()).drain_in_background();
                Ok(())
            }
            404 => {
                self.dispatcher.retire();
                Err(UpstreamError::NotSent("has ended the session".into()))
            }
            _ => Err(self.remote.read_error(response).await),
        }
    }
}
