//! `1mcp doctor`: checks the setup and explains how to fix each problem.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::ExitCode;

use futures::future::join_all;
use onemcp_config::{Config, Loader, Options, SkipReason};

use onemcp_core::run::{Job, RunClient, RunRequest};
use onemcp_core::tools::select_search_models;
use onemcp_embedding::{Model, ModelFiles};
use onemcp_system::fs::create_private_dir;
use onemcp_text::fold_name;
use serde::Serialize;
use serde_json::{Value, json};

use crate::cli::output::print_line;
use crate::relay::Relay;

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Ok,
    Warning,
    Problem,
}

#[derive(Default)]
struct Findings(Vec<(Level, String)>);

/// The names of each server's tools, for the servers that answered.
type ToolNames<'a> = BTreeMap<&'a str, Vec<String>>;

pub async fn run(args: Args, options: Options) -> anyhow::Result<ExitCode> {
    let mut findings = Findings::default();
    match Loader::new(options).load() {
        Err(error) => findings.add(Level::Problem, error),
        Ok(config) => {
            findings.check_files(&config);
            findings.check_state(&config);
            let tools = findings.check_servers(&config).await;
            findings.check_rules(&config, &tools);
            findings.check_search(&config, tools.values().map(Vec::len).sum()).await;
            findings.check_engine(&config).await;
        }
    }
    let problem_count = findings.0.iter().filter(|(level, _)| *level == Level::Problem).count();
    if args.json {
        let report: Value =
            findings.0.iter().map(|(level, message)| json!({"level": level, "message": message})).collect();
        std::io::Write::write_all(&mut std::io::stdout(), format!("{report:#}\n").as_bytes())?;
    } else {
        for (level, message) in &findings.0 {
            let mut label = json!(level).as_str().unwrap_or_default().to_owned();
            message.lines().for_each(|line| print_line!("{:8} {line}", std::mem::take(&mut label)));
        }
        match problem_count {
            0 => print_line!("No problems found."),
            1 => print_line!("1 problem."),
            _ => print_line!("{problem_count} problems."),
        }
    }
    Ok(if problem_count == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl Findings {
    fn add(&mut self, level: Level, message: impl ToString) {
        self.0.push((level, message.to_string()));
    }

    fn check_files(&mut self, config: &Config) {
        config.files.iter().for_each(|file| self.add(Level::Ok, format!("Read {}.", file.display())));
        config.warnings.iter().for_each(|warning| self.add(Level::Warning, warning));
        config.consent_notice().into_iter().for_each(|notice| self.add(Level::Problem, notice));
        for mount in config.policy.mounts() {
            if let Err(error) = std::fs::read_dir(&mount.source) {
                let (source, target) = (mount.source, mount.target);
                self.add(
                    Level::Problem,
                    format!("{source} cannot be mounted at {target}: {error}. Fix policy.filesystem.mounts."),
                );
            }
        }
        if let Some(lockfile) = config.npm.lockfile.as_ref().filter(|file| !file.is_file()) {
            self.add(
                Level::Warning,
                format!("npm.lockfile is {}, which does not exist.", lockfile.display()),
            );
        }
    }

    fn check_state(&mut self, config: &Config) {
        for (directory, key) in [(&config.home, "ONEMCP_HOME"), (&config.cache_dir, "cacheDir")] {
            match create_private_dir(directory).and_then(|()| tempfile::tempfile_in(directory)) {
                Ok(_) => self.add(Level::Ok, format!("{key} is {}.", directory.display())),
                Err(error) => self.add(
                    Level::Problem,
                    format!(
                        "{} cannot be written: {error}. Fix the directory, or change {key}.",
                        directory.display()
                    ),
                ),
            }
        }
        let keys = [
            crate::keys::load_signer(&config.signing_key_path).err(),
            crate::keys::ApiToken::load(&config.home).err(),
        ];
        keys.into_iter().flatten().for_each(|error| self.add(Level::Problem, format!("{error:#}")));
        for file in [config.signing_key_path.join("signing.key"), config.home.join("token")] {
            if is_readable_by_others(&file) {
                self.add(
                    Level::Problem,
                    format!("Other users can read {0}. Run: chmod 600 {0}", file.display()),
                );
            }
        }
    }

    async fn check_servers<'a>(&mut self, config: &'a Config) -> ToolNames<'a> {
        if config.servers.is_empty() && config.skipped_servers.is_empty() {
            self.add(Level::Warning, super::servers::NO_SERVERS);
        }
        for entry in &config.skipped_servers {
            match entry.kind {
                SkipReason::NeedsConsent => {}
                SkipReason::UnsetVariable | SkipReason::Invalid => self.add(Level::Problem, &entry.reason),
                SkipReason::Disabled | SkipReason::Denied | SkipReason::SelfReference => {
                    self.add(Level::Ok, &entry.reason)
                }
            }
        }
        let upstreams = super::servers::create_upstreams(config);
        let listings = join_all(config.servers.iter().map(|server| upstreams.refresh(&server.name))).await;
        upstreams.shutdown().await;
        let mut tools = ToolNames::new();
        for (server, listing) in config.servers.iter().zip(listings) {
            let name = server.name.as_str();
            let Ok(listing) = listing.map_err(|error| self.add(Level::Problem, error.message)) else {
                continue;
            };
            let names: Vec<_> =
                listing.tools.iter().filter_map(|tool| tool["name"].as_str().map(str::to_owned)).collect();
            self.add(Level::Ok, format!("The server {name} works. Tools: {}.", names.len()));
            for missing in server.direct.iter().filter(|direct| !names.contains(direct)) {
                self.add(
                    Level::Warning,
                    format!("{name} has no tool {missing}, which its \"direct\" lists."),
                );
            }
            tools.insert(name, names);
        }
        tools
    }

    async fn check_search(&mut self, config: &Config, tool_count: usize) {
        let models = match select_search_models(config, tool_count) {
            Ok(models) => models,
            Err(reason) => return self.add(Level::Ok, format!("Search is lexical, because {reason}.")),
        };
        let results = futures::future::join_all(models.iter().map(check_model)).await;
        let effect = if results.iter().any(Result::is_ok) { "less accurate" } else { "lexical" };
        for (files, result) in models.iter().zip(results) {
            match result {
                Ok(()) => self.add(Level::Ok, format!("Search uses the model {}.", files.name())),
                Err((level, cause)) => self.add(level, format!("Search is {effect}{cause}")),
            }
        }
    }

    /// Runs a script, because a limit such as `ulimit -v` affects only the engine.
    async fn check_engine(&mut self, config: &Config) {
        let mut config = config.clone();
        // These have been reported already, and the relay would log them again.
        (config.servers, config.skipped_servers, config.warnings, config.pending) = Default::default();
        let run_script = async {
            let relay = Relay::for_command(config)?;
            let context = relay.create_context(relay.open_session(None).await?);
            let job = Job::Script(RunRequest { code: Some("1".into()), ..RunRequest::default() });
            let report = relay.runs().start(context, job, RunClient::default()).wait_for_report().await;
            report.error.clone().map_or(Ok(()), |error| Err(anyhow::Error::msg(error)))
        };
        match run_script.await {
            Ok(()) => self.add(Level::Ok, "Scripts run."),
            Err(error) => self.add(Level::Problem, format!("Scripts cannot run: {error:#}")),
        }
    }

    /// Warns about rules that are valid but have no effect.
    fn check_rules(&mut self, config: &Config, tools: &ToolNames) {
        let is_configured = |name: &str| {
            config.servers.iter().any(|server| server.name == name)
                || config.skipped_servers.iter().any(|entry| entry.name == name)
        };
        for name in config.browser.servers.iter().filter(|name| !name.contains('*') && !is_configured(name)) {
            self.add(
                Level::Warning,
                format!("browser.servers lists {name}, which is not a configured server."),
            );
        }
        let rules = &config.rules;
        for (key, globs) in
            [("allow", &rules.tools.allow), ("deny", &rules.tools.deny), ("ask", &rules.tools.ask)]
        {
            for glob in globs.iter().flatten().filter(|glob| matches_no_tool(glob, tools)) {
                self.add(
                    Level::Warning,
                    format!("policy.tools.{key} lists {glob}, but that server has no such tool."),
                );
            }
        }
        let network = config.policy.network_limits();
        for host in rules.network.allowed_domains.iter().flatten() {
            let is_address = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>().is_ok();
            if is_address && network.deny_ip_literals {
                self.add(
                    Level::Warning,
                    format!("{host} is allowed, but policy.network.denyIpLiterals still refuses it."),
                );
            } else if host == "localhost" && network.block_private_ranges {
                self.add(
                    Level::Warning,
                    "localhost is allowed, but policy.network.blockPrivateRanges still refuses it.",
                );
            }
        }
    }
}

