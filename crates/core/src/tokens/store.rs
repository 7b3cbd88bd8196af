//! `tokens.json`: the hash, the name and the scope of each token.

use std::path::Path;
use std::sync::Arc;

use anyhow::ensure;
use onemcp_protocol::Digest;
use onemcp_system::cluster_state::ClusterState;
use onemcp_system::random::random_bytes;
use onemcp_system::time::now_ms;
use serde::{Deserialize, Serialize};

use crate::shared_list::{ListItem, SharedList};

const SECRET_PREFIX: &str = "1mcp_";
const ID_DIGITS: usize = 12;
const MAX_LIFETIME_MS: u64 = 100 * 365 * 86_400_000;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Token {
    pub name: String,
    /// The SHA-256 hash of the secret, which has 256 random bits.
    hash: Digest,
    /// Globs over `server.tool`.
    pub allow: Vec<String>,
    /// Unix milliseconds.
    pub created_at: u64,
    pub expires_at: Option<u64>,
}

#[derive(Clone)]
pub struct TokenStore(SharedList<Token>);

/// Returns true if `secret` has the form of a scoped token.
pub fn is_scoped_token(secret: &str) -> bool {
    secret.starts_with(SECRET_PREFIX)
}

/// Parses a duration such as `30d`.
pub fn parse_lifetime_ms(text: &str) -> Result<u64, &'static str> {
    let units = [("s", 1), ("m", 60), ("h", 3600), ("d", 86_400), ("w", 7 * 86_400), ("y", 365 * 86_400)];
    let parse = |(unit, seconds): (&str, u64)| {
        let count = text.trim().strip_suffix(unit)?.trim_end().parse::<u64>().ok()?;
        count.checked_mul(seconds * 1000).filter(|lifetime_ms| (1..=MAX_LIFETIME_MS).contains(lifetime_ms))
    };
    units
        .into_iter()
        .find_map(parse)
        .ok_or("a lifetime is a whole number with s, m, h, d, w or y, up to 100y")
}

impl ListItem for Token {
    const COLLECTION: &str = "tokens";
    const MEMBER: &str = "tokens";

    fn compute_key(&self) -> Digest {
        self.hash
    }
}

impl Token {
    /// Identifies the owner of its sessions. A later token with the same name has another ID.
    pub fn format_id(&self) -> String {
        self.hash.to_string()[..ID_DIGITS].into()
    }

    pub fn is_expired(&self) -> bool {
        self.expires_at.is_some_and(|time| time <= now_ms())
    }
}

impl TokenStore {
    pub fn new(home: &Path, cluster: Option<Arc<dyn ClusterState>>) -> Self {
        Self(SharedList::new(home, cluster))
    }

    /// Returns the secret. No `allow` glob means every tool, and a glob without a dot means whole servers.
    pub async fn create(
        &self,
        name: &str,
        allow: &[String],
        lifetime_ms: Option<u64>,
    ) -> anyhow::Result<String> {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.@".contains(&byte);
        ensure!(
            (1..=64).contains(&name.len()) && name.bytes().all(is_allowed),
            "a token's name has 1 to 64 letters, digits, `-`, `_`, `.` and `@`"
        );
        let mut globs = Vec::new();
        for glob in allow.iter().flat_map(|list| list.split(',')).map(str::trim) {
            ensure!(!glob.is_empty(), "an allowed glob is empty. Write it as in github.get_*");
            globs.push(if glob.contains('.') { glob.into() } else { format!("{glob}.*") });
        }
        let secret = format!("{SECRET_PREFIX}{}", Digest(random_bytes()));
        let token = Token {
            name: name.into(),
            hash: Digest::of(&secret),
            allow: if globs.is_empty() { vec!["*.*".into()] } else { globs },
            created_at: now_ms(),
            expires_at: lifetime_ms.map(|lifetime_ms| now_ms().saturating_add(lifetime_ms)),
        };
        let (expired_name, new_name) = (token.name.clone(), token.name.clone());
        self.0.remove(move |other| other.name == expired_name && other.is_expired()).await?;
        let is_inserted = self.0.insert(token, move |other| other.name == new_name).await?;
        ensure!(is_inserted, "a token is already named {name}. Revoke it, or choose another name");
        Ok(secret)
    }

    /// Lists the tokens, expired ones too, oldest first.
    pub async fn list(&self) -> anyhow::Result<Vec<Token>> {
        let mut tokens = self.0.list().await?;
        tokens.sort_by_key(|token| token.created_at);
        Ok(tokens)
    }

    /// Returns false if no token has that name.
    pub async fn revoke(&self, name: &str) -> anyhow::Result<bool> {
        let name = name.to_owned();
        Ok(!self.0.remove(move |token| token.name == name).await?.is_empty())
    }

    /// Returns `None` unless `secret` is a valid token.
    pub async fn find_by_secret(&self, secret: &str) -> anyhow::Result<Option<Token>> {
        Ok(self.0.find(Digest::of(secret)).await?.filter(|token| !token.is_expired()))
    }

    pub(super) async fn is_valid(&self, token: &Token) -> anyhow::Result<bool> {
        Ok(!token.is_expired() && self.0.find(token.hash).await?.is_some())
    }

    /// Adds the tokens of this home directory to the cluster, if there is one.
    pub async fn publish_file(&self) -> anyhow::Result<()> {
        self.0.publish_file().await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_version_1_file_opens() {
        let home = tempfile::tempdir().unwrap();
        let fixture = include_str!("../../../../tests/fixtures/formats/tokens.v1.json");
        std::fs::write(home.path().join("tokens.json"), fixture).unwrap();
        let token = TokenStore::new(home.path(), None).find_by_secret("1mcp_example").await.unwrap().unwrap();
        assert_eq!((token.name.as_str(), token.allow), ("example", vec!["github.get_*".to_owned()]));
    }

    #[tokio::test]
    async fn of_concurrent_creations_with_one_name_only_one_succeeds() {
        let home = tempfile::tempdir().unwrap();
        let store = TokenStore::new(home.path(), None);
        let results = futures::future::join_all((0..8).map(|_| store.create("same", &[], None))).await;
        assert_eq!(results.iter().flatten().count(), 1);
        assert_eq!(store.list().await.unwrap().len(), 1);
    }
}
