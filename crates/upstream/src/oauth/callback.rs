//! The loopback server that receives the OAuth redirect.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use axum::Router;
use axum::extract::Query;
use axum::routing::get;
use http::{StatusCode, Uri};
use rmcp::transport::auth::AuthError;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

const LOGIN_TIMEOUT: Duration = Duration::from_secs(600);

pub(super) struct Callback {
    listener: TcpListener,
    pub redirect_uri: String,
}

impl Callback {
    pub async fn listen(port: Option<u16>) -> Result<Self, AuthError> {
        let failed =
            |error| AuthError::AuthorizationFailed(format!("cannot listen on oauth.callbackPort: {error}"));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port.unwrap_or(0))).await.map_err(failed)?;
        // Manually registered redirect URLs conventionally use `localhost`.
        let host = if port.is_some() { "localhost" } else { "127.0.0.1" };
        let redirect_uri =
            format!("http://{host}:{}/callback", listener.local_addr().map_err(failed)?.port());
        Ok(Self { listener, redirect_uri })
    }

    /// Waits for the redirect that carries `state`, passes its URL to `exchange`, and shows the result in the
    /// browser.
    pub async fn receive(
        self,
        state: String,
        exchange: impl AsyncFnOnce(&str) -> Result<(), AuthError>,
    ) -> Result<(), AuthError> {
        let (redirect_sender, mut redirect_receiver) = mpsc::channel(1);
        let page = async move |uri: Uri, Query(query): Query<HashMap<String, String>>| {
            let (result_sender, result_receiver) = oneshot::channel();
            // Any page can navigate here, so a request with the wrong state must not end the login.
            if query.get("state") != Some(&state)
                || redirect_sender.send((uri, query, result_sender)).await.is_err()
            {
                return (StatusCode::BAD_REQUEST, "This is not the login that 1mcp is waiting for.");
            }
            match result_receiver.await {
                Ok(true) => (StatusCode::OK, "1mcp is signed in. You can close this tab."),
                _ => (StatusCode::BAD_REQUEST, "The login failed. The terminal or the console says why."),
            }
        };
        let done = CancellationToken::new();
        let server = axum::serve(self.listener, Router::new().route("/callback", get(page)));
        let server =
            tokio::spawn(server.with_graceful_shutdown(done.clone().cancelled_owned()).into_future());
        let done = done.drop_guard();

        let Ok(Some((uri, query, result_sender))) = timeout(LOGIN_TIMEOUT, redirect_receiver.recv()).await
        else {
            return Err(AuthError::AuthorizationFailed(
                "the browser did not come back within ten minutes".into(),
            ));
        };
        let outcome = match query.get("error") {
            Some(error) => {
                let description = query.get("error_description").map(|text| format!(" ({text})"));
                Err(AuthError::AuthorizationFailed(format!("{error}{}", description.unwrap_or_default())))
            }
            None => exchange(&format!("{}?{}", self.redirect_uri, uri.query().unwrap_or_default())).await,
        };
        let _ = result_sender.send(outcome.is_ok());
        drop(done);
        let _ = timeout(Duration::from_secs(1), server).await;
        outcome
    }
}
