//! Loads and compiles every session module that a script can reach.

use std::collections::HashMap;

use onemcp_protocol::step::{ErrorCode, ErrorName, ScriptError};

use crate::SCRIPT_NAME;
use crate::error::{CompileError, SourceError};
use crate::imports::Form;
use crate::specifier::{Specifier, classify, list_candidates};
use crate::unit::Unit;

/// Limits the reads that one script can cause before it runs.
const MAX_PATHS: usize = 10_000;
/// Linking writes a path for each import and each name in one, and a path can be long.
const MAX_IMPORTS: usize = 10_000;

/// What an import resolves to.
#[derive(Debug)]
pub(crate) enum Target {
    BuiltIn,
    Package,
    /// An index into [`Graph::units`].
    Module(usize),
    /// `import()` and `require` throw this at the call site, so that a script can catch it.
    Failure(ScriptError),
}

/// The script first, then its modules.
pub(crate) struct Graph {
    pub cwd: String,
    /// The size of all the source.
    pub bytes: u64,
    pub units: Vec<Unit>,
    /// For each unit, the target of each of its imports.
    pub targets: Vec<Vec<Target>>,
}

struct Loader<L> {
    load: L,
    max_bytes: u64,
    bytes: u64,
    units: Vec<Unit>,
    /// Each path that was tried, and its unit if it exists.
    paths: HashMap<String, Result<Option<usize>, ScriptError>>,
}

pub(crate) async fn load_graph<L, F>(
    source: &str,
    cwd: &str,
    max_bytes: u64,
    load: L,
) -> Result<Graph, CompileError>
where
    L: Fn(String) -> F,
    F: Future<Output = Result<String, ScriptError>>,
{
    let mut loader = Loader { load, max_bytes, bytes: 0, units: Vec::new(), paths: HashMap::new() };
    loader.add(SCRIPT_NAME, source).await?;
    let (mut targets, mut count) = (Vec::new(), 0);
    while let Some(unit) = loader.units.get_mut(targets.len()) {
        let (directory, imports) =
            (import_base(&unit.file, cwd).to_owned(), std::mem::take(&mut unit.imports));
        let mut resolved = Vec::with_capacity(imports.len());
        for import in &imports {
            count += if let Form::Statement(names) = &import.form { names.len().max(1) } else { 1 };
            if count > MAX_IMPORTS {
                return Err(limit_error(format!(
                    "The script and its modules have more than {MAX_IMPORTS} imports."
                )));
            }
            match loader.resolve(&import.specifier, &directory).await? {
                Target::Failure(error) if matches!(import.form, Form::Statement(_) | Form::ExportAll) => {
                    return Err(loader.units[targets.len()].error(SourceError::new(
                        error.name,
                        error.message,
                        import.span.start,
                    )));
                }
                target => resolved.push(target),
            }
        }
        loader.units[targets.len()].imports = imports;
        targets.push(resolved);
    }
    Ok(Graph { cwd: cwd.into(), bytes: loader.bytes, units: loader.units, targets })
}

/// Returns the base directory of the relative imports in `file`.
pub(crate) fn import_base<'a>(file: &'a str, cwd: &'a str) -> &'a str {
    file.rsplit_once('/').map_or(cwd, |(directory, _)| if directory.is_empty() { "/" } else { directory })
}

fn limit_error(message: String) -> CompileError {
    CompileError { name: ErrorName::RangeError, message, location: None }
}

impl<L, F> Loader<L>
where
    L: Fn(String) -> F,
    F: Future<Output = Result<String, ScriptError>>,
{
    async fn add(&mut self, file: &str, source: &str) -> Result<usize, CompileError> {
        self.bytes += source.len() as u64;
        if self.bytes > self.max_bytes {
            let what =
                if self.units.is_empty() { "The script".into() } else { format!("With {file}, the code") };
            return Err(limit_error(format!(
                "{what} is {} bytes, over the limit of {} (policy.limits.codeBytes). \
                 Keep data in a file and load it with read().",
                self.bytes, self.max_bytes
            )));
        }
        self.units.push(Unit::compile(file, source).await?);
        Ok(self.units.len() - 1)
    }

    async fn resolve(&mut self, specifier: &str, directory: &str) -> Result<Target, CompileError> {
        let failure = |message: String| {
            Target::Failure(
                ScriptError::new(ErrorName::ImportError, message).with_code(ErrorCode::ERR_MODULE_NOT_FOUND),
            )
        };
        let path = match classify(specifier, directory) {
            Specifier::BuiltIn => return Ok(Target::BuiltIn),
            Specifier::Package => return Ok(Target::Package),
            Specifier::File(path) => path,
            Specifier::Url => {
                let remedy = "Import an npm package by its name, or a session file by its path.";
                return Ok(failure(format!("A URL cannot be imported. {remedy}")));
            }
        };
        let mut first_error = None;
        for candidate in list_candidates(&path) {
            match self.try_path(candidate).await? {
                Ok(Some(index)) => return Ok(Target::Module(index)),
                Ok(None) => {}
                Err(error) => _ = first_error.get_or_insert(error),
            }
        }
        Ok(match first_error {
            Some(error) => {
                Target::Failure(ScriptError { message: format!("Cannot import {path}: {error}"), ..error })
            }
            None => failure(format!(
                "Cannot find the module {path}. Modules are read before a script starts, \
                 so write the file in one run and import it in a later one. The host's own files are visible \
                 only through policy.filesystem.mounts."
            )),
        })
    }

    async fn try_path(&mut self, path: String) -> Result<Result<Option<usize>, ScriptError>, CompileError> {
        if let Some(known) = self.paths.get(&path) {
            return Ok(known.clone());
        }
        if self.paths.len() == MAX_PATHS {
            return Err(limit_error(format!(
                "The script's imports lead to more than {MAX_PATHS} paths. Merge some modules."
            )));
        }
        // `load` may always be ready, so yield to keep many small modules from blocking the task.
        tokio::task::yield_now().await;
        let loading = (self.load)(path.clone());
        let found = match loading.await {
            Ok(source) => Ok(Some(self.add(&path, &source).await?)),
            Err(error)
                if matches!(error.code, Some(ErrorCode::ENOENT | ErrorCode::ENOTDIR | ErrorCode::EISDIR)) =>
            {
                Ok(None)
            }
            Err(error) => Err(error),
        };
        self.paths.insert(path, found.clone());
        Ok(found)
    }
}
