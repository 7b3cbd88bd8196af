//! Invariant: a [`VerifiedCapsule`] exists only if a trusted key signed it for this session and this
//! engine, and it had not expired. Hosts start nothing else.

use std::fmt;
use std::str::FromStr;

use ed25519_dalek::{Signature, Signer as _, SigningKey, Verifier as _, VerifyingKey};
use serde::{Deserialize, Serialize};

use crate::{Digest, MANIFEST_VERSION, Manifest};

/// Domain separation: a capsule signature is not valid for any other message signed with the key.
const CONTEXT: &[u8] = b"1mcp capsule\0";

/// A serialized manifest and its signature.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Capsule {
    /// The manifest as JSON text. The signature covers these exact bytes.
    pub manifest: String,
    /// Ed25519, in hex.
    pub signature: String,
}

/// The relay's signing key.
pub struct Signer(SigningKey);

/// A key that a host trusts, written in hex.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PublicKey(VerifyingKey);

/// The values that a host verifies a capsule against.
#[derive(Clone, Copy)]
pub struct VerificationContext<'a> {
    pub keys: &'a [PublicKey],
    pub session: &'a str,
    pub engine: Digest,
    /// Unix milliseconds.
    pub now: u64,
}

/// A capsule that may run.
#[derive(Debug, Clone)]
pub struct VerifiedCapsule {
    manifest: Manifest,
    digest: Digest,
}

/// The reason that verification failed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum VerificationError {
    #[error("the capsule's signature does not match its content or a trusted key")]
    Signature,
    #[error("the capsule's manifest is not one this host can read")]
    Unreadable,
    #[error("the capsule was signed for another session")]
    Session,
    #[error("the capsule was signed for another build of the engine")]
    Engine,
    #[error("the capsule has expired")]
    Expired,
}

fn build_signed_message(digest: Digest) -> Vec<u8> {
    [CONTEXT, &digest.0].concat()
}

impl Signer {
    pub fn new(key: SigningKey) -> Self {
        Self(key)
    }

    pub fn public_key(&self) -> PublicKey {
        PublicKey(self.0.verifying_key())
    }

    pub fn sign(&self, manifest: &Manifest) -> Capsule {
        let manifest = serde_json::to_string(manifest).expect("a manifest has only string keys");
        let signature = hex::encode(self.0.sign(&build_signed_message(Digest::of(&manifest))).to_bytes());
        Capsule { manifest, signature }
    }
}

impl Capsule {
    /// Checks the signature first, so that nothing unsigned is ever parsed.
    pub fn verify(&self, expected: VerificationContext<'_>) -> Result<VerifiedCapsule, VerificationError> {
        let digest = Digest::of(&self.manifest);
        let bytes: [u8; 64] =
            hex::FromHex::from_hex(&self.signature).map_err(|_| VerificationError::Signature)?;
        let (signature, message) = (Signature::from_bytes(&bytes), build_signed_message(digest));
        if !expected.keys.iter().any(|key| key.0.verify(&message, &signature).is_ok()) {
            return Err(VerificationError::Signature);
        }
        let manifest: Manifest =
            serde_json::from_str(&self.manifest).map_err(|_| VerificationError::Unreadable)?;
        if manifest.version != MANIFEST_VERSION {
            Err(VerificationError::Unreadable)
        } else if manifest.session != expected.session {
            Err(VerificationError::Session)
        } else if manifest.engine != expected.engine {
            Err(VerificationError::Engine)
        } else if manifest.expires_at < expected.now {
            Err(VerificationError::Expired)
        } else {
            Ok(VerifiedCapsule { manifest, digest })
        }
    }
}

impl VerifiedCapsule {
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// The hash of the manifest, which identifies the capsule.
    pub fn digest(&self) -> Digest {
        self.digest
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0.as_bytes()))
    }
}

impl FromStr for PublicKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let bytes: Option<[u8; 32]> = hex::FromHex::from_hex(text.trim()).ok();
        // A weak key verifies almost any signature.
        bytes
            .and_then(|bytes| VerifyingKey::from_bytes(&bytes).ok())
            .filter(|key| !key.is_weak())
            .map(Self)
            .ok_or("a public key is the 64 hex digits that `1mcp key` prints")
    }
}
