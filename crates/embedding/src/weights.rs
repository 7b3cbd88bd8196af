//! Reads tensors from a safetensors file, so that only those in use take memory.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, ensure};
use parking_lot::Mutex;
use safetensors::Dtype;
use safetensors::tensor::Metadata;

const MAX_HEADER_BYTES: u64 = 16 << 20;

pub(crate) struct Weights {
    file: Mutex<File>,
    metadata: Metadata,
    data_offset: u64,
}

impl Weights {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let (mut file, mut length) = (File::open(path)?, [0; 8]);
        file.read_exact(&mut length)?;
        let header_bytes = u64::from_le_bytes(length);
        ensure!(header_bytes <= MAX_HEADER_BYTES, "it is not a safetensors file");
        let mut header = vec![0; header_bytes as usize];
        file.read_exact(&mut header)?;
        let (metadata, data_offset): (Metadata, _) = (serde_json::from_slice(&header)?, 8 + header_bytes);
        ensure!(file.metadata()?.len() == data_offset + metadata.data_len() as u64, "its length is wrong");
        Ok(Self { file: Mutex::new(file), metadata, data_offset })
    }

    /// Reads the values at `range` of the flattened tensor `name`.
    pub fn read(&self, name: &str, range: Range<usize>) -> anyhow::Result<Vec<f32>> {
        let tensor = self.metadata.info(name).with_context(|| format!("there is no tensor {name}"))?;
        ensure!(matches!(tensor.dtype, Dtype::F32 | Dtype::BF16), "{name} is neither float32 nor bfloat16");
        let ((start, end), value_bytes) = (tensor.data_offsets, tensor.dtype.bitsize() / 8);
        ensure!(start + range.end * value_bytes <= end, "{name} is smaller than config.json says");
        let (mut file, mut bytes) = (self.file.lock(), vec![0; range.len() * value_bytes]);
        file.seek(SeekFrom::Start(self.data_offset + (start + range.start * value_bytes) as u64))?;
        file.read_exact(&mut bytes)?;
        Ok(match tensor.dtype {
            // A bfloat16 is the upper half of a float32.
            Dtype::BF16 => {
                bytes.as_chunks().0.iter().map(|&[low, high]| f32::from_le_bytes([0, 0, low, high])).collect()
            }
            _ => bytes.as_chunks().0.iter().map(|chunk| f32::from_le_bytes(*chunk)).collect(),
        })
    }
}
