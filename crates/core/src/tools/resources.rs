//! The servers' resources. They keep their URIs, and `onemcp://SERVER/URI` names one that several servers have.

use std::collections::HashMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::stream::BoxStream;
use onemcp_protocol::step::{ErrorCode, ErrorName, Payload, ScriptError};
use onemcp_upstream::{CallMethod, Caller, Features};
use serde_json::{Value, json};
use wildmatch::WildMatchPattern;

use super::features::Freshness;
use super::view::ToolView;

pub const READ_RESOURCE: &str = "resources/read";
const QUALIFIED_PREFIX: &str = "onemcp://";

struct ResourceLocation<'a> {
    server: &'a str,
    features: Arc<Features>,
    /// The URI that the server knows.
    uri: String,
}

impl ToolView {
    /// Returns the entries of `resources/list`.
    pub async fn list_resources(&self) -> Vec<Value> {
        self.list_entries("uri", |features| &features.resources).await
    }

    /// Returns the entries of `resources/templates/list`.
    pub async fn list_resource_templates(&self) -> Vec<Value> {
        self.list_entries("uriTemplate", |features| &features.resource_templates).await
    }

    /// Returns the result of `resources/read`.
    pub async fn read_resource(
        &self,
        uri: &str,
        caller: Option<Arc<dyn Caller>>,
    ) -> Result<Value, ScriptError> {
        self.read_location(&self.locate_resource(uri).await?, caller).await
    }

    /// Reads a resource for the model or a script, and returns its text or its bytes.
    pub async fn read_resource_content(
        &self,
        uri: &str,
        caller: Option<Arc<dyn Caller>>,
    ) -> Result<Payload, ScriptError> {
        let location = self.locate_resource(uri).await?;
        if let Some(requirement) = self.check_method(location.server, READ_RESOURCE)? {
            return Err(requirement.into_error(&format!("{}.{READ_RESOURCE}", location.server)));
        }
        let result = self.read_location(&location, caller).await?;
        let contents = result["contents"].as_array().map_or(&[][..], Vec::as_slice);
        let texts: Option<Vec<_>> = contents.iter().map(|content| content["text"].as_str()).collect();
        match (contents, texts) {
            (_, Some(texts)) => Ok(Payload::Text(texts.join("\n"))),
            ([content], _)
                if let Some(Ok(bytes)) = content["blob"].as_str().map(|it| BASE64_STANDARD.decode(it)) =>
            {
                Ok(Payload::Bytes(bytes.into()))
            }
            _ => {
                let uris: Vec<_> = contents.iter().filter_map(|content| content["uri"].as_str()).collect();
                let message =
                    format!("{uri} is not one text or one blob. Read one of its parts: {}", uris.join(", "));
                Err(ScriptError::new(ErrorName::Error, message))
            }
        }
    }

    /// Yields each time the resource `uri` may have changed.
    pub async fn watch_resource(&self, uri: &str) -> Result<BoxStream<'static, ()>, ScriptError> {
        let ResourceLocation { server, uri, .. } = self.locate_resource(uri).await?;
        self.registry.upstreams().watch_resource(self.create_target(server), &uri).await
    }

    /// Returns the result of `completion/complete` for the template `uri`, or `None` if its server offers none.
    pub async fn complete_resource(
        &self,
        uri: &str,
        mut params: Value,
    ) -> Result<Option<Value>, ScriptError> {
        let ResourceLocation { server, features, uri } = self.locate_resource(uri).await?;
        params["ref"]["uri"] = uri.into();
        self.complete_argument(server, &features, &params).await
    }

    async fn list_entries(&self, key: &str, select: fn(&Features) -> &Vec<Value>) -> Vec<Value> {
        let servers = self.list_features(READ_RESOURCE, Freshness::Running).await;
        let list_all = || {
            servers.iter().flat_map(|(server, features)| select(features).iter().map(move |it| (server, it)))
        };
        let mut counts = HashMap::<_, usize>::new();
        list_all().for_each(|(_, entry)| *counts.entry(&entry[key]).or_default() += 1);
        let qualify = |(server, entry): (&&str, &Value)| {
            let (mut listed, uri) = (entry.clone(), entry[key].as_str().unwrap_or_default());
            if counts[&entry[key]] > 1 || uri.starts_with(QUALIFIED_PREFIX) {
                listed[key] = format_qualified_uri(server, uri).into();
            }
            listed
        };
        list_all().map(qualify).collect()
    }

    async fn read_location(
        &self,
        location: &ResourceLocation<'_>,
        caller: Option<Arc<dyn Caller>>,
    ) -> Result<Value, ScriptError> {
        let ResourceLocation { server, uri, .. } = location;
        self.send_request(server, CallMethod::ReadResource, uri, &json!({"uri": uri}), caller).await
    }

    /// A URI is sent only to a server that has listed it, linked to it, or uses its scheme.
    async fn locate_resource(&self, uri: &str) -> Result<ResourceLocation<'_>, ScriptError> {
        let qualified = uri.strip_prefix(QUALIFIED_PREFIX).and_then(|rest| rest.split_once('/'));
        for freshness in [Freshness::Cached, Freshness::Running] {
            let mut ranked = Vec::new();
            for (server, features) in self.list_features(READ_RESOURCE, freshness).await {
                let rank = match qualified {
                    Some((name, _)) => (name == server).then_some(0),
                    None if self.registry.upstreams().has_link(self.create_target(server), uri) => Some(0),
                    None => rank_claim(&features, uri),
                };
                let uri = qualified.map_or(uri, |(_, uri)| uri).to_owned();
                let rank = rank.filter(|_| features.capabilities.resources);
                ranked.extend(rank.map(|rank| (rank, ResourceLocation { server, features, uri })));
            }
            let best_rank = ranked.iter().map(|(rank, _)| *rank).min();
            ranked.retain(|(rank, _)| Some(*rank) == best_rank);
            if ranked.len() > 1 {
                let uris: Vec<_> =
                    ranked.iter().map(|(_, it)| format_qualified_uri(it.server, uri)).collect();
                let message = format!("Several servers may have {uri}. Use one of: {}", uris.join(", "));
                return Err(ScriptError::new(ErrorName::TypeError, message));
            }
            if let Some((_, location)) = ranked.pop() {
                return Ok(location);
            }
        }
        let message = format!("No available server has the resource {uri}");
        Err(ScriptError::new(ErrorName::Error, message).with_code(ErrorCode::ENOENT))
    }
}

fn format_qualified_uri(server: &str, uri: &str) -> String {
    format!("{QUALIFIED_PREFIX}{server}/{uri}")
}

/// Returns 0 if a server lists `uri`, 1 if one of its templates matches it, and 2 if it uses its scheme.
fn rank_claim(features: &Features, uri: &str) -> Option<u8> {
    let list_uris = || features.resources.iter().filter_map(|resource| resource["uri"].as_str());
    let list_templates = || features.resource_templates.iter().filter_map(|it| it["uriTemplate"].as_str());
    let matches_template = |template: &str| {
        let literals =
            template.split('{').map(|part| part.split_once('}').map_or(part, |(_, literal)| literal));
        WildMatchPattern::<'\0', '\u{1}'>::new(&literals.collect::<Vec<_>>().join("\0")).matches(uri)
    };
    if list_uris().any(|listed| listed == uri) {
        Some(0)
    } else if list_templates().any(matches_template) {
        Some(1)
    } else {
        list_uris()
            .chain(list_templates())
            .any(|other| other.split(':').next() == uri.split(':').next())
            .then_some(2)
    }
}
