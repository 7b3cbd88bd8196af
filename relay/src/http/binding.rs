//! Reads the client, the request and the tab that a URL's query names.

use axum::extract::Query;
use axum::http::Uri;
use onemcp_core::session::RequestBinding;

use super::error::HttpError;

pub(super) fn parse_binding(uri: &Uri) -> Result<RequestBinding, HttpError> {
    Query::try_from_uri(uri)
        .map(|Query(binding)| binding)
        .map_err(|rejection| HttpError::BadRequest(rejection.body_text()))
}
