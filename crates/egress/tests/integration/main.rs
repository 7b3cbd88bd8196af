//! Sends requests to loopback servers that the tests start.

mod requests;
mod server;

use onemcp_protocol::policy::Policy;
use serde_json::{Value, json};

fn policy(network: Value) -> Policy {
    Policy::new(serde_json::from_value(json!({"network": network})).unwrap())
}
