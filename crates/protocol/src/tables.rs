//! The engine's large constant data, which a tab downloads only when a script first uses it.
//!
//! The backend's engine has every table in its memory. The module that tabs get has zeros there, and lists the
//! tables' hashes in a custom section.

use crate::Blob;

/// The custom section: one hash for each [`Table`], in order.
pub const TABLES_SECTION: &str = "tables";

/// The engine passes one to its `require_table` import before it reads that data.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Table {
    Collation,
    Encodings,
    Locales,
    TimeZones,
}

impl Table {
    pub const ALL: [Self; 4] = [Self::Collation, Self::Encodings, Self::Locales, Self::TimeZones];
}

/// A table's file, encoded with postcard: each address in the engine's memory, and the bytes that belong there.
pub type TableSegments = Vec<(u32, Blob)>;
