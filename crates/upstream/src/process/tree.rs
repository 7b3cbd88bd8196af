//! On Windows `taskkill` terminates a server and its descendants.

use std::path::PathBuf;
use std::process::Stdio;
use std::{env, io};

use onemcp_config::Program;
use tokio::process::{Child, Command};

pub(super) struct ProcessGroup;

/// Resolves the command on `PATH`, because Windows does not find `npx.cmd` from `npx`.
pub(super) fn resolve_executable(program: &Program) -> PathBuf {
    let path = program.env.get("PATH").map(Into::into).or_else(|| env::var_os("PATH")).unwrap_or_default();
    let names = ["exe", "cmd", "bat"].map(|extension| format!("{}.{extension}", program.command));
    let mut candidates =
        env::split_paths(&path).flat_map(|directory| names.clone().map(|name| directory.join(name)));
    candidates.find(|candidate| candidate.is_file()).unwrap_or_else(|| program.command.clone().into())
}

impl ProcessGroup {
    pub fn spawn(command: &mut Command) -> io::Result<(Child, Self)> {
        Ok((command.kill_on_drop(true).spawn()?, Self))
    }

    /// Does nothing if the server has exited, because its ID may have been reused.
    pub fn terminate(&self, server: &Child) {
        if let Some(leader) = server.id() {
            let mut command = Command::new("taskkill");
            let _ = command
                .args(["/T", "/F", "/PID", &leader.to_string()])
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn();
        }
    }

    pub async fn wait_or_kill(&mut self) {}

    pub async fn release_if_empty(&mut self) {}
}
