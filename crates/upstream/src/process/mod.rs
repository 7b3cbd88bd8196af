//! Starts a server's program and ensures that it and its descendants exit.

mod environment;
mod output;
#[cfg_attr(unix, path = "group.rs")]
#[cfg_attr(not(unix), path = "tree.rs")]
mod platform;

use std::io;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use onemcp_config::Program;
pub(crate) use output::StderrTail;
use platform::ProcessGroup;
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::context::UpstreamContext;
use crate::error::UpstreamError;

/// How long a stdio server has to exit after its stdin is closed.
const STDIN_CLOSE_GRACE_PERIOD: Duration = Duration::from_millis(500);
/// How long a process has to exit after SIGTERM.
const TERMINATE_GRACE_PERIOD: Duration = Duration::from_secs(2);

/// Dropping this stops the process.
pub(crate) struct Process {
    stop: CancellationToken,
    exit: Exit,
}

/// How a process exited. The text completes a sentence about its server.
#[derive(Clone)]
pub(crate) struct Exit(watch::Receiver<Option<String>>);

impl Exit {
    pub fn try_get(&self) -> Option<String> {
        self.0.borrow().clone()
    }

    pub async fn wait(&self) -> String {
        let _ = self.0.clone().wait_for(Option::is_some).await;
        self.try_get().unwrap_or_else(|| "was stopped".into())
    }
}

impl Process {
    /// Spawns a server that communicates over stdin and stdout.
    pub fn spawn_stdio(
        program: &Program,
        output: &StderrTail,
        context: &UpstreamContext,
    ) -> Result<(Self, ChildStdin, ChildStdout), UpstreamError> {
        let (mut child, process_group) = spawn(program)?;
        let (stdin, stdout) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        Ok((Self::supervise(child, process_group, output, false, context), stdin, stdout))
    }

    /// Spawns a server that listens on a port.
    pub fn spawn_listener(
        program: &Program,
        output: &StderrTail,
        context: &UpstreamContext,
    ) -> Result<Self, UpstreamError> {
        let (child, process_group) = spawn(program)?;
        Ok(Self::supervise(child, process_group, output, true, context))
    }

    fn supervise(
        mut child: Child,
        mut process_group: ProcessGroup,
        output: &StderrTail,
        listens: bool,
        context: &UpstreamContext,
    ) -> Self {
        output.clear();
        let stderr = child.stderr.take().map(|stderr| tokio::spawn(output.clone().record(stderr)));
        child.stdout.take().map(|stdout| tokio::spawn(output.clone().record(stdout)));
        // Waiting on a child closes its stdin, which makes some servers exit.
        let stdin = child.stdin.take();
        let stop = context.stopping.child_token();
        let (exited, exit) = watch::channel(None);
        let stopped = stop.clone();
        context.tasks.spawn(async move {
            let _stdin = stdin;
            let status = match stopped.run_until_cancelled(child.wait()).await {
                Some(status) => status,
                None => {
                    terminate_child(
                        &mut child,
                        &process_group,
                        if listens { Duration::ZERO } else { STDIN_CLOSE_GRACE_PERIOD },
                    )
                    .await
                }
            };
            // A launcher may leave the real server running in the background.
            if listens && status.as_ref().is_ok_and(ExitStatus::success) && !stopped.is_cancelled() {
                process_group.release_if_empty().await;
                stopped.cancelled().await;
            }
            process_group.terminate(&child);
            if let Some(stderr) = stderr {
                let _ = timeout(Duration::from_millis(200), stderr).await;
            }
            exited
                .send_replace(Some(status.map_or_else(|error| format!("was lost: {error}"), describe_exit)));
            process_group.wait_or_kill().await;
        });
        Self { stop, exit: Exit(exit) }
    }

    pub fn exit(&self) -> Exit {
        self.exit.clone()
    }

    pub fn stop(&self) {
        self.stop.cancel();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.stop();
    }
}

async fn terminate_child(
    child: &mut Child,
    process_group: &ProcessGroup,
    grace_period: Duration,
) -> io::Result<ExitStatus> {
    if timeout(grace_period, child.wait()).await.is_err() {
        process_group.terminate(child);
        if timeout(TERMINATE_GRACE_PERIOD, child.wait()).await.is_err() {
            child.start_kill()?;
        }
    }
    child.wait().await
}

fn describe_exit(status: ExitStatus) -> String {
    status.code().map_or_else(|| format!("was killed ({status})"), |code| format!("exited with code {code}"))
}

fn spawn(program: &Program) -> Result<(Child, ProcessGroup), UpstreamError> {
    let mut command = Command::new(platform::resolve_executable(program));
    command.args(&program.args).current_dir(&program.cwd).env_clear();
    command.envs(environment::inherited_variables()).envs(&program.env);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    ProcessGroup::spawn(&mut command).map_err(|error| {
        UpstreamError::Fatal(format!("cannot be started: {}", describe_spawn_error(program, &error)))
    })
}

fn describe_spawn_error(program: &Program, error: &io::Error) -> String {
    let command = &program.command;
    if !program.cwd.is_dir() {
        return format!("its working directory, {}, does not exist", program.cwd.display());
    }
    if error.kind() != io::ErrorKind::NotFound {
        return format!("{command}: {error}");
    }
    let remedy = match Path::new(command).file_stem().and_then(|name| name.to_str()).unwrap_or_default() {
        _ if Path::new(command).is_file() => {
            return format!("the interpreter that {command} names was not found");
        }
        "npx" | "npm" | "node" => "Install Node.js (https://nodejs.org)",
        "uvx" | "uv" => "Install uv (https://docs.astral.sh/uv/)",
        "bunx" | "bun" => "Install Bun (https://bun.sh)",
        "deno" => "Install Deno (https://deno.com)",
        "docker" => "Install Docker (https://docs.docker.com/get-docker/)",
        "python" | "python3" => "Install Python (https://www.python.org)",
        _ if command.contains(' ') => "Put its arguments in \"args\"",
        _ => "Install it",
    };
    format!("the command `{command}` was not found. {remedy}, or give the program's full path as \"command\"")
}
