//! Downloads a model's files from the Hugging Face hub.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use onemcp_system::fs::{create_private_dir, lock_file, write_private};
use reqwest::{Client, Response, StatusCode};
use tokio::io::{AsyncWriteExt, BufWriter};
use tokio::task::spawn_blocking;

use crate::model::{CONFIG_FILE, POOLING_FILE, TOKENIZER_FILE, WEIGHTS_FILE};
use crate::model_files::{ModelFiles, PIN_FILE, Pin, hash_file};

const DEFAULT_ENDPOINT: &str = "https://huggingface.co";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const READ_TIMEOUT: Duration = Duration::from_secs(300);
const MAX_FILE_BYTES: u64 = 4 << 30;
/// Progress is logged each time this much has arrived.
const PROGRESS_STEP_BYTES: u64 = 20_000_000;

impl ModelFiles {
    /// Downloads each file that is missing or damaged. Processes that share a home directory take turns.
    pub async fn download(&self) -> anyhow::Result<()> {
        let pin_path = self.directory().join(PIN_FILE);
        let lock_path = pin_path.clone();
        let _lock = spawn_blocking(move || lock_file(&lock_path)).await??;
        let mut pin = self.read_pin().unwrap_or_else(|| Pin { revision: "main".into(), ..Pin::default() });
        for file in [CONFIG_FILE, POOLING_FILE, TOKENIZER_FILE, WEIGHTS_FILE] {
            let (files, expected) = (self.clone(), pin.hashes.get(file).cloned());
            if let Some(expected) = expected.clone()
                && spawn_blocking(move || files.has_file(file, &expected)).await?
            {
                continue;
            }
            let response = self.request_file(&pin.revision, file).await?;
            if file == POOLING_FILE && expected.is_none() && response.status() == StatusCode::NOT_FOUND {
                continue;
            }
            let commit = response.headers().get("x-repo-commit").and_then(|value| value.to_str().ok());
            pin.revision = commit.filter(|_| pin.hashes.is_empty()).map_or(pin.revision, Into::into);
            let (path, partial_path) = (self.directory().join(file), self.directory().join("download.part"));
            self.save_body(check_status(response, file)?, file, &partial_path).await?;
            let hashed_path = partial_path.clone();
            let hash = spawn_blocking(move || hash_file(&hashed_path)).await??;
            ensure!(
                expected.is_none_or(|expected| expected == hash),
                "the hub sent a {file} with another hash"
            );
            create_private_dir(path.parent().unwrap_or(&path))?;
            tokio::fs::rename(partial_path, path).await?;
            pin.hashes.insert(file.into(), hash);
        }
        Ok(write_private(&pin_path, serde_json::to_vec_pretty(&pin)?)?)
    }

    /// Fails if a download would fail at its first request.
    pub async fn check_hub(&self) -> anyhow::Result<()> {
        let response = tokio::time::timeout(CONNECT_TIMEOUT, self.request_file("main", CONFIG_FILE)).await;
        check_status(response.ok().context("the hub does not answer")??, CONFIG_FILE).map(drop)
    }

    async fn request_file(&self, revision: &str, file: &str) -> anyhow::Result<Response> {
        let get_variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        if get_variable("HF_HUB_OFFLINE")
            .is_some_and(|it| ["1", "on", "true", "yes"].contains(&&*it.to_lowercase()))
        {
            bail!("HF_HUB_OFFLINE is set");
        }
        onemcp_system::tls::install_tls_provider();
        let endpoint = get_variable("HF_ENDPOINT").unwrap_or_else(|| DEFAULT_ENDPOINT.into());
        let url = format!("{}/{}/resolve/{revision}/{file}", endpoint.trim_end_matches('/'), self.name());
        let build_client =
            || Client::builder().connect_timeout(CONNECT_TIMEOUT).read_timeout(READ_TIMEOUT).build();
        let response = spawn_blocking(build_client).await??.get(url).send().await;
        response.map_err(reqwest::Error::without_url).context("the hub is unreachable")
    }

    async fn save_body(&self, mut response: Response, file: &str, path: &Path) -> anyhow::Result<()> {
        let total =
            response.content_length().map(|bytes| format!(" of {}", bytes / 1_000_000)).unwrap_or_default();
        let (mut output, mut byte_count) = (BufWriter::new(tokio::fs::File::create(path).await?), 0);
        while let Some(chunk) =
            response.chunk().await.with_context(|| format!("the download of {file} broke off"))?
        {
            output.write_all(&chunk).await?;
            let previous_step = byte_count / PROGRESS_STEP_BYTES;
            byte_count += chunk.len() as u64;
            ensure!(byte_count <= MAX_FILE_BYTES, "{file} is over {} GiB", MAX_FILE_BYTES >> 30);
            if byte_count / PROGRESS_STEP_BYTES > previous_step {
                tracing::info!(
                    "downloading the search model {}: {}{total} MB",
                    self.name(),
                    byte_count / 1_000_000
                );
            }
        }
        Ok(output.flush().await?)
    }
}

fn check_status(response: Response, file: &str) -> anyhow::Result<Response> {
    ensure!(response.status().is_success(), "the hub answered {} for {file}", response.status());
    Ok(response)
}
