//! An in-memory LRU cache of layers.

use std::collections::HashMap;
use std::sync::Arc;

use onemcp_protocol::{Blob, Digest};

use crate::install::Layer;
use crate::request::Request;

const MAX_BYTES: usize = 64 << 20;
const MAX_LAYERS: usize = 256;

#[derive(Default)]
pub(crate) struct LayerCache {
    /// Each layer with the value of `clock` at its last use.
    layers: HashMap<Request, (Arc<Layer>, u64)>,
    clock: u64,
}

impl LayerCache {
    pub fn get(&mut self, request: &Request) -> Option<Arc<Layer>> {
        let (layer, last_used) = self.layers.get_mut(request)?;
        self.clock += 1;
        *last_used = self.clock;
        Some(layer.clone())
    }

    pub fn find_source(&self, digest: Digest) -> Option<Blob> {
        self.layers.values().find(|(layer, _)| layer.digest == digest).map(|(layer, _)| layer.source.clone())
    }

    /// Inserts a layer, evicting others if needed. The new layer is always kept, because a browser is about
    /// to request it.
    pub fn insert(&mut self, request: Request, layer: Arc<Layer>) {
        let mut bytes =
            layer.source.len() + self.layers.values().map(|(cached, _)| cached.source.len()).sum::<usize>();
        while bytes > MAX_BYTES || self.layers.len() >= MAX_LAYERS {
            let oldest = self
                .layers
                .iter()
                .min_by_key(|(_, (_, last_used))| last_used)
                .map(|(request, _)| request.clone());
            let Some((dropped, _)) = oldest.and_then(|request| self.layers.remove(&request)) else { break };
            bytes -= dropped.source.len();
        }
        self.clock += 1;
        self.layers.insert(request, (layer, self.clock));
    }
}
