//! The `--scope` option.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use onemcp_config::Scope;

pub(super) fn create_scope_parser() -> impl TypedValueParser<Value = Scope> {
    PossibleValuesParser::new(["user", "project", "local"]).map(|name| match name.as_str() {
        "user" => Scope::User,
        "local" => Scope::Local,
        _ => Scope::Project,
    })
}
