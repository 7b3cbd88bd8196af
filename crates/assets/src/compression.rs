//! The content encodings that the files are served in.

use std::io::{self, Read};

const BROTLI_QUALITY: u32 = 11;
/// The base-2 logarithm of the window's size. The largest file fits.
const BROTLI_WINDOW_BITS: u32 = 22;

pub fn compress_gzip(plain: &[u8]) -> io::Result<Vec<u8>> {
    read_all(flate2::bufread::GzEncoder::new(plain, flate2::Compression::default()))
}

pub fn compress_brotli(plain: &[u8]) -> io::Result<Vec<u8>> {
    read_all(brotli::CompressorReader::new(plain, 1 << 16, BROTLI_QUALITY, BROTLI_WINDOW_BITS))
}

fn read_all(mut encoder: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    encoder.read_to_end(&mut bytes).map(|_| bytes)
}
