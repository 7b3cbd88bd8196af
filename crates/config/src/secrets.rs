//! Redacts the config's secrets from errors and logs, and masks its credentials in results too.

use std::borrow::Cow;
use std::collections::{BTreeSet, VecDeque};
use std::fmt;
use std::path::Path;
use std::sync::{Arc, PoisonError, RwLock};

use url::{Url, form_urlencoded};

use crate::Server;
use crate::credentials::is_credential;
use crate::server::{DocumentLocation, TransportConfig};

/// The text that replaces a secret.
pub const MASK: &str = "[redacted]";
const MAX_OAUTH_TOKENS: usize = 256;

/// The most recently loaded OAuth tokens. They change independently of the config, so every version shares them.
static OAUTH_TOKENS: RwLock<VecDeque<String>> = RwLock::new(VecDeque::new());

/// Substrings of a name that mark its value as a secret.
const SENSITIVE_NAME_PARTS: [&str; 9] =
    ["auth", "cookie", "credential", "key", "pass", "private", "secret", "signature", "token"];
/// Suffixes of a name that mark its value as an ordinary setting.
const SETTING_NAME_SUFFIXES: [&str; 10] =
    ["accept", "agent", "-type", "version", "lang", "level", "region", "node_env", "debug", "tz"];

/// The values to redact.
#[derive(Clone, Default, PartialEq)]
pub struct Secrets {
    all: Arc<BTreeSet<String>>,
    /// The subset that grants access to something.
    credentials: Arc<BTreeSet<String>>,
}

impl Secrets {
    /// Returns `text` with each secret replaced by [`MASK`]. This is for errors and logs.
    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        replace_secrets(text, &self.all)
    }

    /// Replaces each credential in `text` with [`MASK`]. This is for results, whose other values must stay.
    pub fn mask_credentials(&self, text: &mut String) {
        if let Cow::Owned(masked) = replace_secrets(text, &self.credentials) {
            *text = masked;
        }
    }

    /// Returns true if `bytes` contain a credential.
    pub fn contains_credential(&self, bytes: &[u8]) -> bool {
        matches!(replace_secrets(&String::from_utf8_lossy(bytes), &self.credentials), Cow::Owned(_))
    }

    /// Returns true if `text` may be a masked copy of a text with a credential.
    pub fn may_be_masked(&self, text: &str) -> bool {
        let has_tokens = || !OAUTH_TOKENS.read().unwrap_or_else(PoisonError::into_inner).is_empty();
        (!self.credentials.is_empty() || has_tokens()) && text.contains(MASK)
    }

    /// Makes every [`Secrets`] of this process treat `token` as a credential.
    pub fn register_oauth_token(token: &str) {
        let mut tokens = OAUTH_TOKENS.write().unwrap_or_else(PoisonError::into_inner);
        if is_credential("token", token) && !tokens.iter().any(|known| known == token) {
            tokens.truncate(MAX_OAUTH_TOKENS - 1);
            tokens.push_front(token.to_owned());
        }
    }

    /// Returns these secrets with those among the values of `headers`.
    #[must_use]
    pub fn with_headers<'a>(mut self, headers: impl Iterator<Item = (&'a String, &'a String)>) -> Self {
        headers.for_each(|(name, value)| self.add(name, value));
        self
    }

    pub(crate) fn add_server(&mut self, server: &Server) {
        if let Some(program) = server.transport.program() {
            program.env.iter().for_each(|(name, value)| self.add(name, value));
            let mut previous = "";
            for argument in &program.args {
                match argument.split_once(['=', ':']) {
                    Some((_, rest)) if rest.starts_with("//") => self.add_url(argument),
                    Some((name, value)) if is_sensitive(name) => self.add(name, value),
                    Some((_, value)) => self.add_url(value),
                    None if previous.starts_with('-')
                        && is_sensitive(previous)
                        && !argument.starts_with('-') =>
                    {
                        self.add(previous, argument);
                    }
                    None => {}
                }
                previous = if argument.contains('=') { "" } else { argument };
            }
        }
        if let Some(endpoint) = server.transport.endpoint() {
            endpoint.headers.iter().for_each(|(name, value)| self.add(name, value));
            self.add_url(endpoint.url.as_str());
        }
        if let TransportConfig::OpenApi(api) = &server.transport {
            api.headers.iter().for_each(|(name, value)| self.add(name, value));
            api.base_url.iter().for_each(|url| self.add_url(url.as_str()));
            if let DocumentLocation::Url(url) = &api.document {
                self.add_url(url.as_str());
            }
        }
        server
            .oauth
            .iter()
            .flat_map(|oauth| &oauth.client_secret)
            .for_each(|secret| self.add("secret", secret));
    }

    /// Adds `value`, unless it is so short or common that redacting it would only garble messages.
    pub(crate) fn add(&mut self, name: &str, value: &str) {
        let value = value.trim();
        if value.contains("://") && Url::parse(value).is_ok() {
            return self.add_url(value);
        }
        // Some servers take their headers as one JSON object.
        if let Ok(members) = serde_json::from_str::<serde_json::Map<_, _>>(value) {
            members.iter().for_each(|(name, member)| self.add(name, member.as_str().unwrap_or_default()));
        }
        // Base64 can start with a slash, so under a sensitive name a value counts as a path only if it
        // exists.
        let path = Path::new(value).is_absolute() && (!is_sensitive(name) || Path::new(value).exists());
        if path || is_harmless(name, value) {
            return;
        }
        self.insert(value, is_credential(name, value));
        // A bearer token, a line of a PEM key or a single cookie can also appear on its own.
        let parts = value.split([' ', '\n', '\r', ';', '"']).filter(|part| *part != value);
        let scheme_first = value.split(' ').count() == 2 && is_sensitive(name);
        for part in parts.skip(usize::from(scheme_first)).filter(|part| scheme_first || part.len() >= 16) {
            if !is_harmless(name, part) {
                self.insert(part, is_credential(name, part));
            }
        }
    }

    /// Adds the credentials in a URL. The host stays readable, so that errors remain actionable.
    fn add_url(&mut self, text: &str) {
        let Ok(url) = Url::parse(text) else { return };
        let credential = url.password().unwrap_or(url.username());
        // A long user name without a password is a token.
        let name = if url.password().is_some() || credential.len() >= 20 { "password" } else { "auth user" };
        let decoded = form_urlencoded::parse(credential.as_bytes()).map(|(text, _)| text.into_owned());
        decoded.chain([credential.to_owned()]).for_each(|credential| self.add(name, &credential));
        url.query_pairs()
            .filter(|(_, value)| !value.contains("://"))
            .for_each(|(name, value)| self.add(&name, &value));
        // An ordinary path segment is short or lowercase.
        let is_token = |part: &&str| {
            part.len() >= 16 && part.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase())
        };
        let tokens = url.path().split('/').filter(is_token);
        // A short segment or a UUID is more likely an ID that results also contain.
        tokens.for_each(|token| self.insert(token, token.len() >= 32 && token.matches('-').count() != 4));
    }

    /// Inserts `secret` together with its JSON-escaped and URL-encoded forms.
    fn insert(&mut self, secret: &str, is_credential: bool) {
        let json = serde_json::json!(secret).to_string();
        let encoded: String = form_urlencoded::byte_serialize(secret.as_bytes()).collect();
        let forms =
            [secret.to_owned(), json[1..json.len() - 1].to_owned(), encoded.replace('+', "%20"), encoded];
        if is_credential {
            Arc::make_mut(&mut self.credentials).extend(forms.clone());
        }
        Arc::make_mut(&mut self.all).extend(forms);
    }
}

