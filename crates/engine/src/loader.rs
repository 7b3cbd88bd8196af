//! Resolves and loads ES modules: the engine's own before the snapshot, and the program's after it.

use std::cell::RefCell;
use std::collections::BTreeMap;

use rquickjs::loader::{ImportAttributes, Loader, Resolver};
use rquickjs::module::{Declarations, Exports, ModuleDef};
use rquickjs::{Ctx, Exception, Module, Object, Result};

use crate::{machine, natives, platform};

/// The prefix of the engine's module names, which identifies their frames in a stack trace.
pub const ENGINE_PREFIX: &str = "onemcp:";

thread_local! {
    /// The modules that have not been imported yet.
    static SOURCES: RefCell<BTreeMap<String, String>> = const { RefCell::new(BTreeMap::new()) };
}

pub fn set_sources(sources: BTreeMap<String, String>) {
    SOURCES.set(sources);
}

pub struct ModuleLoader;

impl Resolver for ModuleLoader {
    fn resolve<'js>(
        &mut self,
        ctx: &Ctx<'js>,
        base: &str,
        name: &str,
        _: Option<ImportAttributes<'js>>,
    ) -> Result<String> {
        if name.starts_with(ENGINE_PREFIX) && !base.starts_with(ENGINE_PREFIX) {
            return Err(Exception::throw_message(ctx, &format!("Cannot find module '{name}'")));
        }
        if !name.starts_with("./") && !name.starts_with("../") {
            return Ok(name.into());
        }
        let mut path: Vec<&str> =
            base.rsplit_once('/').map_or("", |(directory, _)| directory).split('/').collect();
        for part in name.split('/') {
            match part {
                ".." if path.len() > 1 => _ = path.pop(),
                "." | ".." | "" => {}
                _ => path.push(part),
            }
        }
        Ok(path.join("/"))
    }
}

impl Loader for ModuleLoader {
    fn load<'js>(
        &mut self,
        ctx: &Ctx<'js>,
        name: &str,
        _: Option<ImportAttributes<'js>>,
    ) -> Result<Module<'js>> {
        let source = match (name, SOURCES.with_borrow_mut(|sources| sources.remove(name))) {
            ("onemcp:engine" | "onemcp:platform", _) => {
                return Module::declare_def::<Natives, _>(ctx.clone(), name);
            }
            (_, Some(source)) => source,
            (own, None) if own.starts_with(ENGINE_PREFIX) => {
                return Err(Exception::throw_message(ctx, &format!("Cannot find module '{name}'")));
            }
            (_, None) => machine::get_hook(ctx, "generateModuleSource")?.call((name,))?,
        };
        Module::declare(ctx.clone(), name, source)
    }
}

/// A module whose default export holds functions written in Rust.
struct Natives;

impl ModuleDef for Natives {
    fn declare(declarations: &Declarations<'_>) -> Result<()> {
        declarations.declare("default").map(drop)
    }

    fn evaluate<'js>(ctx: &Ctx<'js>, exports: &Exports<'js>) -> Result<()> {
        let functions = Object::new(ctx.clone())?;
        match exports.module().name::<String>()?.as_str() {
            "onemcp:engine" => natives::install(ctx, &functions)?,
            _ => platform::install(ctx, &functions)?,
        }
        exports.export("default", functions).map(drop)
    }
}
