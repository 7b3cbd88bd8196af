//! Extracts the request ID from a message that is too large or malformed to parse.

/// Exceeds the top level of any JSON-RPC message.
const MAX_OUTLINE_BYTES: usize = 4096;

/// The top level of a JSON object, with each nested value left empty: `{"result":{},"id":7}`.
/// The id may come after the result, so the whole message has to pass through.
#[derive(Default)]
pub(crate) struct Outline {
    kept: Vec<u8>,
    depth: u64,
    in_string: bool,
    escaped: bool,
}

impl Outline {
    pub fn feed(&mut self, mut bytes: &[u8]) {
        loop {
            if self.in_string && !self.escaped && self.depth > 1 {
                bytes = &bytes[memchr::memchr2(b'"', b'\\', bytes).unwrap_or(bytes.len())..];
            }
            let Some((&byte, rest)) = bytes.split_first() else { return };
            bytes = rest;
            let before = self.depth;
            match byte {
                _ if self.escaped => self.escaped = false,
                b'\\' if self.in_string => self.escaped = true,
                b'"' => self.in_string = !self.in_string,
                b'{' | b'[' if !self.in_string => self.depth += 1,
                b'}' | b']' if !self.in_string => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
            if (before == 1 || self.depth == 1) && self.kept.len() < MAX_OUTLINE_BYTES {
                self.kept.push(byte);
            }
        }
    }

    pub fn finish(self) -> Vec<u8> {
        self.kept
    }
}
