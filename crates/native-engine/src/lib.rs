//! Exports `onemcp-platform` to the JavaScript in `crates/engine/js/native`.

use onemcp_platform::{deflate, digest, random};
use wasm_bindgen::prelude::*;

#[wasm_bindgen(js_name = seedRandom)]
pub fn seed_random(seed: &[u8], is_for_layers: bool) {
    let seed = seed.try_into().expect_throw("a seed has 32 bytes");
    if is_for_layers { random::seed_layers(seed) } else { random::seed_run(seed) }
}

#[wasm_bindgen(js_name = drawNumber)]
pub fn draw_number() -> f64 {
    random::draw_number()
}

#[wasm_bindgen(js_name = drawBytes)]
pub fn draw_bytes(length: usize) -> Vec<u8> {
    random::draw_bytes(length)
}

#[wasm_bindgen(js_name = computeDigest)]
pub fn compute_digest(algorithm: &str, data: &[u8], key: Option<Vec<u8>>) -> Option<Vec<u8>> {
    digest::compute_digest(algorithm, data, key.as_deref())
}

#[wasm_bindgen(js_name = updateCrc32)]
pub fn update_crc32(data: &[u8], value: u32) -> u32 {
    deflate::crc32(value, data)
}

/// Its fields describe the last step.
#[wasm_bindgen]
pub struct DeflateCodec {
    codec: deflate::Codec,
    #[wasm_bindgen(readonly, js_name = readLength)]
    pub read_length: u32,
    #[wasm_bindgen(readonly, js_name = isEnded)]
    pub is_ended: bool,
    #[wasm_bindgen(readonly, js_name = isFull)]
    pub is_full: bool,
}

#[wasm_bindgen]
impl DeflateCodec {
    #[wasm_bindgen(constructor)]
    pub fn new(format: &str, level: Option<u32>) -> Self {
        Self { codec: deflate::Codec::new(format, level), read_length: 0, is_ended: false, is_full: false }
    }

    /// Returns the step's output.
    pub fn step(&mut self, input: &[u8], flush: &str) -> Result<Vec<u8>, JsError> {
        let step = self.codec.step(input, flush).map_err(|message| JsError::new(&message))?;
        (self.read_length, self.is_ended, self.is_full) =
            (step.read_length as u32, step.is_ended, step.is_full);
        Ok(step.output)
    }
}
