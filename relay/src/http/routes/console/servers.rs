//! Lists and manages servers, through the functions that the command line uses.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use onemcp_cluster::Cluster;
use onemcp_config::edit::{self, NewEntry};
use onemcp_config::{ConfigError, Options, Scope, ServerEntry, SkipReason};
use onemcp_core::config::LiveConfig;
use onemcp_protocol::console::{ConfigStatus, NewServer, ServerKind, ServerRow};
use onemcp_upstream::Upstreams;
use tokio::sync::oneshot;

use crate::http::error::HttpError;
use crate::http::state::LoginErrors;
use crate::reloader::ConfigReloader;

pub async fn list_servers(
    State(config): State<Arc<LiveConfig>>,
    State(upstreams): State<Upstreams>,
    State(login_errors): State<Arc<LoginErrors>>,
) -> Json<Vec<ServerRow>> {
    let (config, statuses) = (config.current(), upstreams.list_statuses());
    let usable = config.servers.iter().filter_map(|server| {
        let status = statuses.iter().find(|status| status.name == server.name)?.clone();
        let revision = status.revision.map(|revision| format!(", {revision}")).unwrap_or_default();
        if status.state == onemcp_upstream::State::Connected {
            login_errors.lock().remove(&server.name);
        }
        Some(ServerRow {
            error: login_errors
                .lock()
                .get(&server.name)
                .cloned()
                .or(status.error.as_deref().map(remove_model_hint)),
            name: status.name,
            scope: server.scope.to_string(),
            state: status.state.to_string(),
            transport: format!("{}{revision}", server.transport.kind()),
            tools: status.tools,
            stderr: status.stderr,
            usable: true,
            can_log_in: server.login_url().is_some(),
        })
    });
    let skipped = config.skipped_servers.iter().map(|server| {
        let (state, error) = match server.kind {
            SkipReason::Disabled => ("disabled", None),
            SkipReason::NeedsConsent => ("needs-consent", None),
            _ => ("left out", Some(server.reason.clone())),
        };
        ServerRow {
            name: server.name.clone(),
            scope: server.scope.to_string(),
            state: state.into(),
            transport: String::new(),
            tools: None,
            error,
            stderr: String::new(),
            usable: false,
            can_log_in: false,
        }
    });
    let mut rows: Vec<_> = usable.chain(skipped).collect();
    // A row must not move under the pointer when its server is disabled.
    rows.sort_by(|a, b| a.name.cmp(&b.name));
    Json(rows)
}

/// Removes the sentence that tells a model what to ask of the user.
fn remove_model_hint(message: &str) -> String {
    message.split(" Ask the user ").next().unwrap_or(message).into()
}

pub async fn get_config_status(State(reloader): State<Arc<ConfigReloader>>) -> Json<ConfigStatus> {
    Json(reloader.get_status())
}

pub async fn grant_consent(
    State(reloader): State<Arc<ConfigReloader>>,
    State(cluster): State<Option<Arc<Cluster>>>,
    Json(digest): Json<String>,
) -> Result<StatusCode, HttpError> {
    check_standalone(cluster.as_deref())?;
    reloader.grant_consent(digest).await.map_err(HttpError::from_rejection)?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn add_server(
    State(reloader): State<Arc<ConfigReloader>>,
    State(cluster): State<Option<Arc<Cluster>>>,
    Json(server): Json<NewServer>,
) -> Result<StatusCode, HttpError> {
    check_standalone(cluster.as_deref())?;
    let add = move |options: &Options| {
        let scope = [Scope::User, Scope::Project].into_iter().find(|scope| scope.to_string() == server.scope);
        let (name, entry, scope) = (&*server.name, &build_entry(&server)?, scope.unwrap_or(Scope::Local));
        let addition =
            NewEntry { name, entry, scope, relative_to: &options.cwd, replace: false, consent: true };
        edit::add_server(options, addition).map(drop)
    };
    let convert_error = |error| {
        HttpError::from_rejection(format!("{error:#}").replace("--force replaces it", "Choose another name"))
    };
    reloader.edit(add).await.map_err(convert_error)?;
    Ok(StatusCode::NO_CONTENT)
}

fn build_entry(server: &NewServer) -> Result<ServerEntry, ConfigError> {
    let (target, base_url) = (Some(server.target.trim().to_owned()), Some(server.base_url.trim().to_owned()));
    let lines = server.settings.lines().map(str::trim).filter(|line| !line.is_empty());
    let entry = ServerEntry::default();
    Ok(match server.kind {
        ServerKind::Command => {
            let mut words = edit::parse_command_line(&server.target)?.into_iter();
            ServerEntry {
                command: words.next(),
                args: words.collect(),
                env: edit::parse_variables(lines),
                ..entry
            }
        }
        ServerKind::Url => ServerEntry {
            kind: Some("http".into()),
            url: target,
            headers: edit::parse_headers(lines)?,
            ..entry
        },
        ServerKind::OpenApi => {
            ServerEntry { openapi: target, url: base_url, headers: edit::parse_headers(lines)?, ..entry }
        }
    })
}

pub async fn set_disabled(
    State(reloader): State<Arc<ConfigReloader>>,
    State(cluster): State<Option<Arc<Cluster>>>,
    Path(name): Path<String>,
    Json(is_disabled): Json<bool>,
) -> Result<StatusCode, HttpError> {
    check_standalone(cluster.as_deref())?;
    let edited =
        reloader.edit(move |options| edit::set_disabled(options, &name, is_disabled).map(drop)).await;
    edited.map(|()| StatusCode::NO_CONTENT).map_err(HttpError::from_rejection)
}

/// A failure is reported in the server's row, or in the config's status.
pub async fn restart_server(
    State(reloader): State<Arc<ConfigReloader>>,
    State(upstreams): State<Upstreams>,
    Path(name): Path<String>,
) -> Result<StatusCode, HttpError> {
    reloader.edit(|_| Ok(())).await?;
    let _ = upstreams.restart(&name).await;
    Ok(StatusCode::NO_CONTENT)
}

/// Returns the URL of the sign-in page. A later failure is reported in the server's row.
pub async fn start_login(
    State(upstreams): State<Upstreams>,
    State(login_errors): State<Arc<LoginErrors>>,
    Path(name): Path<String>,
) -> Result<Json<String>, HttpError> {
    login_errors.lock().remove(&name);
    let (url_sender, url_receiver) = oneshot::channel();
    let login = tokio::spawn(async move {
        let mut has_url = false;
        let result = upstreams.login(&name, |url| has_url = url_sender.send(url.to_owned()).is_ok()).await;
        let error = result.err().map(|error| remove_model_hint(&error.message));
        login_errors.lock().extend(error.clone().filter(|_| has_url).map(|error| (name, error)));
        error
    });
    match url_receiver.await {
        Ok(url) => Ok(Json(url)),
        Err(_) => Err(HttpError::BadRequest(login.await.ok().flatten().unwrap_or_default())),
    }
}

fn check_standalone(cluster: Option<&Cluster>) -> Result<(), HttpError> {
    let message =
        "In a cluster this would change one replica only. Change the config of every replica instead.";
    cluster.map_or(Ok(()), |_| Err(HttpError::BadRequest(message.into())))
}
