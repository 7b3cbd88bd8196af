use ed25519_dalek::SigningKey;
use onemcp_protocol::step::{self, Effect};
use onemcp_protocol::*;
use proptest::prelude::*;

fn create_signer(seed: u8) -> Signer {
    Signer::new(SigningKey::from_bytes(&[seed; 32]))
}

fn create_manifest() -> Manifest {
    Manifest {
        version: MANIFEST_VERSION,
        run: "run".into(),
        session: "mine".into(),
        expires_at: 1000,
        engine: Digest::of("engine"),
        program: Program { main: "async () => 1".into(), ..Program::default() },
        layers: vec![Digest::of("layer")],
        policy: policy::Policy::new(serde_json::from_str(r#"{"limits": {"memMb": 16}}"#).unwrap()),
        grants: vec![Grant { server: "git".into(), globals: vec![], tools: vec!["log".into()] }],
        invocation: Invocation::default(),
        seed: [7; 32],
    }
}

fn verify(capsule: &Capsule) -> Result<Manifest, VerificationError> {
    let keys = [create_signer(9).public_key(), create_signer(1).public_key()];
    let expected =
        VerificationContext { keys: &keys, session: "mine", engine: Digest::of("engine"), now: 1000 };
    capsule.verify(expected).map(|verified| verified.manifest().clone())
}

#[test]
fn a_capsule_from_any_trusted_key_verifies() {
    assert_eq!(verify(&create_signer(1).sign(&create_manifest())), Ok(create_manifest()));
    assert_eq!(verify(&create_signer(9).sign(&create_manifest())), Ok(create_manifest()));
}

#[test]
fn changed_code_policy_grants_session_or_expiry_is_refused() {
    let capsule = create_signer(1).sign(&create_manifest());
    for (old, new) in
        [("=> 1", "=> 2"), (":16", ":99"), ("log", "push"), ("mine", "other"), (":1000", ":9000")]
    {
        assert!(capsule.manifest.contains(old));
        let changed = Capsule { manifest: capsule.manifest.replace(old, new), ..capsule.clone() };
        assert_eq!(verify(&changed), Err(VerificationError::Signature), "{old}");
    }
}

#[test]
fn a_signed_capsule_is_rejected_in_another_context() {
    let signed = |manifest| verify(&create_signer(1).sign(&manifest));
    assert_eq!(verify(&create_signer(2).sign(&create_manifest())), Err(VerificationError::Signature));
    assert_eq!(
        signed(Manifest { session: "other".into(), ..create_manifest() }),
        Err(VerificationError::Session)
    );
    assert_eq!(signed(Manifest { expires_at: 999, ..create_manifest() }), Err(VerificationError::Expired));
    assert_eq!(
        signed(Manifest { engine: Digest::of("other"), ..create_manifest() }),
        Err(VerificationError::Engine)
    );
    assert_eq!(signed(Manifest { version: 2, ..create_manifest() }), Err(VerificationError::Unreadable));
}

#[test]
fn a_weak_public_key_cannot_be_trusted() {
    assert!(format!("01{}", "00".repeat(31)).parse::<PublicKey>().is_err());
    assert_eq!(create_signer(1).public_key().to_string().parse(), Ok(create_signer(1).public_key()));
}

proptest! {
    #![proptest_config(crate::seeded_config())]

    #[test]
    fn no_changed_character_of_a_capsule_gives_another_manifest(at: prop::sample::Index, byte in 0x20u8..0x7f) {
        let mut text = serde_json::to_vec(&create_signer(1).sign(&create_manifest())).unwrap();
        *at.get_mut(&mut text) = byte;
        if let Ok(Ok(verified)) = serde_json::from_slice(&text).as_ref().map(verify) {
            prop_assert_eq!(verified, create_manifest());
        }
    }

    #[test]
    fn a_guest_frame_is_rejected_or_round_trips(bytes in prop::collection::vec(0u8..6, 0..24)) {
        if let Ok(effects) = step::decode::<Vec<Effect>>(&bytes) {
            prop_assert!(bytes.starts_with(&step::encode(&effects)));
        }
    }
}
