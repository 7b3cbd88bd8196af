//! Where a model's files are, and whether they are intact.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use onemcp_protocol::Digest;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use crate::model::WEIGHTS_FILE;
use crate::profile::{DEFAULT_MODELS, DefaultModel, Profile};

pub(crate) const PIN_FILE: &str = "pin.json";

/// The revision of a model and the SHA-256 hash of each file. It is stored once all files are there.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Pin {
    pub revision: String,
    pub hashes: BTreeMap<String, String>,
}

#[derive(Clone)]
pub struct ModelFiles {
    /// A Hugging Face model ID, or an absolute path.
    name: String,
    directory: PathBuf,
    models_directory: PathBuf,
}

impl ModelFiles {
    pub fn new(home: &Path, name: &str) -> Self {
        let models_directory = home.join("models");
        let directory = match Path::new(name).is_absolute() {
            true => name.into(),
            false => models_directory.join(name.replace(['/', '\\'], "--")),
        };
        Self { name: name.into(), directory, models_directory }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    pub fn is_from_hub(&self) -> bool {
        !Path::new(&self.name).is_absolute()
    }

    pub fn needs_download(&self) -> bool {
        self.is_from_hub() && !self.directory.join(PIN_FILE).exists()
    }

    /// Checks each downloaded file against its hash. It blocks.
    pub fn verify(&self) -> anyhow::Result<()> {
        if !self.is_from_hub() {
            ensure!(self.directory.is_dir(), "it is not a directory");
            return Ok(());
        }
        for (file, expected) in self.read_pin().context("its pin.json is missing or damaged")?.hashes {
            if !self.has_file(&file, &expected) {
                bail!("{} is damaged: its hash is not the pinned one", self.directory.join(file).display());
            }
        }
        Ok(())
    }

    pub(crate) fn has_file(&self, file: &str, expected_hash: &str) -> bool {
        hash_file(&self.directory.join(file)).is_ok_and(|hash| hash == expected_hash)
    }

    fn find_default_model(&self) -> Option<&'static DefaultModel> {
        DEFAULT_MODELS.iter().find(|model| model.name == self.name)
    }

    pub fn get_profile(&self) -> Profile {
        self.find_default_model().map_or(Profile::STANDARD, |model| model.profile)
    }

    /// A default model is pinned in the source, and any other by its first download.
    pub(crate) fn read_pin(&self) -> Option<Pin> {
        let Some(model) = self.find_default_model() else {
            return serde_json::from_slice(&fs::read(self.directory.join(PIN_FILE)).ok()?).ok();
        };
        let hashes = model.hashes.into_iter().map(|(file, hash)| (file.into(), hash.into())).collect();
        Some(Pin { revision: model.revision.into(), hashes })
    }

    /// The name changes with the weights, so that the vectors of two models never mix.
    pub(crate) fn format_cache_path(&self) -> PathBuf {
        let identity = match self.read_pin().filter(|_| self.is_from_hub()) {
            Some(pin) => format!("{:?}", pin.hashes),
            None => {
                let metadata = fs::metadata(self.directory.join(WEIGHTS_FILE)).ok();
                format!("{} {:?}", self.name, metadata.map(|it| (it.len(), it.modified().ok())))
            }
        };
        self.models_directory.join(format!("vectors-2-{}", &Digest::of(identity).to_string()[..16]))
    }
}

pub(crate) fn hash_file(path: &Path) -> io::Result<String> {
    let (mut file, mut hasher, mut buffer) = (File::open(path)?, Sha256::new(), vec![0; 1 << 20]);
    while let length @ 1.. = file.read(&mut buffer)? {
        hasher.update(&buffer[..length]);
    }
    Ok(Digest(hasher.finalize().into()).to_string())
}
