//! The credentials that all replicas must agree on.

use anyhow::ensure;
use onemcp_protocol::PublicKey;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub struct Identity {
    #[serde(rename = "token")]
    token_fingerprint: String,
    #[serde(rename = "key")]
    public_key: String,
    #[serde(rename = "trusted")]
    trusted_keys: Vec<String>,
}

impl Identity {
    pub fn new(token_fingerprint: String, public_key: PublicKey, trusted_keys: &[String]) -> Self {
        let trusted_keys = trusted_keys.iter().map(|key| key.trim().to_lowercase()).collect();
        Self { token_fingerprint, public_key: public_key.to_string(), trusted_keys }
    }

    pub(crate) fn check_compatible(&self, other: &Self) -> anyhow::Result<()> {
        ensure!(
            self.token_fingerprint == other.token_fingerprint,
            "another replica has a different API token. Give them all the same ONEMCP_TOKEN"
        );
        let trust_each_other =
            self.trusted_keys.contains(&other.public_key) && other.trusted_keys.contains(&self.public_key);
        ensure!(
            self.public_key == other.public_key || trust_each_other,
            "another replica has a different signing key ({}). Give them all the same signingKeyPath, or, to rotate, \
             list each key in the others' relay.trustedKeys",
            other.public_key
        );
        Ok(())
    }
}
