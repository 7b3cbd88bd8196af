//! The QuickJS runtime. One step delivers an input, then runs jobs until the script is idle.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use onemcp_platform::random;
use onemcp_protocol::step::{Answer, Effect, FetchResponse, Input, Outcome, Payload, Start};
use rquickjs::context::EvalOptions;
use rquickjs::convert::List;
use rquickjs::{
    CatchResultExt, Context, Ctx, Error, Function, IntoJs, Module, Object, Persistent, Result, Runtime,
    TypedArray, Value,
};

use crate::heap::{self, Heap};
use crate::loader::{self, ENGINE_PREFIX, ModuleLoader};
use crate::{json, requests, shortcuts};

/// About 10,000 frames, as in Node. The build makes the module's stack half a mebibyte larger.
const STACK_BYTES: usize = 3 << 20;

thread_local! {
    /// The exports of `js/index.js`.
    static HOOKS: OnceCell<Persistent<Object<'static>>> = const { OnceCell::new() };
}

/// Returns the function that `js/index.js` exports as `name`.
pub fn get_hook<'js>(ctx: &Ctx<'js>, name: &str) -> Result<Function<'js>> {
    HOOKS.with(|hooks| hooks.get().cloned()).ok_or(Error::Unknown)?.restore(ctx)?.get(name)
}

pub struct Machine(Context);

impl Machine {
    pub fn new(sources: BTreeMap<String, String>) -> Self {
        loader::set_sources(
            sources.into_iter().map(|(path, source)| (format!("{ENGINE_PREFIX}/{path}"), source)).collect(),
        );
        let runtime = Runtime::new_with_alloc(Heap).expect("allocation cannot fail");
        runtime.set_max_stack_size(STACK_BYTES);
        runtime.set_loader(ModuleLoader, ModuleLoader);
        let context = Context::full(&runtime).expect("allocation cannot fail");
        context.with(|ctx| {
            shortcuts::install(&ctx).expect("String has these methods");
            let exports = Module::declare(
                ctx.clone(),
                ENGINE_PREFIX,
                format!("export * from '{ENGINE_PREFIX}/index.js'"),
            )
            .and_then(Module::eval)
            .and_then(|(module, evaluation)| evaluation.finish::<()>().and_then(|()| module.namespace()));
            let exports = exports.catch(&ctx).unwrap_or_else(|error| panic!("could not load js/: {error}"));
            HOOKS.with(|hooks| _ = hooks.set(Persistent::save(&ctx, exports)));
            json::check_layout(&ctx);
            shortcuts::check_bytecode(&ctx);
            loader::set_sources(BTreeMap::new());
            heap::prepare_snapshot(&ctx);
        });
        runtime.set_host_promise_rejection_tracker(Some(Box::new(|ctx, promise, reason, handled| {
            if get_hook(&ctx, "trackRejection")
                .and_then(|track| track.call::<_, ()>((promise, reason, handled)))
                .is_err()
            {
                // With the stack nearly full, this call overflows it.
                drop(ctx.catch());
            }
        })));
        Self(context)
    }

    pub fn step(&self, input: Input) -> Vec<Effect> {
        self.0.with(|ctx| {
            let is_layer = matches!(input, Input::Layer(_));
            let stepped = match input {
                Input::Layer(source) => evaluate_layer(&ctx, source.0.into()),
                Input::LayerSeed(seed) => {
                    random::seed_layers(seed);
                    Ok(())
                }
                Input::Start(start) => start_program(&ctx, *start).and_then(|()| run_until_idle(&ctx)),
                Input::Answer { id, answer } => {
                    deliver_answer(&ctx, id, answer).and_then(|()| run_until_idle(&ctx))
                }
            };
            if let Err(error) = stepped {
                fail(&ctx, &error);
            }
            // Requests made by a layer are held back until the run starts.
            if is_layer && !requests::is_finished() {
                Vec::from_iter(random::has_used_layer_seed().then_some(Effect::UsedLayerSeed))
            } else {
                requests::take_effects()
            }
        })
    }
}

fn evaluate<'js>(ctx: &Ctx<'js>, name: &str, source: Vec<u8>) -> Result<Value<'js>> {
    let mut options = EvalOptions::default();
    options.strict = false;
    options.filename = Some(name.into());
    ctx.eval_with_options(source, options)
}

