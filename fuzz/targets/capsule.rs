//! A frame or report is rejected or round-trips, and no modification of a signed manifest verifies.
#![no_main]

use std::fmt::Debug;
use std::sync::LazyLock;

use ed25519_dalek::SigningKey;
use onemcp_protocol::step::{Effect, Input, decode, encode};
use onemcp_protocol::tab::Report;
use onemcp_protocol::{
    Capsule, Digest, MANIFEST_VERSION, Manifest, PublicKey, Signer, VerificationContext, VerificationError,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

static SIGNED: LazyLock<(Capsule, PublicKey)> = LazyLock::new(|| {
    let signer = Signer::new(SigningKey::from_bytes(&[1; 32]));
    let manifest = Manifest {
        version: MANIFEST_VERSION,
        run: "run".into(),
        session: "session".into(),
        expires_at: 1,
        engine: Digest::of("engine"),
        program: Default::default(),
        layers: Vec::new(),
        policy: Default::default(),
        grants: Vec::new(),
        invocation: Default::default(),
        seed: [0; 32],
    };
    (signer.sign(&manifest), signer.public_key())
});

fn check_frame<T: Serialize + DeserializeOwned + PartialEq + Debug>(bytes: &[u8]) {
    let Ok(value) = decode::<T>(bytes) else { return };
    let again = encode(&value);
    assert!(again.len() <= bytes.len(), "a frame held more than its bytes");
    assert_eq!(decode(&again), Ok(value));
}

fn check_json<T: Serialize + DeserializeOwned + PartialEq + Debug>(bytes: &[u8]) -> Option<T> {
    let value: T = serde_json::from_slice(bytes).ok()?;
    assert_eq!(serde_json::from_str::<T>(&serde_json::to_string(&value).unwrap()).unwrap(), value);
    Some(value)
}

/// Inserts the input's manifest into the signed one, and tries both signatures.
fn check_forgery(input: Capsule) {
    let (genuine, key) = &*SIGNED;
    let mut manifest = genuine.manifest.clone();
    manifest.insert_str(input.signature.len() % manifest.len(), &input.manifest);
    let expected =
        VerificationContext { keys: &[*key], session: "session", engine: Digest::of("engine"), now: 0 };
    for signature in [input.signature, genuine.signature.clone()] {
        let untouched = input.manifest.is_empty() && signature.eq_ignore_ascii_case(&genuine.signature);
        let error = Capsule { manifest: manifest.clone(), signature }.verify(expected).err();
        assert_eq!(error, (!untouched).then_some(VerificationError::Signature));
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    check_frame::<Vec<Effect>>(bytes);
    check_frame::<Input>(bytes);
    check_json::<Report>(bytes);
    if let Some(capsule) = check_json(bytes) {
        check_forgery(capsule);
    }
});
