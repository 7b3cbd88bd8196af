//! Fixtures for unit tests: a session and its tools, without a relay or any upstream process.

use std::sync::Arc;

use futures::StreamExt;
use onemcp_config::Loader;
use onemcp_upstream::{Settings, Upstreams};
use parking_lot::Mutex;
use serde_json::Value;
use serde_json::value::RawValue;
use tempfile::TempDir;

use crate::config::LiveConfig;
use crate::context::RequestContext;
use crate::journal::Journal;
use crate::record::{RunHeader, RunRecord, SqliteRunStore};
use crate::run_log::RunLog;
use crate::session::{
    AppConnection, AppEvent, AppRegistration, AppReply, DiskSessionStore, ProviderKind, SessionHandle,
    SessionOptions, SessionRegistry,
};
use crate::tools::{ToolRegistry, ToolView};

pub(crate) struct TestEnvironment {
    pub home: TempDir,
    pub upstreams: Upstreams,
    config: Arc<LiveConfig>,
    pub sessions: Arc<SessionRegistry>,
}

impl TestEnvironment {
    /// `settings` is the content of a config file.
    pub fn new(settings: &Value) -> Self {
        let home = TempDir::new().unwrap();
        let options = onemcp_config::Options {
            home: home.path().into(),
            cwd: home.path().into(),
            inline: Some(settings.to_string()),
            ..Default::default()
        };
        let config = Loader::new(options).load().unwrap();
        let public_key = "d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a".parse().unwrap();
        Self {
            upstreams: Upstreams::new(home.path(), Settings::from(&config)),
            sessions: Arc::new(SessionRegistry::new(&config, Arc::new(DiskSessionStore::new(home.path())))),
            config: Arc::new(LiveConfig::new(config, public_key).unwrap()),
            home,
        }
    }

    pub async fn create_session(&self, is_app: bool) -> SessionHandle {
        if is_app {
            self.sessions.create_for_app(SessionOptions::default()).await
        } else {
            self.sessions.create_temporary()
        }
        .unwrap()
    }

    pub fn create_journal(&self) -> Arc<Journal> {
        Journal::new(
            Arc::new(SqliteRunStore::new(self.home.path())),
            create_header(),
            RunRecord::default(),
            0,
        )
    }

    pub fn create_context(&self, session: &SessionHandle) -> RequestContext {
        RequestContext::new(self.config.current(), session.clone())
    }

    pub fn create_tool_view(&self, session: &SessionHandle) -> Arc<ToolView> {
        ToolView::new(
            Arc::new(ToolRegistry::new(
                self.upstreams.clone(),
                self.config.clone(),
                onemcp_embedding::ProcessKind::Command,
            )),
            self.create_context(session),
        )
    }
}

pub(crate) fn create_header() -> RunHeader {
    RunHeader::new(
        RunLog::start("a").to_summary(&Default::default()),
        "a".into(),
        onemcp_protocol::Digest::of(""),
    )
}

/// Registers `tools` with `session`. Each returns its arguments. The returned list records the names of the calls.
pub(crate) fn spawn_echo_app(session: &SessionHandle, tools: Value) -> Arc<Mutex<Vec<String>>> {
    let registration =
        AppRegistration { tools: serde_json::from_value(tools).unwrap(), ..Default::default() };
    let mut connection =
        AppConnection::open(session.clone(), None, registration, std::iter::empty()).unwrap();
    let calls = Arc::<Mutex<Vec<String>>>::default();
    let (session, recorded) = (session.clone(), calls.clone());
    tokio::spawn(async move {
        while let Some(event) = connection.next().await {
            if let AppEvent::Invoke { id, tool, arguments, .. } = event {
                recorded.lock().push(tool);
                session.apps().deliver_reply(
                    ProviderKind::App,
                    id,
                    AppReply::Value(RawValue::from_string(arguments).unwrap()),
                );
            }
        }
    });
    calls
}