fn evaluate_layer(ctx: &Ctx<'_>, source: Vec<u8>) -> Result<()> {
    evaluate(ctx, "packages.js", source)?;
    run_jobs(ctx)?;
    heap::collect_garbage(ctx);
    Ok(())
}

fn start_program(ctx: &Ctx<'_>, Start { program, grants, invocation, seed }: Start) -> Result<()> {
    random::seed_run(seed);
    loader::set_sources(program.modules);
    if let Some(name) = invocation.time_zone {
        get_hook(ctx, "setTimeZone")?.call::<_, ()>((name,))?;
    }
    if invocation.returns_data {
        get_hook(ctx, "enableDataResult")?.call::<_, ()>(())?;
    }
    for grant in grants {
        get_hook(ctx, "grantServer")?.call::<_, ()>((grant.server, grant.globals, grant.tools))?;
    }
    let main = evaluate(ctx, "script.js", program.main.into())?;
    get_hook(ctx, "startRun")?.call((main, invocation.args, invocation.env, invocation.stdin, invocation.cwd))
}

fn deliver_answer<'js>(ctx: &Ctx<'js>, id: u32, answer: Answer) -> Result<()> {
    let value = match answer {
        Ok(Payload::None) => Value::new_undefined(ctx.clone()),
        Ok(Payload::Text(text)) => text.into_js(ctx)?,
        Ok(Payload::Json(text)) => json::parse_answer(ctx, &text)?,
        Ok(Payload::Bytes(bytes)) => TypedArray::<u8>::new_copy(ctx.clone(), &*bytes)?.into_value(),
        Ok(Payload::Response(response)) => create_response_object(ctx, *response)?.into_value(),
        Err(error) => {
            let details = error.details.map(|details| json::parse_answer(ctx, &details)).transpose()?;
            return get_hook(ctx, "rejectRequest")?.call((
                id,
                error.name.to_string(),
                error.message,
                error.code.map(|code| code.to_string()),
                details,
            ));
        }
    };
    get_hook(ctx, "deliverAnswer")?.call((id, value))
}

fn create_response_object<'js>(ctx: &Ctx<'js>, response: FetchResponse) -> Result<Object<'js>> {
    let object = Object::new(ctx.clone())?;
    object.set("status", response.status)?;
    object.set("statusText", response.status_text)?;
    object.set("url", response.url)?;
    object.set("redirected", response.redirected)?;
    object.set("headers", response.headers.into_iter().map(List).collect::<Vec<_>>())?;
    object.set("body", TypedArray::<u8>::new_copy(ctx.clone(), &*response.body)?)?;
    Ok(object)
}

/// Alternates between promise jobs and `idle`, which may queue more or end the run.
fn run_until_idle(ctx: &Ctx<'_>) -> Result<()> {
    let idle = get_hook(ctx, "handleIdle")?;
    loop {
        run_jobs(ctx)?;
        if requests::is_finished() || !idle.call::<_, bool>(())? {
            return Ok(());
        }
    }
}

#[expect(unsafe_code, reason = "rquickjs can only drain the whole queue, and process.exit must stop it")]
fn run_jobs(ctx: &Ctx<'_>) -> Result<()> {
    let mut job_context = std::ptr::null_mut();
    while !requests::is_finished() {
        // SAFETY: the context is live, and its runtime is locked for this step.
        match unsafe {
            rquickjs::qjs::JS_ExecutePendingJob(
                rquickjs::qjs::JS_GetRuntime(ctx.as_raw().as_ptr()),
                &raw mut job_context,
            )
        } {
            0 => break,
            1.. => {}
            _ => return Err(Error::Exception),
        }
    }
    Ok(())
}

/// Ends the run with an exception that nothing caught.
fn fail(ctx: &Ctx<'_>, error: &Error) {
    if requests::is_finished() {
        return;
    }
    if error.is_exception() {
        let thrown = ctx.catch();
        _ = get_hook(ctx, "reportUncaught").and_then(|fail| fail.call::<_, ()>((thrown,)));
    }
    // This takes effect only if the script has broken the built-ins that the `fail` hook needs.
    let message = format!("Error: the script failed, and its error could not be shown ({error})");
    requests::finish(Outcome::Threw { message, stack: String::new() });
}
