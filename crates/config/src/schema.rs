//! The JSON Schema of `1mcp.config.json`, and the file that `1mcp init` writes.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::consent::write_error;
use crate::entry::{KEY_ALIASES, TYPES};
use crate::file::SERVER_KEYS;
use crate::settings::Settings;
use crate::{CONFIG_FILE, ConfigError, Options, ServerEntry};

/// Stored beside the config, so that it works offline and matches the installed version.
const SCHEMA_FILE: &str = "./.1mcp/config.schema.json";
const STARTER: &str = include_str!("starter.json");

/// Generates the schema in draft 7, which editors support.
pub fn generate_schema() -> Value {
    let mut generator = SchemaSettings::draft07().into_generator();
    let entry = generator.subschema_for::<ServerEntry>();
    let mut schema = generator.into_root_schema_for::<Settings>().to_value();

    let keys = &mut schema["definitions"]["ServerEntry"]["properties"];
    keys["type"]["enum"] = TYPES[..3].iter().flat_map(|(_, aliases)| aliases.iter().copied()).collect();
    let scalar = json!({ "type": ["string", "number", "boolean"] });
    keys["args"]["items"] = scalar.clone();
    keys["env"]["additionalProperties"] = scalar.clone();
    keys["headers"]["additionalProperties"] = scalar;
    keys["name"] = json!({ "type": "string", "description": "What scripts call the server." });
    keys["id"] = json!({ "type": "string", "description": "Names the server, leaving `name` for display." });
    for (alias, canonical) in KEY_ALIASES {
        keys[alias] = keys[canonical].clone();
    }
    for key in SERVER_KEYS {
        schema["properties"][key] = json!({
            "description": "MCP servers: a list of entries with a `name` each, or an object of them by name.",
            "anyOf": [{ "type": "array", "items": entry }, { "type": "object", "additionalProperties": entry }],
        });
    }
    schema["properties"]["$schema"] = json!({ "type": "string" });
    schema["properties"]["version"] = json!({ "const": 1, "description": "The version of this format." });
    schema["patternProperties"] = json!({ "^(//|#|_comment|\\$comment|x-)": true });
    schema["allowComments"] = true.into();
    schema["allowTrailingCommas"] = true.into();
    schema
}

/// Writes the schema to the path that a config created by [`init`] references.
pub fn write_schema(options: &Options) -> Result<PathBuf, ConfigError> {
    let path: PathBuf = options.canonical().project_dir().join(SCHEMA_FILE).components().collect();
    onemcp_system::fs::write_private(&path, format!("{:#}\n", generate_schema()))
        .map_err(|error| write_error(&path, error))?;
    Ok(path)
}

/// Creates `path` in `directory` with its whole content, or not at all.
fn create_config_file(path: &Path, directory: &Path) -> io::Result<()> {
    fs::create_dir_all(directory)?;
    let mut file = tempfile::Builder::new().make_in(directory, |path| fs::File::create_new(path))?;
    file.write_all(STARTER.as_bytes())?;
    file.persist_noclobber(path)?;
    Ok(())
}

/// Writes a config that holds the defaults, and its schema. Never replaces a file.
pub fn init(options: &Options) -> Result<PathBuf, ConfigError> {
    let options = options.canonical();
    let path = options.explicit.clone().unwrap_or_else(|| options.cwd.join(CONFIG_FILE));
    if path.is_dir() {
        return init(&Options { explicit: Some(path.join(CONFIG_FILE)), ..options });
    }
    match create_config_file(&path, options.project_dir()) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            return Err(ConfigError::in_file(&path, "already exists, and is left as it is."));
        }
        written => written.map_err(|error| write_error(&path, error))?,
    }
    write_schema(&options)?;
    Ok(path)
}