/// Replaces `secrets` and the OAuth tokens in `text`. Overlapping matches become one mask.
fn replace_secrets<'a>(text: &'a str, secrets: &BTreeSet<String>) -> Cow<'a, str> {
    let tokens = OAUTH_TOKENS.read().unwrap_or_else(PoisonError::into_inner);
    let matches = secrets.iter().chain(&*tokens).flat_map(|secret| text.match_indices(secret.as_str()));
    let mut ranges: Vec<_> = matches.map(|(start, secret)| (start, start + secret.len())).collect();
    if ranges.is_empty() {
        return text.into();
    }
    ranges.sort_unstable();
    let (mut redacted, mut offset) = (String::new(), 0);
    for (start, end) in ranges {
        if start >= offset {
            redacted.extend([&text[offset..start], MASK]);
        }
        offset = offset.max(end);
    }
    (redacted + &text[offset..]).into()
}

pub(crate) fn is_sensitive(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    SENSITIVE_NAME_PARTS.iter().any(|part| name.contains(part))
        || name.ends_with("_pat")
        || name.ends_with("_pwd")
}

fn is_harmless(name: &str, value: &str) -> bool {
    let lower = value.to_ascii_lowercase();
    if matches!(
        lower.as_str(),
        "true" | "false" | "none" | "null" | "production" | "development" | "localhost"
    ) {
        return true;
    }
    if is_sensitive(name) {
        return value.len() < 4;
    }
    let name = name.to_ascii_lowercase();
    let number = value.len() < 16 && value.chars().all(|c| c.is_ascii_digit() || c == '.');
    value.len() < 8 || number || SETTING_NAME_SUFFIXES.iter().any(|end| name.ends_with(end))
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secrets(..)")
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded_config;

    proptest! {
        #![proptest_config(seeded_config())]

        #[test]
        fn no_secret_survives_redaction(secrets in prop::collection::vec("[xyz]{4,6}", 1..4), text in "[xyz ]{0,40}") {
            let mut known = Secrets::default();
            secrets.iter().for_each(|secret| known.add("token", secret));
            let text = text + &secrets.concat();
            let redacted = known.redact(&text);
            prop_assert!(secrets.iter().all(|secret| !redacted.contains(secret)), "{redacted}");
        }
    }
}
