//! Converts request failures to script errors.

use std::error::Error;
use std::fmt::Display;
use std::io;

use onemcp_protocol::policy::policy_error;
use onemcp_protocol::step::{ErrorCode, ErrorName, ScriptError};

use url::Url;

use crate::connections::ResolveError;
use crate::destination::Target;

/// A network error, which `fetch` reports as a `TypeError`.
pub fn network_error(reason: impl Display) -> ScriptError {
    ScriptError::new(ErrorName::TypeError, format!("fetch failed: {reason}."))
}

/// The address is omitted, so that a script cannot map the private network.
pub fn private_address_error(url: &Url) -> ScriptError {
    origin_error(
        url,
        "is a loopback, private or reserved address, which policy.network.blockPrivateRanges refuses",
    )
}

/// Names the one setting that allows `url`, whichever other rules refuse it too.
pub fn origin_error(url: &Url, reason: &str) -> ScriptError {
    policy_error(format!(
        "{} {reason}. To allow it, the user sets \"policy\": {{\"network\": {{\"allowedOrigins\": [{:?}]}}}}",
        url.host_str().unwrap_or_default(),
        url.origin().ascii_serialization()
    ))
}

/// Describes the root cause, with the error code that Node would use.
pub fn convert_error(error: &reqwest::Error, target: &Target) -> ScriptError {
    let host = target.host();
    let first: &(dyn Error + 'static) = error;
    let causes = || std::iter::successors(Some(first), |cause| (*cause).source());
    match causes().find_map(|cause| cause.downcast_ref()) {
        Some(ResolveError::Private) => return private_address_error(target.url()),
        Some(ResolveError::Unknown) => {
            return network_error(format!("no address was found for {host}")).with_code(ErrorCode::ENOTFOUND);
        }
        None => {}
    }
    // The outermost error would repeat the whole URL.
    let reason =
        causes().skip(1).last().map_or_else(|| "the request was not completed".into(), ToString::to_string);
    let code = match causes().find_map(|cause| cause.downcast_ref()).map(io::Error::kind) {
        _ if error.is_timeout() => Some(ErrorCode::ETIMEDOUT),
        Some(io::ErrorKind::ConnectionRefused) => Some(ErrorCode::ECONNREFUSED),
        Some(io::ErrorKind::ConnectionReset | io::ErrorKind::UnexpectedEof) => Some(ErrorCode::ECONNRESET),
        _ => None,
    };
    ScriptError { code, ..network_error(format!("{host}: {reason}")) }
}
