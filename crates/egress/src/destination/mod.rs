//! The policy check that every URL must pass, including redirect targets.

#[cfg(test)]
mod tests;

use std::net::IpAddr;

use onemcp_protocol::policy::Policy;
use onemcp_protocol::step::ScriptError;
use onemcp_system::address::is_non_public;
use onemcp_text::truncate_with_ellipsis;
use url::{Host, Url};

use crate::failure::{network_error, origin_error, private_address_error};

const MAX_QUOTED_CHARS: usize = 200;
/// The DNS limit, including the trailing dot. Errors quote the whole host.
const MAX_HOST_LENGTH: usize = 254;

/// A URL that the policy allows. A name's addresses are checked when it is resolved.
pub struct Target {
    url: Url,
    blocks_private_ranges: bool,
}

impl Target {
    pub fn parse(url: &str, policy: &Policy) -> Result<Self, ScriptError> {
        let invalid = |error| {
            network_error(format!(
                "{:?} is not an absolute URL ({error})",
                truncate_with_ellipsis(url, MAX_QUOTED_CHARS)
            ))
        };
        Self::check(Url::parse(url).map_err(invalid)?, policy)
    }

    /// Checks the target of a `Location` header in this target's response.
    pub fn check_redirect(&self, location: &str, policy: &Policy) -> Result<Self, ScriptError> {
        let invalid = |error| {
            network_error(format!(
                "{:?} is not a URL ({error})",
                truncate_with_ellipsis(location, MAX_QUOTED_CHARS)
            ))
        };
        let next = self.url.join(location).map_err(invalid).and_then(|url| Self::check(url, policy));
        next.map_err(|error| ScriptError {
            message: format!("After a redirect from {}: {error}", self.host()),
            ..error
        })
    }

    fn check(mut url: Url, policy: &Policy) -> Result<Self, ScriptError> {
        let (Some(host), "http" | "https") = (url.host(), url.scheme()) else {
            return Err(network_error(format!(
                "only http: and https: URLs can be fetched, not {}:",
                truncate_with_ellipsis(url.scheme(), MAX_QUOTED_CHARS)
            )));
        };
        if url.host_str().is_some_and(|name| name.len() > MAX_HOST_LENGTH) {
            return Err(network_error(format!("a host name may have {MAX_HOST_LENGTH} characters at most")));
        }
        if !url.username().is_empty() || url.password().is_some() {
            return Err(network_error(
                "a URL cannot hold a user name or password. Send an Authorization header instead",
            ));
        }
        // The parser has already normalized octal, hex, short and percent-encoded addresses.
        let literal: Option<IpAddr> = match host {
            Host::Domain(_) => None,
            Host::Ipv4(address) => Some(address.into()),
            Host::Ipv6(address) => Some(address.into()),
        };
        // An IPv4-mapped address must match the rules for its IPv4 host.
        let host = match literal.map(|address| address.to_canonical()) {
            Some(IpAddr::V4(address)) => address.to_string(),
            _ => host.to_string(),
        };
        url.set_fragment(None);
        if policy.is_origin_allowed(&url.origin().ascii_serialization(), &host) {
            return Ok(Self { url, blocks_private_ranges: false });
        }
        let limits = policy.network_limits();
        if literal.is_some() && limits.deny_ip_literals {
            return Err(origin_error(&url, "is an IP address, which policy.network.denyIpLiterals refuses"));
        }
        policy.check_host_not_denied(&host)?;
        policy.check_host(&host).map_err(|error| {
            match host == "localhost" && limits.block_private_ranges {
                true => origin_error(&url, "is not in policy.network.allowedDomains"),
                false => error,
            }
        })?;
        // The client connects to an IP literal without calling the resolver.
        if literal.is_some_and(is_non_public) && limits.block_private_ranges {
            return Err(private_address_error(&url));
        }
        Ok(Self { url, blocks_private_ranges: limits.block_private_ranges })
    }

    pub fn blocks_private_ranges(&self) -> bool {
        self.blocks_private_ranges
    }

    pub fn url(&self) -> &Url {
        &self.url
    }

    /// The only part of the URL that errors include, because the path and query may contain secrets.
    pub fn host(&self) -> &str {
        self.url.host_str().unwrap_or_default()
    }

    pub fn is_same_origin(&self, other: &Self) -> bool {
        self.url.origin() == other.url.origin()
    }
}
