//! Invariant: every import is resolved and loaded here, from the [`PackageTree`]. No hook declines or fails,
//! because esbuild would then fall back to the disk.

use std::path::Path;

use esbuild_client::protocol::{ImportKind, PartialMessage};
use esbuild_client::{
    AnyError, BuiltinLoader, OnEndArgs, OnEndResult, OnLoadArgs, OnLoadResult, OnResolveArgs,
    OnResolveResult, OnStartArgs, OnStartResult, PluginHandler,
};
use nodejs_built_in_modules::is_nodejs_builtin_module;
use onemcp_protocol::modules::{BUILT_IN_MODULES, REQUIRE_PREFIX};
use oxc_resolver::{ModuleType, ResolveError, ResolveOptions, ResolverGeneric};

use super::tree::{PackagePath, PackageTree};

/// A file in the tree, by its canonical path.
pub(super) const PACKAGE: &str = "package";
/// A module that a package's `browser` field disables.
const EMPTY: &str = "empty";
/// A module that throws when it is required. Its path is the message.
const MISSING: &str = "missing";
/// Appended to paths in a `"type": "module"` package, because esbuild chooses Node's CommonJS interop rules
/// by file extension.
const NODE_MODE: &str = "#.mjs";

/// These built-ins take precedence over the npm packages that imitate them, because other code tests for their
/// classes and depends on their timing.
const PREFERRED_BUILT_INS: [&str; 4] = ["buffer", "events", "process", "string_decoder"];

pub(super) struct Plugin {
    tree: PackageTree,
    /// Resolvers for `import` and `require`, each with browser conditions first and then Node's.
    resolvers: [[ResolverGeneric<PackageTree>; 2]; 2],
}

enum ResolvedImport {
    File(String),
    BuiltIn(String),
    Empty,
    Missing(String),
}

fn create_resolve_options(kind: &str, platform: &[&str]) -> ResolveOptions {
    let list = |names: &[&str]| names.iter().map(|&name| name.to_owned()).collect();
    ResolveOptions {
        alias_fields: vec![list(&["browser"])],
        condition_names: list(&[&[kind], platform].concat()),
        extensions: list(&[".js", ".mjs", ".cjs", ".json"]),
        main_fields: list(if kind == "import" {
            &["browser", "module", "main"]
        } else {
            &["browser", "main", "module"]
        }),
        module_type: true,
        node_path: false,
        symlinks: false,
        ..ResolveOptions::default()
    }
}

impl Plugin {
    pub fn new(tree: PackageTree) -> Self {
        let base = ResolverGeneric::new_with_file_system(tree.clone(), create_resolve_options("import", &[]));
        // A package's worker build is a browser build that needs no DOM.
        let resolvers = [["import", "require"], ["require", "import"]].map(|[kind, other]| {
            [
                create_resolve_options(kind, &["worker", "browser"]),
                create_resolve_options(kind, &["node", other]),
            ]
            .map(|options| base.clone_with_options(options))
        });
        Self { tree, resolvers }
    }

    /// Formats an internal path as `name@version/file`.
    pub fn describe(&self, path: &str) -> Option<String> {
        let package_path = self.locate(path)?;
        Some(format!("{}/{}", self.tree.package(&package_path), package_path.path))
    }

    fn locate(&self, path: &str) -> Option<PackagePath> {
        self.tree.locate(Path::new(path.trim_end_matches(NODE_MODE)))
    }

    fn resolve_import(&self, args: &OnResolveArgs) -> Result<ResolvedImport, String> {
        let importer = args.importer.as_deref().filter(|_| args.namespace.as_deref() == Some(PACKAGE));
        let importer = importer.and_then(|path| self.locate(path));
        let (specifier, is_require) = match (&importer, args.path.strip_prefix(REQUIRE_PREFIX)) {
            (None, Some(specifier)) => (specifier, true),
            (None, None) => (args.path.as_str(), false),
            (Some(_), _) => (
                args.path.as_str(),
                matches!(args.kind, ImportKind::RequireCall | ImportKind::RequireResolve),
            ),
        };
        let error = match self.resolve(importer.as_ref(), specifier, is_require) {
            Ok(_) if importer.is_some() && PREFERRED_BUILT_INS.contains(&specifier.trim_end_matches('/')) => {
                return Ok(ResolvedImport::BuiltIn(specifier.trim_end_matches('/').into()));
            }
            Ok(path) => return Ok(ResolvedImport::File(path)),
            Err(ResolveError::Ignored(_)) => return Ok(ResolvedImport::Empty),
            Err(error) => error,
        };
        let bare = specifier.trim_start_matches("node:");
        let Some(importer) = importer else {
            return Err(match error {
                ResolveError::PackagePathNotExported { .. } => {
                    format!("{specifier} is not among its package's \"exports\".")
                }
                _ => format!("{specifier} is not a module in its package."),
            });
        };
        let package = self.tree.package(&importer);
        let problem = if BUILT_IN_MODULES.contains(&bare) {
            return Ok(ResolvedImport::BuiltIn(specifier.into()));
        } else if specifier.starts_with("node:") || is_nodejs_builtin_module(specifier) {
            format!(
                "{package} needs the Node built-in \"{bare}\", which the sandbox lacks. Use a package that works in browsers."
            )
        } else {
            format!("{package} imports {specifier:?}, which is not in it or in the packages it depends on.")
        };
        if matches!(args.kind, ImportKind::ImportStatement) {
            return Err(problem);
        }
        // Packages often probe for optional modules, so the error is deferred until the module is required.
        Ok(ResolvedImport::Missing(problem))
    }

