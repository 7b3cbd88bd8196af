//! Downloads sentence-embedding models, runs them in this process, and caches their vectors.
//!
//! Invariant: the only requests are for the models' files. No query and no tool's text leaves the machine.

mod download;
mod embedder;
mod encoder;
mod model;
mod model_files;
mod profile;
mod vector_cache;
mod weights;

pub use embedder::{Document, Embedder, ProcessKind};
pub use model::Model;
pub use model_files::ModelFiles;
pub use profile::DEFAULT_MODELS;
