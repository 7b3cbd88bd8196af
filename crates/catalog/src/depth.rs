//! Measures the nesting depth of JSON text without parsing it.
//!
//! Every result passes through here, so it is scanned in 64-byte blocks, using masks with one bit per byte.

/// Whether arrays and objects nest more than `limit` deep. `text` need not be valid.
pub fn json_depth_exceeds(text: &str, limit: u64) -> bool {
    if text.len() as u64 <= limit {
        return false;
    }
    let (blocks, rest) = text.as_bytes().as_chunks();
    let mut last = [b' '; 64];
    last[..rest.len()].copy_from_slice(rest);
    let (mut strings, mut depth) = (StringScanner::default(), 0_u64);
    for block in blocks.iter().chain([&last]) {
        let outside = !strings.scan_block(block);
        // A square bracket and the matching curly bracket differ only in this bit.
        let opening = build_mask(block, |byte| byte | 0x20 == b'{');
        let mut brackets = (opening | build_mask(block, |byte| byte | 0x20 == b'}')) & outside;
        while brackets != 0 {
            let opens = opening >> brackets.trailing_zeros() & 1 == 1;
            depth = if opens { depth + 1 } else { depth.saturating_sub(1) };
            if depth > limit {
                return true;
            }
            brackets &= brackets - 1;
        }
    }
    false
}

/// Returns the number of commas outside strings, which is about the number of values. `json` need not be valid.
pub fn count_json_values(json: &[u8]) -> usize {
    let mut strings = StringScanner::default();
    let count_commas =
        |block| (build_mask(block, |byte| byte == b',') & !strings.scan_block(block)).count_ones() as usize;
    json.as_chunks().0.iter().map(count_commas).sum()
}

/// The string state at the end of the previous block.
#[derive(Default)]
struct StringScanner {
    open: bool,
    escaping: bool,
}

impl StringScanner {
    /// Returns the mask of the bytes in `block` that are inside a string.
    fn scan_block(&mut self, block: &[u8; 64]) -> u64 {
        let mut escaped = u64::from(std::mem::take(&mut self.escaping));
        let mut backslashes = build_mask(block, |byte| byte == b'\\') & !escaped;
        while backslashes != 0 {
            let first = backslashes.isolate_lowest_one();
            (escaped, self.escaping) = (escaped | first << 1, first >> 63 == 1);
            backslashes &= !(first | first << 1);
        }
        let quotes = build_mask(block, |byte| byte == b'"') & !escaped;
        // Each bit becomes the parity of the quotes up to it.
        let inside = (0..6).fold(quotes ^ u64::from(self.open), |bits, step| bits ^ bits << (1 << step));
        self.open = inside >> 63 == 1;
        inside
    }
}

fn build_mask(block: &[u8; 64], predicate: impl Fn(u8) -> bool) -> u64 {
    /// Multiplying by this gathers the lowest bit of each of eight bytes in the highest byte.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    let flags = block.map(|byte| u8::from(predicate(byte)));
    let bits = |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(GATHER) >> 56;
    flags.as_chunks().0.iter().rfold(0, |mask, eight| mask << 8 | bits(eight))
}
