//! Consent records, stored under `ONEMCP_HOME` and keyed by the path of the config file.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use onemcp_protocol::Digest;
use onemcp_system::fs::{lock_file, write_private};
use serde::{Deserialize, Serialize};

use crate::file::File;
use crate::npmrc::Npmrc;
use crate::settings::{FlatSettings, Settings};
use crate::sources::FileRole;
use crate::{ConfigError, ServerEntry};

pub(crate) const CONSENT_FILE: &str = "consent.json";
const VERSION: u32 = 1;

/// Consent records by file path.
pub(crate) type ConsentRecords = BTreeMap<String, ConsentRecord>;

/// The contents of one file at the time of consent.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ConsentRecord {
    /// Hashes of the entries, because an entry may contain secrets.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub servers: BTreeMap<String, Digest>,
    /// All settings, so that a removed restriction is also detected as a widening.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settings: Option<FlatSettings>,
    /// The hash of a file that is approved as a whole.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content: Option<Digest>,
}

#[derive(Serialize, Deserialize)]
struct ConsentFile<Files> {
    version: u32,
    files: Files,
}

impl ConsentRecord {
    pub fn from_file(file: &File) -> Self {
        let servers = file.entries.iter().map(|(name, entry)| (name.clone(), hash_entry(entry))).collect();
        let holds_settings = file.source.role == FileRole::ServersAndSettings;
        Self { servers, settings: holds_settings.then(|| file.settings.clone()), content: None }
    }

    pub fn from_npmrc(npmrc: &Npmrc) -> (String, Self) {
        (record_key(&npmrc.path), Self { content: Some(npmrc.digest), ..Self::default() })
    }
}

/// Hashes the entry before variable expansion, so that formatting and changed variable values keep the
/// consent.
pub(crate) fn hash_entry(entry: &ServerEntry) -> Digest {
    Digest::of(serde_json::json!(entry).to_string())
}

pub(crate) fn record_key(file: &Path) -> String {
    file.to_string_lossy().into_owned()
}

/// Reads the consent file. A corrupt file grants nothing and is replaced by the next consent.
pub(crate) fn read_records(home: &Path) -> Result<ConsentRecords, ConfigError> {
    let path = home.join(CONSENT_FILE);
    let bytes = match fs::read(&path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Vec::new(),
        bytes => {
            bytes.map_err(|error| ConfigError::in_file(&path, format_args!("cannot be read: {error}")))?
        }
    };
    match serde_json::from_slice::<ConsentFile<&serde_json::value::RawValue>>(&bytes) {
        Ok(ConsentFile { version: VERSION, files }) => {
            Ok(serde_json::from_str(files.get()).unwrap_or_default())
        }
        Ok(_) => Err(ConfigError::in_file(&path, "was written by a newer 1mcp. Update this one.")),
        Err(_) => Ok(ConsentRecords::new()),
    }
}

/// Returns the approved settings of `file`, unless this version cannot parse them.
pub(crate) fn get_approved_settings(records: &ConsentRecords, file: &Path) -> Option<FlatSettings> {
    let keys = records.get(&record_key(file))?.settings.as_ref();
    keys.filter(|keys| Settings::from_keys(keys).is_ok()).cloned()
}

/// An inter-process lock, held during a read-modify-write of a config file or the consent file.
pub(crate) struct EditLock<'a> {
    home: &'a Path,
    _lock: fs::File,
}

impl<'a> EditLock<'a> {
    pub fn acquire(home: &'a Path) -> Result<Self, ConfigError> {
        Ok(Self { home, _lock: lock_file(&home.join("config")).map_err(|error| write_error(home, error))? })
    }

    pub fn update_consent(&self, change: impl FnOnce(&mut ConsentRecords)) -> Result<(), ConfigError> {
        let mut files = read_records(self.home)?;
        change(&mut files);
        files.retain(|_, record| *record != ConsentRecord::default());
        let path = self.home.join(CONSENT_FILE);
        let text = format!("{:#}\n", serde_json::json!(ConsentFile { version: VERSION, files }));
        write_private(&path, text).map_err(|error| write_error(&path, error))
    }
}

pub(crate) fn write_error(path: &Path, error: std::io::Error) -> ConfigError {
    ConfigError::in_file(path, format_args!("cannot be written: {error}"))
}
