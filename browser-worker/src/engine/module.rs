//! Gives the engine module's memory a maximum. The module defines its own memory, so the limit has to
//! be written into it.

const HEADER_BYTES: usize = 8;
const MEMORY_SECTION: u8 = 5;
const PAGES_PER_MB: u64 = 16;
/// All that a 32-bit memory can address.
const MAX_PAGES: u64 = 1 << 16;

/// Lets the memory grow by `mem_mb`. `None` if the module has no memory.
pub fn with_memory_limit(module: &[u8], mem_mb: u64) -> Option<Vec<u8>> {
    let mut rest = module.get(HEADER_BYTES..)?;
    loop {
        let before = &module[..module.len() - rest.len()];
        let id = *rest.split_off_first()?;
        let length = leb128::read::unsigned(&mut rest).ok()?;
        let section = rest.split_off(..usize::try_from(length).ok()?)?;
        if id != MEMORY_SECTION {
            continue;
        }
        // The count of memories and the flags come first, a byte each.
        let initial = leb128::read::unsigned(&mut section.get(2..)?).ok()?;
        let maximum = mem_mb.saturating_mul(PAGES_PER_MB).saturating_add(initial).min(MAX_PAGES);
        let mut limits = vec![1, 1];
        leb128::write::unsigned(&mut limits, initial).ok()?;
        leb128::write::unsigned(&mut limits, maximum).ok()?;
        return Some([before, &[id, limits.len() as u8], &limits, rest].concat());
    }
}
