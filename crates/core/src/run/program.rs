//! Compiles a script, resolves its grants and packages, and signs the result.

use std::sync::Arc;

use onemcp_protocol::files::FileRequest;
use onemcp_protocol::step::{ErrorName, Payload, ScriptError};
use onemcp_protocol::{Invocation, MANIFEST_VERSION, Manifest, Signer};
use onemcp_sandbox::engine_digest;

use onemcp_system::time::now_ms;
use onemcp_system::time_zone::find_time_zone;
use onemcp_vfs::VPath;
use serde_json::Value;

use super::grants::compute_grants;
use super::report::append_location;
use super::request::RunRequest;
use crate::caller::Caller;
use crate::context::RequestContext;
use crate::executor::SignedProgram;
use crate::tools::ToolView;

/// A capsule stays valid for this long beyond its run's timeout, because a failover starts it again.
const CAPSULE_EXPIRY_MARGIN_MS: u64 = 60_000;

pub(super) async fn build_program(
    signer: &Signer,
    tools: &Arc<ToolView>,
    request: RunRequest,
    caller: &Caller,
    run_id: &str,
    seed: [u8; 32],
) -> Result<SignedProgram, ScriptError> {
    let context = tools.context();
    let (policy, limits) = (context.policy(), context.policy().limits());
    let cwd = String::from(VPath::resolve("/", request.cwd.as_deref().unwrap_or("/"))?);
    let time_zone = Some(select_time_zone(context, request.env.get("TZ"))?.into());
    let code = request.code.as_deref().unwrap_or_default();
    let load_module = |path| read_module(tools.clone(), path, limits.code_bytes);
    let compiled = onemcp_compiler::compile(code, &cwd, limits.code_bytes, load_module).await;
    let mut compiled = compiled.map_err(|error| {
        ScriptError::new(error.name, append_location(&error.message, error.location.as_ref()))
    })?;
    let grants = compute_grants(tools, &compiled, code).await?;
    let mut layers = Vec::new();
    if !compiled.packages.is_empty() || !compiled.libraries.is_empty() {
        let report_progress = |message: &str| caller.report_progress(0.0, None, Some(message.into()));
        let packages = context.config().packages();
        layers = Box::pin(packages.resolve_layers(
            &compiled.packages,
            &compiled.libraries,
            &request.npm.dependencies,
            policy,
            report_progress,
        ))
        .await?;
    }
    let manifest = Manifest {
        version: MANIFEST_VERSION,
        run: run_id.into(),
        session: context.session().id().into(),
        expires_at: (now_ms() + CAPSULE_EXPIRY_MARGIN_MS)
            .saturating_add(limits.timeout_ms.max(policy.for_tab().limits().timeout_ms)),
        engine: engine_digest(),
        program: std::mem::take(&mut compiled.program),
        layers: layers.iter().map(|layer| layer.0).collect(),
        policy: policy.for_capsule(),
        grants,
        invocation: Invocation {
            args: request.args.into_iter().map(convert_to_string).collect(),
            env: request.env.into_iter().map(|(name, value)| (name, convert_to_string(value))).collect(),
            stdin: request.stdin,
            cwd,
            time_zone,
            returns_data: request.returns_data,
        },
        seed,
    };
    Ok(SignedProgram { capsule: signer.sign(&manifest), manifest, layers, compiled })
}

/// `requested` is the run's `env.TZ`.
fn select_time_zone<'a>(
    context: &'a RequestContext,
    requested: Option<&Value>,
) -> Result<&'a str, ScriptError> {
    let (config, session) = (context.config(), context.session());
    if let Some(name) = requested {
        return name.as_str().and_then(find_time_zone).ok_or_else(|| {
            let message = format!("env.TZ is {name}. Use an IANA time zone, such as America/New_York.");
            ScriptError::new(ErrorName::RangeError, message)
        });
    }
    let default = if session.is_app() { session.tab_time_zone() } else { config.host_time_zone() };
    Ok(config.time_zone.as_deref().unwrap_or(default))
}

async fn read_module(tools: Arc<ToolView>, path: String, max_bytes: u64) -> Result<String, ScriptError> {
    // One byte beyond the limit is enough for the compiler to reject it.
    let length = Some(max_bytes.saturating_add(1));
    match tools.open_vfs("/").apply(FileRequest::Read { path, offset: 0, length, text: true }).await? {
        Payload::Text(source) => Ok(source),
        _ => unreachable!("a text read returns text"),
    }
}

/// Models pass numbers and booleans where a process takes strings.
fn convert_to_string(value: Value) -> String {
    if let Value::String(text) = value { text } else { value.to_string() }
}
