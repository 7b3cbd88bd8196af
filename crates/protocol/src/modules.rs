//! The modules that a script can import without a package, and the libraries that some web and Node APIs need.

/// The Node modules that the engine provides, each with or without `node:`.
pub const BUILT_IN_MODULES: &[&str] = &[
    "assert",
    "assert/strict",
    "buffer",
    "crypto",
    "events",
    "fs",
    "fs/promises",
    "os",
    "path",
    "path/posix",
    "process",
    "querystring",
    "readline",
    "stream",
    "stream/consumers",
    "stream/promises",
    "stream/web",
    "string_decoder",
    "timers",
    "timers/promises",
    "url",
    "util",
    "zlib",
];

/// Prefixes a package's specifier where a script names it in `require`, which resolves it differently.
pub const REQUIRE_PREFIX: &str = "require:";
/// Prefixes the specifiers under which a [`Library`]'s packages are given to the engine.
pub const LIBRARY_PREFIX: &str = "library:";

/// Pinned npm packages that implement a part of the platform. A run gets them as a layer only if it uses that part.
#[derive(Debug, PartialEq, Eq)]
pub struct Library {
    /// The APIs, as an error message names them.
    pub description: &'static str,
    pub packages: &'static [&'static str],
    pub globals: &'static [&'static str],
    modules: &'static [&'static str],
    /// Each is a property whose value may need the library. It counts only if the code also uses one of the
    /// globals or modules beside it, or if none is listed.
    properties: &'static [(&'static str, &'static [&'static str])],
}

const HTTP_GLOBALS: &[&str] = &["fetch", "Request", "Response"];
const ZLIB: &[&str] = &["zlib"];

/// In evaluation order.
pub static LIBRARIES: [Library; 5] = [
    Library {
        description: "web streams",
        packages: &["web-streams-polyfill"],
        globals: &[
            "ByteLengthQueuingStrategy",
            "CompressionStream",
            "CountQueuingStrategy",
            "DecompressionStream",
            "ReadableByteStreamController",
            "ReadableStream",
            "ReadableStreamBYOBReader",
            "ReadableStreamBYOBRequest",
            "ReadableStreamDefaultController",
            "ReadableStreamDefaultReader",
            "TextDecoderStream",
            "TextEncoderStream",
            "TransformStream",
            "TransformStreamDefaultController",
            "WritableStream",
            "WritableStreamDefaultController",
            "WritableStreamDefaultWriter",
        ],
        modules: &["stream/web"],
        properties: &[
            ("body", HTTP_GLOBALS),
            ("stream", &["Blob", "File", "Request", "Response", "fetch", "openAsBlob"]),
            ("toWeb", &["stream"]),
        ],
    },
    Library {
        description: "node:stream",
        packages: &["readable-stream"],
        globals: &[],
        modules: &["stream", "stream/promises"],
        properties: &[
            ("createReadStream", &["fs"]),
            ("createWriteStream", &["fs"]),
            ("createBrotliCompress", ZLIB),
            ("createBrotliDecompress", ZLIB),
            ("createDeflate", ZLIB),
            ("createDeflateRaw", ZLIB),
            ("createGunzip", ZLIB),
            ("createGzip", ZLIB),
            ("createInflate", ZLIB),
            ("createInflateRaw", ZLIB),
            ("createUnzip", ZLIB),
        ],
    },
    Library {
        description: "Brotli",
        packages: &["brotli-lib"],
        globals: &[],
        modules: &[],
        properties: &[
            ("brotli", &["CompressionStream", "DecompressionStream"]),
            ("brotliCompress", ZLIB),
            ("brotliCompressSync", ZLIB),
            ("brotliDecompress", ZLIB),
            ("brotliDecompressSync", ZLIB),
            ("createBrotliCompress", ZLIB),
            ("createBrotliDecompress", ZLIB),
        ],
    },
    Library {
        description: "DOMParser",
        packages: &["@xmldom/xmldom", "css-select", "linkedom", "parse5"],
        globals: &["DOMParser", "XMLSerializer"],
        modules: &[],
        properties: &[],
    },
    Library {
        description: "Temporal",
        packages: &["temporal-polyfill"],
        globals: &["Temporal"],
        modules: &[],
        properties: &[("toTemporalInstant", &[])],
    },
];

/// How certain it is that code uses a [`Library`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Need {
    /// The run starts even if the library cannot be installed.
    Possible,
    Certain,
}

/// A name in the source of a script or a package.
#[derive(Debug, Clone, Copy)]
pub enum Usage<'a> {
    Global(&'a str),
    /// A built-in module, without `node:`.
    Module(&'a str),
    /// A property that is read or imported, or a string literal.
    Property(&'a str),
}

impl Library {
    /// Returns `None` if code needs no part of this library. `is_used` tells which names the code has.
    pub fn find_need(&self, is_used: impl Fn(Usage<'_>) -> bool) -> Option<Need> {
        let globals = self.globals.iter().map(|name| Usage::Global(name));
        if globals.chain(self.modules.iter().map(|name| Usage::Module(name))).any(&is_used) {
            return Some(Need::Certain);
        }
        let is_named = |name: &&str| {
            [Usage::Global(name), Usage::Module(name), Usage::Property(name)].into_iter().any(&is_used)
        };
        let is_read = |&(property, owners): &(&str, &[&str])| {
            is_used(Usage::Property(property)) && (owners.is_empty() || owners.iter().any(is_named))
        };
        self.properties.iter().any(is_read).then_some(Need::Possible)
    }

    /// Returns `name` as a static string if [`Self::find_need`] may ask for it as a property.
    pub fn find_property(name: &str) -> Option<&'static str> {
        let properties = LIBRARIES.iter().flat_map(|library| library.properties);
        properties.map(|&(property, _)| property).chain(["openAsBlob"]).find(|&property| property == name)
    }
}
