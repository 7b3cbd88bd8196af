//! A file of vectors by the hash of their text, which all processes of one home directory append to.
//!
//! A record is the hash, the number of values as 32 bits, the values, and a checksum of all that.
//! Reading stops at a damaged record.

use std::collections::HashMap;
use std::fs::{File, OpenOptions};
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use onemcp_protocol::Digest;
use onemcp_system::fs::lock_file;
use twox_hash::XxHash3_128;

/// Beyond this size the file starts again, and the vectors that are still in use are computed anew.
const MAX_FILE_BYTES: u64 = 128 << 20;
const MAX_VALUE_COUNT: u32 = 1 << 17;
const HEADER_BYTES: usize = size_of::<Digest>() + size_of::<u32>();

pub(crate) struct VectorCache {
    path: PathBuf,
    vectors: HashMap<Digest, Vec<i16>>,
    /// The end of the last record that was read or written.
    offset: u64,
}

impl VectorCache {
    pub fn open(path: PathBuf) -> Self {
        let mut cache = Self { path, vectors: HashMap::new(), offset: 0 };
        cache.read_new_records();
        cache
    }

    pub fn get(&self, key: Digest) -> Option<&[i16]> {
        self.vectors.get(&key).map(Vec::as_slice)
    }

    /// Reads what other processes have appended.
    pub fn read_new_records(&mut self) {
        let Ok(mut file) = File::open(&self.path) else { return self.offset = 0 };
        if file.metadata().is_ok_and(|metadata| metadata.len() < self.offset) {
            self.offset = 0;
        }
        let _ = file.seek(SeekFrom::Start(self.offset));
        let mut reader = BufReader::new(file);
        while let Some((key, vector)) = read_record(&mut reader) {
            self.offset += (HEADER_BYTES + size_of_val(&*vector) + size_of::<u128>()) as u64;
            self.vectors.insert(key, vector);
        }
    }

    /// The vectors are kept in memory even if the file cannot be written.
    pub fn insert(&mut self, entries: Vec<(Digest, Vec<i16>)>) -> io::Result<()> {
        let mut bytes = Vec::new();
        for (key, vector) in entries {
            let start = bytes.len();
            bytes.extend(key.0.into_iter().chain((vector.len() as u32).to_le_bytes()));
            bytes.extend(vector.iter().flat_map(|value| value.to_le_bytes()));
            bytes.extend(XxHash3_128::oneshot(&bytes[start..]).to_le_bytes());
            self.vectors.insert(key, vector);
        }
        let _lock = lock_file(&self.path)?;
        self.read_new_records();
        if self.offset > MAX_FILE_BYTES {
            self.offset = 0;
        }
        let mut file = OpenOptions::new().create(true).append(true).open(&self.path)?;
        file.set_len(self.offset)?;
        file.write_all(&bytes)?;
        self.offset += bytes.len() as u64;
        Ok(())
    }
}

fn read_record(reader: &mut impl Read) -> Option<(Digest, Vec<i16>)> {
    let (mut key, mut count) = ([0; 32], [0; 4]);
    reader.read_exact(&mut key).and_then(|()| reader.read_exact(&mut count)).ok()?;
    let value_count = Some(u32::from_le_bytes(count)).filter(|&count| count <= MAX_VALUE_COUNT)?;
    let (mut bytes, mut checksum) = ([&key[..], &count].concat(), [0; 16]);
    bytes.resize(HEADER_BYTES + value_count as usize * size_of::<i16>(), 0);
    reader.read_exact(&mut bytes[HEADER_BYTES..]).and_then(|()| reader.read_exact(&mut checksum)).ok()?;
    let values = bytes[HEADER_BYTES..].as_chunks().0.iter().map(|chunk| i16::from_le_bytes(*chunk));
    (XxHash3_128::oneshot(&bytes).to_le_bytes() == checksum).then(|| (Digest(key), values.collect()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writers_keep_each_others_vectors_and_a_torn_record_is_dropped() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("vectors");
        let create_entries = |text: &str| vec![(Digest::of(text), vec![6, -8])];
        let (mut first, mut second) = (VectorCache::open(path.clone()), VectorCache::open(path.clone()));
        first.insert(create_entries("a")).unwrap();
        second.insert(create_entries("b")).unwrap();
        OpenOptions::new().append(true).open(&path).unwrap().write_all(&[7; 37]).unwrap();
        first.insert(create_entries("c")).unwrap();
        let reopened = VectorCache::open(path);
        assert_eq!(reopened.vectors.len(), 3);
        assert_eq!(reopened.get(Digest::of("b")), Some(&[6, -8][..]));
    }
}
