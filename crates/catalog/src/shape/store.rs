//! Stores the inferred shape of each tool's results.

use std::collections::HashMap;
use std::sync::Arc;

use onemcp_protocol::step::Payload;
use parking_lot::Mutex;

use super::Shape;
use crate::Tool;

const MAX_TOOLS: usize = 1_024;
/// A result larger than this is sampled on a tool's calls 1, 2, 4, 8 and so on.
const SMALL_BYTES: usize = 1_024;
/// A small one is sampled on each of the first calls, and then once in this many.
const SMALL_PERIOD: u64 = 16;

/// The shapes visible to one scope. The least recently called tool is evicted first.
#[derive(Debug, Default)]
pub struct Shapes(Mutex<ShapeTable>);

#[derive(Debug, Default)]
struct ShapeTable {
    /// By server and then by tool, since either name may hold a dot.
    servers: HashMap<String, HashMap<String, ToolShape>>,
    tools: usize,
    clock: u64,
}

#[derive(Debug)]
struct ToolShape {
    shape: Arc<Shape>,
    calls: u64,
    last_call: u64,
}

impl Shapes {
    /// Records a call's result. Most calls cost only one lookup.
    pub fn record_result(&self, tool: &Tool, payload: &Payload) {
        let small = !matches!(payload, Payload::Json(text) if text.len() > SMALL_BYTES);
        let calls = self.0.lock().count_call(tool);
        if calls.is_power_of_two() || (small && (calls < SMALL_PERIOD || calls.is_multiple_of(SMALL_PERIOD)))
        {
            let shape = Shape::from_payload(payload);
            self.0.lock().merge(tool, shape);
        }
    }

    pub fn get(&self, tool: &Tool) -> Option<Arc<Shape>> {
        self.0.lock().entry(tool).map(|entry| Arc::clone(&entry.shape))
    }
}

impl ShapeTable {
    fn entry(&mut self, tool: &Tool) -> Option<&mut ToolShape> {
        self.servers.get_mut(tool.server())?.get_mut(tool.name())
    }

    fn count_call(&mut self, tool: &Tool) -> u64 {
        self.clock += 1;
        let now = self.clock;
        self.entry(tool).map_or(1, |entry| {
            entry.last_call = now;
            entry.calls += 1;
            entry.calls
        })
    }

    fn merge(&mut self, tool: &Tool, shape: Shape) {
        if let Some(entry) = self.entry(tool) {
            return Arc::make_mut(&mut entry.shape).merge(shape);
        }
        if self.tools >= MAX_TOOLS {
            let oldest = self.servers.values().flat_map(HashMap::values).map(|entry| entry.last_call).min();
            self.servers.retain(|_, tools| {
                tools.retain(|_, entry| Some(entry.last_call) != oldest);
                !tools.is_empty()
            });
            self.tools = self.servers.values().map(HashMap::len).sum();
        }
        let entry = ToolShape { shape: Arc::new(shape), calls: 1, last_call: self.clock };
        self.servers.entry(tool.server().into()).or_default().insert(tool.name().into(), entry);
        self.tools += 1;
    }
}
