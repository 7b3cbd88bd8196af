//! The relay's secrets: its signing key, its API token, and the attach tokens derived from that.

use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, ensure};
use ed25519_dalek::SigningKey;
use ed25519_dalek::pkcs8::spki::der::pem::LineEnding;
use ed25519_dalek::pkcs8::{DecodePrivateKey, EncodePrivateKey, EncodePublicKey, KeypairBytes};
use hmac::{Hmac, KeyInit, Mac};
use onemcp_protocol::{Digest, Signer};
use onemcp_system::fs::write_private;
use onemcp_system::random::{random_bytes, random_id};
use onemcp_system::time::now_ms;
use sha2::Sha256;

/// A tab renews its token well before this.
const ATTACH_TOKEN_LIFETIME_MS: u64 = 60 * 60 * 1000;

/// Reads `signing.key` in `dir`, creating it on first use.
pub fn load_signer(dir: &Path) -> anyhow::Result<Signer> {
    let path = dir.join("signing.key");
    let pem = read_or_create(&path, || {
        // Omit the public key: OpenSSL before 3.5 cannot read a PKCS#8 document that includes it.
        let key = KeypairBytes { secret_key: random_bytes(), public_key: None };
        Ok(key.to_pkcs8_pem(LineEnding::LF)?.to_string())
    })?;
    let key = SigningKey::from_pkcs8_pem(pem.trim()).with_context(|| {
        format!("{} is not an Ed25519 private key in PEM. Remove it to generate a new one", path.display())
    })?;
    // The key directory may be read-only, and the relay never reads this file.
    let _ = read_or_create(&dir.join("signing.pub"), || {
        Ok(key.verifying_key().to_public_key_pem(LineEnding::LF)?)
    });
    Ok(Signer::new(key))
}

/// The secret that authenticates a caller as the operator.
pub struct ApiToken(String);

impl ApiToken {
    /// Reads `ONEMCP_TOKEN`, or else the `token` file in `home`, which is created on first use.
    pub fn load(home: &Path) -> anyhow::Result<Self> {
        let token = match std::env::var("ONEMCP_TOKEN") {
            Ok(token) if !token.trim().is_empty() => token,
            _ => read_or_create(&home.join("token"), || Ok(hex::encode(random_bytes::<32>()) + "\n"))?,
        };
        let token = token.trim();
        ensure!(
            !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic()),
            "the API token (ONEMCP_TOKEN, or {}) must be printable ASCII without spaces",
            home.join("token").display()
        );
        Ok(Self(token.to_owned()))
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }

    /// Compares digests, so that timing reveals nothing about the token.
    pub fn matches(&self, candidate: &str) -> bool {
        Digest::of(candidate) == Digest::of(&self.0)
    }

    /// Lets replicas compare tokens without revealing them.
    pub fn fingerprint(&self) -> String {
        hex::encode(self.compute_attach_mac("", 0).finalize().into_bytes())
    }

    /// Creates a token that lets a tab attach to `session`. It is stateless, so it stays valid after a restart.
    pub fn create_attach_token(&self, session: &str) -> String {
        let expiry = now_ms() + ATTACH_TOKEN_LIFETIME_MS;
        format!("{expiry}.{}", hex::encode(self.compute_attach_mac(session, expiry).finalize().into_bytes()))
    }

    pub fn verify_attach_token(&self, session: &str, candidate: &str) -> bool {
        let parts = candidate
            .split_once('.')
            .and_then(|(expiry, tag)| expiry.parse().ok().zip(hex::decode(tag).ok()));
        parts.is_some_and(|(expiry, tag)| {
            expiry > now_ms() && self.compute_attach_mac(session, expiry).verify_slice(&tag).is_ok()
        })
    }

    fn compute_attach_mac(&self, session: &str, expiry: u64) -> Hmac<Sha256> {
        let mac = Hmac::new_from_slice(self.0.as_bytes()).expect("HMAC takes a key of any length");
        Mac::chain_update(mac, format!("1mcp attach\0{session}\0{expiry}"))
    }
}

/// Creates the file with a hard link, so that relays that start concurrently all read the same content.
fn read_or_create(path: &Path, generate: impl FnOnce() -> anyhow::Result<String>) -> anyhow::Result<String> {
    if !path.exists() {
        let temp_path = path.with_extension(random_id());
        write_private(&temp_path, generate()?.as_bytes())
            .with_context(|| format!("cannot write {}", path.display()))?;
        let linked = std::fs::hard_link(&temp_path, path);
        std::fs::remove_file(&temp_path)?;
        if let Err(error) = linked
            && error.kind() != ErrorKind::AlreadyExists
        {
            return Err(error).with_context(|| format!("cannot write {}", path.display()));
        }
    }
    std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn attach_token_is_valid_only_for_its_session_and_before_expiry() {
        let api = ApiToken("secret".into());
        let token = api.create_attach_token("one");
        assert!(api.verify_attach_token("one", &token));
        assert!(!api.verify_attach_token("two", &token));
        assert!(!api.verify_attach_token("one", &format!("9{token}")));
        assert!(!ApiToken("other".into()).verify_attach_token("one", &token));
        let expired = format!("1.{}", hex::encode(api.compute_attach_mac("one", 1).finalize().into_bytes()));
        assert!(!api.verify_attach_token("one", &expired));
    }
}
