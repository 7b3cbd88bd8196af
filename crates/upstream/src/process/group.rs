//! On Unix a server leads its own process group, so one signal reaches all of its descendants.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use onemcp_config::Program;
use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use tokio::process::{Child, ChildStdin, Command};
use tokio::time::{sleep, timeout};

pub(super) struct ProcessGroup {
    group: Option<Pid>,
    /// Kills the group if the relay is killed. A parent-death signal would reach only the direct child.
    watchdog: Option<(Child, ChildStdin)>,
}

pub(super) fn resolve_executable(program: &Program) -> &str {
    &program.command
}

impl ProcessGroup {
    pub fn spawn(command: &mut Command) -> io::Result<(Child, Self)> {
        let watchdog = spawn_watchdog()
            .inspect_err(|error| tracing::warn!("servers will outlive a killed relay: /bin/sh: {error}"));
        let child = command.process_group(0).spawn()?;
        let group = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        if let (Ok((_, stdin)), Some(id)) = (&watchdog, child.id()) {
            let _ = rustix::io::write(stdin, format!("{id}\n").as_bytes());
        }
        Ok((child, Self { group, watchdog: watchdog.ok() }))
    }

    pub fn terminate(&self, _server: &Child) {
        self.signal(Signal::TERM);
    }

    /// Waits briefly for the group to exit, then kills the remaining processes.
    pub async fn wait_or_kill(&mut self) {
        let emptied = async {
            while !self.is_empty() {
                sleep(Duration::from_millis(10)).await;
            }
        };
        if timeout(Duration::from_millis(500), emptied).await.is_err() {
            self.signal(Signal::KILL);
        }
        self.release().await;
    }

    /// Stops tracking an empty group, because its ID can be reused by an unrelated process.
    pub async fn release_if_empty(&mut self) {
        if self.is_empty() {
            self.release().await;
        }
    }

    async fn release(&mut self) {
        self.group = None;
        if let Some((mut watchdog, _stdin)) = self.watchdog.take() {
            let _ = watchdog.kill().await;
        }
    }

    fn is_empty(&self) -> bool {
        self.group.is_none_or(|group| test_kill_process_group(group).is_err())
    }

    fn signal(&self, signal: Signal) {
        if let Some(group) = self.group {
            let _ = kill_process_group(group, signal);
        }
    }
}

fn spawn_watchdog() -> io::Result<(Child, ChildStdin)> {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", include_str!("watchdog.sh"), "1mcp-watchdog"]).current_dir("/").process_group(0);
    command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    let stdin = child.stdin.take().expect("stdin is piped");
    Ok((child, stdin))
}
