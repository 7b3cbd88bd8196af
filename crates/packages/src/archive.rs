//! Invariant: an archive is opened only after its hash is verified, and only regular files with paths inside
//! the package are extracted.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io::{self, Read};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::read::GzDecoder;
use sha1::Sha1;
use sha2::{Digest as _, Sha256, Sha384, Sha512};
use tar::EntryType;

/// A package's files, by their paths from its root.
pub(crate) type Files = BTreeMap<String, Vec<u8>>;

/// A gzipped tar file that matched its hash.
pub(crate) struct Archive(Vec<u8>);

impl Archive {
    /// Verifies `bytes` against an SRI `integrity` string. If it lists several algorithms, the strongest is
    /// used.
    pub fn verify(bytes: Vec<u8>, integrity: &str) -> Result<Self, String> {
        type Hash = fn(&[u8]) -> Vec<u8>;
        let algorithms: [(&str, Hash); 4] = [
            ("sha512-", |bytes| Sha512::digest(bytes).to_vec()),
            ("sha384-", |bytes| Sha384::digest(bytes).to_vec()),
            ("sha256-", |bytes| Sha256::digest(bytes).to_vec()),
            ("sha1-", |bytes| Sha1::digest(bytes).to_vec()),
        ];
        let listed = || integrity.split_whitespace();
        let strongest =
            algorithms.into_iter().find(|(prefix, _)| listed().any(|hash| hash.starts_with(prefix)));
        let (prefix, hash) = strongest.ok_or("it has no integrity hash to check")?;
        let actual = format!("{prefix}{}", BASE64_STANDARD.encode(hash(&bytes)));
        if listed().any(|expected| expected == actual) {
            Ok(Self(bytes))
        } else {
            Err(format!("its archive failed the integrity check (expected {integrity}, got {actual})"))
        }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// Extracts the files that `filter` accepts. All decompressed bytes count against `budget`.
    pub fn unpack(&self, budget: &UnpackBudget, filter: impl Fn(&str) -> bool) -> Result<Files, String> {
        let mut archive = tar::Archive::new(GzDecoder::new(self.bytes()).take(budget.remaining.get()));
        let files = read_files(&mut archive, filter);
        budget.remaining.set(archive.into_inner().limit());
        if budget.remaining.get() == 0 {
            return Err(format!("with it, the packages expand past {}", budget.describe()));
        }
        files.map_err(|error| format!("its archive was refused: {error}"))
    }
}

/// The bytes that one install may unpack.
pub(crate) struct UnpackBudget {
    pub limit: u64,
    remaining: Cell<u64>,
}

impl UnpackBudget {
    /// Large enough for the bundler, however small the cache is.
    const MIN_BYTES: u64 = 32 << 20;

    pub fn new(max_cache_bytes: u64) -> Self {
        let limit = (max_cache_bytes / 4).max(Self::MIN_BYTES);
        Self { limit, remaining: Cell::new(limit) }
    }

    pub fn describe(&self) -> String {
        format!("the limit of {} MiB (a quarter of relay.cacheBytes, and at least 32 MiB)", self.limit >> 20)
    }
}

fn read_files(archive: &mut tar::Archive<impl Read>, filter: impl Fn(&str) -> bool) -> io::Result<Files> {
    let mut files = Files::new();
    for entry in archive.entries()? {
        let mut entry = entry?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).replace('\\', "/");
        let reject = |what: &str| {
            Err(io::Error::other(format!("{:?} is {what}", &name[..name.floor_char_boundary(200)])))
        };
        if name.starts_with('/') || name.split('/').any(|part| part == "..") {
            return reject("a path outside the package");
        }
        match entry.header().entry_type() {
            EntryType::Regular | EntryType::Continuous => {}
            EntryType::Directory | EntryType::XGlobalHeader => continue,
            EntryType::Link | EntryType::Symlink => return reject("a link"),
            _ => return reject("not a plain file"),
        }
        // The top directory is usually `package`, but may have any name.
        let path = onemcp_protocol::path::split_segments(&name).skip(1).collect::<Vec<_>>().join("/");
        if !path.is_empty() && filter(&path) {
            let mut content = Vec::new();
            entry.read_to_end(&mut content)?;
            files.insert(path, content);
        }
    }
    Ok(files)
}

#[cfg(test)]
mod tests {
    use flate2::Compression;
    use flate2::write::GzEncoder;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Sets the name directly, because `tar` refuses to write an unsafe one.
    fn create_archive(name: &str) -> Archive {
        let mut header = tar::Header::new_old();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_size(1);
        header.set_cksum();
        let mut builder = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::none()));
        builder.append(&header, &b"x"[..]).unwrap();
        Archive(builder.into_inner().unwrap().finish().unwrap())
    }

    #[test]
    fn a_matching_weak_hash_does_not_excuse_a_wrong_strong_one() {
        let sha1 = format!("sha1-{}", BASE64_STANDARD.encode(Sha1::digest(b"a")));
        assert!(Archive::verify(b"a".into(), &sha1).is_ok());
        assert!(Archive::verify(b"a".into(), &format!("{sha1} sha512-AAAA")).is_err());
        assert!(Archive::verify(b"a".into(), "").is_err());
    }

    #[test]
    fn the_first_directory_is_dropped_whatever_its_name() {
        let files = create_archive("./node/lib//a.js").unpack(&UnpackBudget::new(0), |_| true).unwrap();
        assert_eq!(files, Files::from([("lib/a.js".into(), b"x".into())]));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn no_path_leaves_the_package(name in r"(a|\.|\.\.|/|\\){1,12}") {
            for path in create_archive(&name).unpack(&UnpackBudget::new(0), |_| true).unwrap_or_default().keys() {
                prop_assert!(path.split(['/', '\\']).all(|part| !matches!(part, "" | "." | "..")), "{path}");
            }
        }
    }
}
