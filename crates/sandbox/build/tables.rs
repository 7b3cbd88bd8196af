//! Separates the tables from the snapshot, for the module that tabs download.

use std::ops::Range;

use onemcp_protocol::tables::{Table, TableSegments};
use wasmtime::{Result, ensure};

/// Constants have no names in the linker's map. Only locales, time zones and collation have one of this size.
const MIN_ANONYMOUS_BYTES: usize = 64_000;

/// Returns each table's segments, and replaces them with zeros in `memory`. `link_map` is wasm-ld's.
pub fn extract_tables(link_map: &str, locales: &[u8], memory: &mut [u8]) -> Result<Vec<TableSegments>> {
    let mut tables = vec![TableSegments::new(); Table::ALL.len()];
    for (range, section) in link_map.lines().filter_map(parse_section) {
        let bytes = &mut memory[range.clone()];
        let table = if section.contains("encoding_rs4data") {
            Table::Encodings
        } else if !section.contains(".Lanon.") || bytes.len() < MIN_ANONYMOUS_BYTES {
            continue;
        } else if bytes == locales {
            Table::Locales
        } else if bytes.starts_with(b"TZif") {
            Table::TimeZones
        } else {
            Table::Collation
        };
        tables[table as usize].push((u32::try_from(range.start)?, bytes.to_vec().into()));
        bytes.fill(0);
    }
    for (table, segments) in Table::ALL.iter().zip(&tables) {
        ensure!(!segments.is_empty(), "the linker's map does not locate the table {table:?}");
    }
    Ok(tables)
}

/// Parses a line of read-only data: its address, file offset and size in hexadecimal, and its section's name.
fn parse_section(line: &str) -> Option<(Range<usize>, &str)> {
    let (_, section) = line.rsplit_once(":(.rodata.")?;
    let mut numbers = line.split_whitespace().map(|field| usize::from_str_radix(field, 16).ok());
    let (address, size) = (numbers.next()??, numbers.nth(1)??);
    Some((address..address + size, &line[line.len() - section.len() - 1..]))
}