    fn resolve(
        &self,
        importer: Option<&PackagePath>,
        specifier: &str,
        is_require: bool,
    ) -> Result<String, ResolveError> {
        let file = importer.map_or_else(|| "/script".into(), PackagePath::canonical);
        let directory = Path::new(&file).parent().unwrap_or(Path::new("/"));
        let [browser, node] = &self.resolvers[usize::from(is_require)];
        let found = browser.resolve(directory, specifier).or_else(|error| match error {
            ResolveError::PackagePathNotExported { .. } | ResolveError::PackageImportNotDefined(..) => {
                node.resolve(directory, specifier)
            }
            _ => Err(error),
        })?;
        let package_path =
            self.tree.locate(found.path()).ok_or_else(|| ResolveError::NotFound(specifier.into()))?;
        // A package of ES modules may also have a UMD build, which must stay CommonJS.
        let has_module_syntax = || {
            let source = String::from_utf8_lossy(self.tree.file(&package_path).unwrap_or_default());
            source
                .split(|char: char| !char.is_ascii_alphanumeric())
                .any(|word| word == "import" || word == "export")
        };
        let is_module = found.module_type() == Some(ModuleType::Module) && has_module_syntax();
        Ok(package_path.canonical()
            + if is_module && package_path.path.ends_with(".js") { NODE_MODE } else { "" })
    }

    fn load(&self, args: &OnLoadArgs) -> Result<(Vec<u8>, BuiltinLoader), String> {
        let outside = || "A package imports a file outside the installed packages.".to_owned();
        let stub_module =
            |code: String| Ok((format!("module.exports={{}};{code}").into(), BuiltinLoader::Js));
        if args.namespace == EMPTY {
            return stub_module(String::new());
        } else if args.namespace == MISSING {
            let message = serde_json::Value::from(args.path.as_str());
            return stub_module(format!(
                "throw Object.assign(new Error({message}),{{code:\"MODULE_NOT_FOUND\"}})"
            ));
        }
        let package_path =
            self.locate(&args.path).filter(|_| args.namespace == PACKAGE).ok_or_else(outside)?;
        let loader = match package_path.path.rsplit_once('.').map(|(_, extension)| extension) {
            Some("json") => BuiltinLoader::Json,
            Some("ts" | "mts" | "cts") => BuiltinLoader::Ts,
            Some("css") => return stub_module(String::new()),
            Some("node") => {
                return Err(format!(
                    "{} needs native code, which the sandbox cannot run.",
                    self.tree.package(&package_path)
                ));
            }
            _ => BuiltinLoader::Js,
        };
        Ok((self.tree.file(&package_path).ok_or_else(outside)?.into(), loader))
    }
}

fn to_messages(text: String) -> Option<Vec<PartialMessage>> {
    Some(vec![PartialMessage { text, ..PartialMessage::default() }])
}

#[async_trait::async_trait(?Send)]
impl PluginHandler for Plugin {
    async fn on_resolve(&self, args: OnResolveArgs) -> Result<Option<OnResolveResult>, AnyError> {
        let at = |namespace: &str, path| OnResolveResult {
            path: Some(path),
            namespace: Some(namespace.into()),
            ..Default::default()
        };
        Ok(Some(match self.resolve_import(&args) {
            Ok(ResolvedImport::File(path)) => at(PACKAGE, path),
            Ok(ResolvedImport::BuiltIn(path)) => {
                OnResolveResult { path: Some(path), external: Some(true), ..Default::default() }
            }
            Ok(ResolvedImport::Empty) => at(EMPTY, EMPTY.into()),
            Ok(ResolvedImport::Missing(problem)) => at(MISSING, problem),
            Err(problem) => OnResolveResult { errors: to_messages(problem), ..Default::default() },
        }))
    }

    async fn on_load(&self, args: OnLoadArgs) -> Result<Option<OnLoadResult>, AnyError> {
        let result = OnLoadResult { id: args.ids.first().copied(), ..Default::default() };
        Ok(Some(match self.load(&args) {
            Ok((contents, loader)) => {
                OnLoadResult { contents: Some(contents), loader: Some(loader), ..result }
            }
            Err(problem) => OnLoadResult { errors: to_messages(problem), ..result },
        }))
    }

    async fn on_start(&self, _: OnStartArgs) -> Result<Option<OnStartResult>, AnyError> {
        Ok(None)
    }

    async fn on_end(&self, _: OnEndArgs) -> Result<Option<OnEndResult>, AnyError> {
        Ok(None)
    }
}
