//! Object internals that `inspect` prints and JavaScript cannot read.

use rquickjs::promise::PromiseState;
use rquickjs::{Ctx, Object, Promise, Result, Value};

/// `{state, value}`, without marking a rejection as handled.
pub fn get_promise_state<'js>(ctx: Ctx<'js>, promise: Promise<'js>) -> Result<Object<'js>> {
    let state = match promise.state() {
        PromiseState::Pending => "pending",
        PromiseState::Resolved => "fulfilled",
        PromiseState::Rejected => "rejected",
    };
    let value = promise.result::<Value>().map(|result| result.unwrap_or_else(|_| ctx.catch()));
    let report = Object::new(ctx)?;
    report.set("state", state)?;
    report.set("value", value)?;
    Ok(report)
}

/// The object behind a proxy, or `None` for any other value.
pub fn get_proxy_target(value: Value<'_>) -> Result<Option<Object<'_>>> {
    value.as_proxy().map(rquickjs::Proxy::target).transpose()
}
