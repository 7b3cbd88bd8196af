//! Downloads the engine's tables when a script first uses them.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use js_sys::{Uint8Array, WebAssembly};
use onemcp_protocol::Digest;
use onemcp_protocol::step::decode;
use onemcp_protocol::tables::{TABLES_SECTION, TableSegments};
use wasm_bindgen::prelude::*;
use web_sys::{XmlHttpRequest, XmlHttpRequestResponseType};

#[derive(Default)]
pub struct TableCache {
    pub relay_url: String,
    /// From the engine module, whose own digest every capsule signs.
    digests: Vec<Digest>,
    tables: BTreeMap<usize, TableSegments>,
}

impl TableCache {
    pub fn read_digests(&mut self, module: &WebAssembly::Module) {
        let section = Uint8Array::new(&WebAssembly::Module::custom_sections(module, TABLES_SECTION).get(0));
        self.digests = section.to_vec().as_chunks().0.iter().copied().map(Digest).collect();
    }

    /// Copies the table `index` to its addresses in an instance's `memory`.
    pub fn write_table(&mut self, index: usize, memory: &Uint8Array) -> Result<(), JsValue> {
        let digest = *self.digests.get(index).ok_or("the engine names no such table")?;
        let segments = match self.tables.entry(index) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(download(&self.relay_url, digest)?),
        };
        for (address, bytes) in segments {
            memory.subarray(*address, *address + bytes.len() as u32).copy_from(bytes);
        }
        Ok(())
    }
}

/// The request is synchronous, because the engine is in the middle of a step.
fn download(relay_url: &str, digest: Digest) -> Result<TableSegments, JsValue> {
    let request = XmlHttpRequest::new()?;
    request.open_with_async("GET", &format!("{relay_url}/engine-tables/{digest}"), false)?;
    request.set_response_type(XmlHttpRequestResponseType::Arraybuffer);
    request.send()?;
    let bytes = Uint8Array::new(&request.response()?).to_vec();
    let segments = decode(&bytes).ok().filter(|_| Digest::of(&bytes) == digest);
    segments.ok_or_else(|| {
        format!("the relay's reply, with status {:?}, is not the table", request.status()).into()
    })
}
