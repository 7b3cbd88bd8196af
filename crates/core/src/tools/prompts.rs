//! The servers' prompts. A name that several servers use gets each one's name as a prefix.

use std::sync::Arc;

use onemcp_protocol::step::{ErrorCode, ErrorName, ScriptError};
use onemcp_upstream::{CallMethod, Caller, Features};
use serde_json::{Value, json};

use super::features::Freshness;
use super::view::ToolView;

pub const GET_PROMPT: &str = "prompts/get";

struct Prompt<'a> {
    server: &'a str,
    features: Arc<Features>,
    /// The name that the server gave it.
    name: String,
}

impl ToolView {
    /// Returns the entries of `prompts/list`.
    pub async fn list_prompts(&self) -> Vec<Value> {
        let servers = self.list_features(GET_PROMPT, Freshness::Running).await;
        let list_all = || {
            servers.iter().flat_map(|(server, features)| features.prompts.iter().map(move |it| (server, it)))
        };
        let rename = |(server, prompt): (&&str, &Value)| {
            let mut listed = prompt.clone();
            if list_all()
                .any(|(other_server, other)| other_server != server && other["name"] == prompt["name"])
            {
                listed["name"] = format!("{server}_{}", prompt["name"].as_str().unwrap_or_default()).into();
            }
            listed
        };
        list_all().map(rename).collect()
    }

    /// Returns the result of `prompts/get`.
    pub async fn get_prompt(
        &self,
        name: &str,
        arguments: Value,
        caller: Arc<dyn Caller>,
    ) -> Result<Value, ScriptError> {
        let Prompt { server, name, .. } = self.find_prompt(name).await?;
        let params = json!({"name": name, "arguments": arguments});
        self.send_request(server, CallMethod::GetPrompt, &name, &params, Some(caller)).await
    }

    /// Returns the result of `completion/complete` for the prompt `name`, or `None` if its server offers none.
    pub async fn complete_prompt(&self, name: &str, mut params: Value) -> Result<Option<Value>, ScriptError> {
        let Prompt { server, features, name } = self.find_prompt(name).await?;
        params["ref"]["name"] = name.into();
        self.complete_argument(server, &features, &params).await
    }

    async fn find_prompt(&self, name: &str) -> Result<Prompt<'_>, ScriptError> {
        for freshness in [Freshness::Cached, Freshness::All] {
            let mut found = Vec::new();
            for (server, features) in self.list_features(GET_PROMPT, freshness).await {
                let unprefixed = name.strip_prefix(server).and_then(|rest| rest.strip_prefix('_'));
                let is_listed = |name: &&str| features.prompts.iter().any(|prompt| prompt["name"] == *name);
                if let Some(name) = Some(name).filter(is_listed).or(unprefixed.filter(is_listed)) {
                    found.push(Prompt { server, name: name.into(), features });
                }
            }
            if found.len() > 1 {
                let names: Vec<_> =
                    found.iter().map(|prompt| format!("{}_{}", prompt.server, prompt.name)).collect();
                let message =
                    format!("Several servers have the prompt {name:?}. Use one of: {}.", names.join(", "));
                return Err(ScriptError::new(ErrorName::TypeError, message));
            }
            if let Some(prompt) = found.pop() {
                return Ok(prompt);
            }
        }
        Err(ScriptError::new(ErrorName::Error, format!("There is no prompt {name:?}."))
            .with_code(ErrorCode::ENOENT))
    }
}
