//! Compression and decompression in the gzip, zlib and raw deflate formats, one bounded step at a time.

use flate2::{Compress, Compression, Decompress, FlushCompress, FlushDecompress, Status};
pub use zlib_rs::crc32::crc32;

const WINDOW_BITS: u8 = 15;
/// One step returns at most this many bytes, so that a stream can apply backpressure to a small input.
const OUTPUT_BYTES: usize = 1 << 16;

pub enum Codec {
    Compress(Compress),
    Decompress(Decompress),
}

pub struct Step {
    pub output: Vec<u8>,
    /// The number of bytes of the input that were read.
    pub read_length: u64,
    pub is_ended: bool,
    /// Whether there may be more output for the same input.
    pub is_full: bool,
}

impl Codec {
    /// It compresses at `level`, or decompresses if that is `None`.
    pub fn new(format: &str, level: Option<u32>) -> Self {
        let (is_gzip, has_zlib_header) = (format == "gzip", format == "deflate");
        match level.map(|level| Compression::new(level.min(9))) {
            Some(level) if is_gzip => Self::Compress(Compress::new_gzip(level, WINDOW_BITS)),
            Some(level) => Self::Compress(Compress::new(level, has_zlib_header)),
            None if is_gzip => Self::Decompress(Decompress::new_gzip(WINDOW_BITS)),
            None => Self::Decompress(Decompress::new(has_zlib_header)),
        }
    }

    /// An error is zlib's message.
    pub fn step(&mut self, input: &[u8], flush: &str) -> Result<Step, String> {
        let mut output = Vec::with_capacity(OUTPUT_BYTES);
        let (status, read_length) = match self {
            Self::Compress(stream) => {
                let flush = match flush {
                    "finish" => FlushCompress::Finish,
                    "sync" => FlushCompress::Sync,
                    _ => FlushCompress::None,
                };
                let start = stream.total_in();
                let status =
                    stream.compress_vec(input, &mut output, flush).map_err(|error| error.to_string())?;
                (status, stream.total_in() - start)
            }
            Self::Decompress(stream) => {
                let start = stream.total_in();
                let status = stream
                    .decompress_vec(input, &mut output, FlushDecompress::None)
                    .map_err(|error| error.message().unwrap_or("invalid data").to_owned())?;
                (status, stream.total_in() - start)
            }
        };
        Ok(Step {
            read_length,
            is_ended: status == Status::StreamEnd,
            is_full: output.len() == output.capacity(),
            output,
        })
    }
}
