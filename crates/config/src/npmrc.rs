//! A project's `.npmrc` can send any environment variable to any registry as a token, so it needs consent
//! like the other project files.

use std::path::{Path, PathBuf};

use onemcp_protocol::Digest;
use onemcp_text::escape_unprintable;

use crate::secrets::is_sensitive;
use crate::{PendingConsent, document};

pub(crate) const NPMRC_FILE: &str = ".npmrc";

/// An `.npmrc` that configures a registry.
pub(crate) struct Npmrc {
    pub path: PathBuf,
    pub digest: Digest,
    shown: String,
}

impl Npmrc {
    /// Returns `None` if the file is unreadable or configures no registry. It is then not used.
    pub fn read(directory: &Path) -> Option<Self> {
        let path = directory.join(NPMRC_FILE);
        let text = document::read(&path).ok()??.content;
        let lines = text
            .split(['\n', '\r'])
            .map(str::trim)
            .filter(|line| line.starts_with(|c| !matches!(c, '#' | ';')));
        let lines: Vec<_> = lines.collect();
        let shown = |line: &&str| match line.split_once('=') {
            Some((key, value))
                if is_sensitive(key) && !key.trim().ends_with("registry") && !value.contains("${") =>
            {
                format!("{key}=[redacted]")
            }
            _ => (*line).to_owned(),
        };
        lines.iter().any(|line| line.contains("registry") || line.starts_with("//")).then(|| Self {
            path,
            digest: Digest::of(lines.join("\n")),
            shown: lines.iter().map(shown).collect::<Vec<_>>().join("; "),
        })
    }

    pub fn to_pending_consent(&self) -> PendingConsent {
        PendingConsent {
            source: self.path.clone(),
            subject: "the registries in .npmrc".into(),
            detail: escape_unprintable(&self.shown),
        }
    }
}