/// Returns true if `glob` has no wildcard and names a tool that its server does not list.
fn matches_no_tool(glob: &str, tools: &ToolNames) -> bool {
    let Some((server, tool)) = glob.split_once('.').filter(|_| !glob.contains(['*', '?'])) else {
        return false;
    };
    tools.get(server).is_some_and(|names| names.iter().all(|name| fold_name(name) != fold_name(tool)))
}

#[cfg(unix)]
fn is_readable_by_others(file: &Path) -> bool {
    file.metadata().is_ok_and(|metadata| std::os::unix::fs::MetadataExt::mode(&metadata) & 0o044 != 0)
}

#[cfg(not(unix))]
fn is_readable_by_others(_: &Path) -> bool {
    false
}

/// If the model cannot be used, returns the end of a sentence that says why.
async fn check_model(files: &ModelFiles) -> Result<(), (Level, String)> {
    let name = files.name();
    if files.needs_download() {
        return Err(match files.check_hub().await {
            Ok(()) => (Level::Ok, format!(" until a running relay has downloaded {name}.")),
            Err(error) => (Level::Warning, format!(", because {name} cannot be downloaded: {error:#}.")),
        });
    }
    files.verify().and_then(|()| Model::load(files.directory())).map(drop).map_err(|error| {
        let hint =
            if files.is_from_hub() { "A running relay downloads it again." } else { "Fix search.model." };
        (Level::Warning, format!(", because {name} is unusable: {error:#}. {hint}"))
    })
}
