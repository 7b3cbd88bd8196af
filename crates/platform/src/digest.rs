//! Hashes and HMACs.

use hmac::{EagerHash, Hmac, KeyInit, Mac};

fn compute<D: EagerHash>(data: &[u8], key: Option<&[u8]>) -> Vec<u8> {
    let Some(key) = key else { return D::digest(data).to_vec() };
    let mac = Hmac::<D>::new_from_slice(key).expect("HMAC takes a key of any length");
    mac.chain_update(data).finalize().into_bytes().to_vec()
}

/// Returns the hash of `data`, or its HMAC if there is a `key`. `None` for an unknown algorithm.
pub fn compute_digest(algorithm: &str, data: &[u8], key: Option<&[u8]>) -> Option<Vec<u8>> {
    let compute = match algorithm {
        "md5" => compute::<md5::Md5>,
        "sha1" => compute::<sha1::Sha1>,
        "sha224" => compute::<sha2::Sha224>,
        "sha256" => compute::<sha2::Sha256>,
        "sha384" => compute::<sha2::Sha384>,
        "sha512" => compute::<sha2::Sha512>,
        _ => return None,
    };
    Some(compute(data, key))
}
