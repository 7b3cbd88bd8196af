//! A run that is signed and ready for either host.

use std::sync::Arc;

use onemcp_compiler::Compiled;
use onemcp_protocol::policy::Limits;
use onemcp_protocol::{Blob, Capsule, Digest, Manifest};
use serde::Deserialize;

use crate::broker::Broker;
use crate::context::RequestContext;
use crate::run_log::RunLog;
use crate::session::Session;
use crate::tools::ToolView;

/// Where the caller wants a script to run.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Runtime {
    #[default]
    Auto,
    Browser,
    Backend,
}

/// The output of compiling and signing a script.
pub(crate) struct SignedProgram {
    pub manifest: Manifest,
    pub capsule: Capsule,
    pub layers: Vec<(Digest, Blob)>,
    /// The compiler's summary of the source. Its program has been moved into the manifest.
    pub compiled: Compiled,
}

pub(crate) struct PreparedRun {
    program: SignedProgram,
    tools: Arc<ToolView>,
    broker: Broker,
    log: Arc<RunLog>,
    is_background: bool,
}

impl PreparedRun {
    pub fn new(
        program: SignedProgram,
        tools: Arc<ToolView>,
        broker: Broker,
        log: Arc<RunLog>,
        is_background: bool,
    ) -> Self {
        Self { program, tools, broker, log, is_background }
    }

    pub fn is_background(&self) -> bool {
        self.is_background
    }

    pub fn id(&self) -> &str {
        self.log.id()
    }

    pub fn program(&self) -> &SignedProgram {
        &self.program
    }

    pub fn tools(&self) -> &Arc<ToolView> {
        &self.tools
    }

    pub fn context(&self) -> &RequestContext {
        self.tools.context()
    }

    pub fn session(&self) -> &Session {
        self.context().session()
    }

    pub fn limits(&self) -> Limits {
        self.context().policy().limits()
    }

    pub fn tab_limits(&self) -> Limits {
        self.context().policy().for_tab().limits()
    }

    pub fn broker(&self) -> &Broker {
        &self.broker
    }

    pub fn log(&self) -> &Arc<RunLog> {
        &self.log
    }
}
