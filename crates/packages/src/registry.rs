//! Fetches packages' metadata and archives, through the cache.

use std::error::Error as _;
use std::time::Duration;

use deno_npm::registry::NpmPackageInfo;
use deno_npmrc::{RegistryConfig, ResolvedNpmRc};
use onemcp_protocol::Digest;
use onemcp_protocol::step::ScriptError;
use reqwest::{Client, StatusCode};
use tokio::sync::Semaphore;
use url::Url;

use crate::archive::{Archive, UnpackBudget};
use crate::cache::{Cache, Kind};
use crate::request::is_name;
use crate::resolve::Package;
use crate::{npmrc, package_error};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const READ_TIMEOUT: Duration = Duration::from_secs(30);
const RETRY_DELAY: Duration = Duration::from_millis(250);
const MAX_CONCURRENT_REQUESTS: usize = 12;

/// Prefers abbreviated metadata if the registry supports it.
const METADATA_TYPES: &str = "application/vnd.npm.install-v1+json, application/json;q=0.8";

pub(crate) struct Registry<'a> {
    client: Client,
    npmrc: &'a ResolvedNpmRc,
    cache: &'a Cache,
    budget: &'a UnpackBudget,
    requests: Semaphore,
}

enum RegistryError {
    NotFound,
    /// A possibly temporary failure, during which the cache may be used.
    Unavailable(String),
    Rejected(String),
}

impl RegistryError {
    /// Describes the error. Only the origin of `url` is included, because the rest can contain credentials.
    fn describe(self, url: &Url, missing: &str) -> String {
        let origin = url.origin().ascii_serialization();
        match self {
            Self::NotFound => format!("the registry at {origin} has no such {missing}"),
            Self::Unavailable(reason) => format!(
                "the registry at {origin} is unreachable ({reason}), and the cache has no copy. Try again later"
            ),
            Self::Rejected(reason) => format!("the registry at {origin} {reason}"),
        }
    }
}

impl From<reqwest::Error> for RegistryError {
    fn from(error: reqwest::Error) -> Self {
        let error = error.without_url();
        let cause = std::iter::successors(error.source(), |&cause| cause.source()).last();
        Self::Unavailable(cause.map_or_else(|| error.to_string(), ToString::to_string))
    }
}

pub(crate) fn install_error(subject: impl std::fmt::Display, reason: impl std::fmt::Display) -> ScriptError {
    package_error(format!("Cannot install {subject}: {reason}."))
}

impl<'a> Registry<'a> {
    pub fn new(
        npmrc: &'a ResolvedNpmRc,
        cache: &'a Cache,
        budget: &'a UnpackBudget,
    ) -> Result<Self, ScriptError> {
        onemcp_system::tls::install_tls_provider();
        let client = Client::builder()
            .user_agent(concat!("1mcp/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(READ_TIMEOUT)
            .build()
            .map_err(|error| install_error("packages", error))?;
        Ok(Self { client, npmrc, cache, budget, requests: Semaphore::new(MAX_CONCURRENT_REQUESTS) })
    }

    fn build_url(&self, name: &str, path: &str) -> Result<Url, String> {
        let url = is_name(name).then(|| self.npmrc.get_registry_url(name).join(path).ok());
        url.flatten().ok_or_else(|| "that is not a valid package name".into())
    }

    /// Fetches a package's metadata, or returns the cached copy if the registry is unavailable.
    pub async fn fetch_metadata(&self, name: &str) -> Result<NpmPackageInfo, ScriptError> {
        let url =
            self.build_url(name, &name.replace('/', "%2f")).map_err(|reason| install_error(name, reason))?;
        let key = Digest::of(url.as_str());
        let registry_error =
            match self.get(&url, Some(self.npmrc.get_registry_config(name)), METADATA_TYPES).await {
                Ok(bytes) => match NpmPackageInfo::from_packument_slice(&bytes) {
                    Ok(info) => {
                        self.cache.write_or_warn(Kind::Metadata, key, &bytes);
                        return Ok(info);
                    }
                    Err(_) => RegistryError::Unavailable("its answer is not package metadata".into()),
                },
                Err(registry_error) => registry_error,
            };
        let cached = matches!(registry_error, RegistryError::Unavailable(_))
            .then(|| self.cache.read(Kind::Metadata, key))
            .flatten();
        let info = cached.and_then(|bytes| NpmPackageInfo::from_packument_bytes(bytes).ok());
        info.ok_or_else(|| install_error(name, registry_error.describe(&url, "package")))
    }

    pub async fn fetch_archive(&self, package: &Package) -> Result<Archive, String> {
        let Package { name, version, url, integrity, .. } = package;
        let key = Digest::of(integrity);
        if let Some(archive) =
            self.cache.read(Kind::Archive, key).and_then(|bytes| Archive::verify(bytes, integrity).ok())
        {
            return Ok(archive);
        }
        let url = match url.as_deref().map(Url::parse) {
            Some(Ok(url)) if matches!(url.scheme(), "http" | "https") => {
                self.npmrc.replace_tarball_url(url, name)
            }
            Some(_) => return Err("it does not come from a registry".into()),
            None => self.build_url(
                name,
                &format!("{name}/-/{}-{version}.tgz", name.rsplit('/').next().unwrap_or(name)),
            )?,
        };
        let credentials = self.npmrc.tarball_config_for_package(&url, name).map(AsRef::as_ref);
        let bytes = self
            .get(&url, credentials, "*/*")
            .await
            .map_err(|registry_error| registry_error.describe(&url, "archive"))?;
        Archive::verify(bytes, integrity)
    }

    /// Caches an archive. Called after it is unpacked, so that the cache holds only valid archives.
    pub fn cache_archive(&self, package: &Package, archive: &Archive) {
        let key = Digest::of(&package.integrity);
        if self.cache.read(Kind::Archive, key).is_none_or(|cached| cached != archive.bytes()) {
            self.cache.write_or_warn(Kind::Archive, key, archive.bytes());
        }
    }

    async fn get(
        &self,
        url: &Url,
        credentials: Option<&RegistryConfig>,
        accept: &str,
    ) -> Result<Vec<u8>, RegistryError> {
        let _permit = self.requests.acquire().await;
        match self.get_once(url, credentials, accept).await {
            Err(RegistryError::Unavailable(_)) => {
                tokio::time::sleep(RETRY_DELAY).await;
                self.get_once(url, credentials, accept).await
            }
            result => result,
        }
    }

    async fn get_once(
        &self,
        url: &Url,
        credentials: Option<&RegistryConfig>,
        accept: &str,
    ) -> Result<Vec<u8>, RegistryError> {
        let mut response = npmrc::authorize(self.client.get(url.clone()), credentials)
            .header("accept", accept)
            .send()
            .await?;
        match response.status() {
            StatusCode::OK => {}
            StatusCode::NOT_FOUND => return Err(RegistryError::NotFound),
            status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
                return Err(RegistryError::Rejected(format!("answered {status}. Check its token in .npmrc")));
            }
            status => return Err(RegistryError::Unavailable(format!("it answered {status}"))),
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            if (body.len() + chunk.len()) as u64 > self.budget.limit {
                return Err(RegistryError::Rejected(format!("sent more than {}", self.budget.describe())));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }
}
