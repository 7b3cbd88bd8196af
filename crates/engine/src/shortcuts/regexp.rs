//! A prefilter for regular expressions. QuickJS tries a pattern at every position; this tries it only at
//! positions where a match can start.

use std::ffi::c_void;
use std::slice;

// From `libregexp.c` and `libregexp-opcode.h`.
const HEADER: usize = 8;
const STICKY: u8 = 1 << 5;
/// Unless a pattern is sticky, its code starts with a loop over positions, which is this long.
const SEARCH_LOOP: usize = 11;
const CHAR: u8 = 1;
const CHAR_ANY_CASE: u8 = 2;
const SPACE: u8 = 7;
const TEXT_START: u8 = 9;
const LINE_START: u8 = 10;
const GOTO: u8 = 13;
const SPLIT_GOTO_FIRST: u8 = 14;
const SPLIT_NEXT_FIRST: u8 = 15;
const SAVE_START: u8 = 19;
const SAVE_END: u8 = 20;
const SAVE_RESET: u8 = 21;
const SET_COUNTER: u8 = 27;
const WORD_BOUNDARIES: std::ops::RangeInclusive<u8> = 28..=31;
const RANGE: u8 = 36;
const RANGE_ANY_CASE: u8 = 37;

/// Bounds the analysis of a pattern, which must cost less than the search that it saves.
const MAX_STEPS: u32 = 200;
const SHORT_TEXT: i32 = 4;

/// Fails the build if QuickJS's bytecode no longer has the layout that this module reads and patches. A sticky
/// pattern bypasses the prefilter, so it provides the expected result.
pub fn check_bytecode(ctx: &rquickjs::Ctx<'_>) {
    let script = r#"[/b/, /K/i, /\s/, /^a/, /^b/m, /x|\d+z/, /(a)?b/, /\bk/, /[a-c]{2}/, /[j-l]+/i].every((pattern) => {
        const text = "aa 12 k\nb 34z ab";
        const sticky = new RegExp(pattern, pattern.flags + "y");
        const expected = [...text].findIndex((_, index) => ((sticky.lastIndex = index), sticky.test(text)));
        return expected >= 0 && pattern.exec(text)?.index === expected;
    })"#;
    assert_eq!(
        ctx.eval::<bool, _>(script).ok(),
        Some(true),
        "QuickJS's regular expression bytecode has changed"
    );
}

unsafe extern "C" {
    fn __real_lre_exec(
        captures: *mut c_void,
        program: *mut u8,
        text: *const u8,
        start: i32,
        length: i32,
        is_wide: i32,
        context: *mut c_void,
    ) -> i32;
}

/// Returns 1 for a match, 0 for no match, and a negative number for an error.
///
/// # Safety
///
/// `program` is bytecode from `lre_compile`, `text` has `length` code units, and `captures` has space for the
/// program's captures.
#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_lre_exec(
    captures: *mut c_void,
    program: *mut u8,
    text: *const u8,
    start: i32,
    length: i32,
    is_wide: i32,
    context: *mut c_void,
) -> i32 {
    // SAFETY: the program has a header that ends with the length of its code, and the text has
    // `length` units. No script runs during a match, so nothing sees the program while it is changed.
    unsafe {
        let attempt =
            |offset: usize| __real_lre_exec(captures, program, text, offset as i32, length, is_wide, context);
        let code =
            slice::from_raw_parts(program.add(HEADER), program.add(4).cast::<usize>().read_unaligned());
        let searches = *program & STICKY == 0 && length - start > SHORT_TEXT;
        let Some(starts) = searches.then(|| StartPositions::analyze(&code[SEARCH_LOOP..])).flatten() else {
            return attempt(start as usize);
        };
        // Jumping over the loop makes each attempt stay at its position.
        *program.add(HEADER) = GOTO;
        let (start, length) = (start as usize, length as usize);
        let found = match is_wide {
            0 => starts.search(slice::from_raw_parts(text, length), start, attempt),
            _ => starts.search(slice::from_raw_parts(text.cast::<u16>(), length), start, attempt),
        };
        *program.add(HEADER) = SPLIT_GOTO_FIRST;
        found
    }
}

/// The positions at which a match of a pattern can start.
#[derive(Default)]
struct StartPositions {
    /// A bit for each ASCII character. Any other character is always tried.
    ascii: u128,
    consumes_character: bool,
    at_text_start: bool,
    /// The pattern starts with `[…]+`, so a failure at one of those characters implies a failure at each
    /// following one.
    skips_runs: bool,
    steps: u32,
}

impl StartPositions {
    fn analyze(code: &[u8]) -> Option<Self> {
        let mut starts = Self::default();
        starts.visit_instructions(code, 0)?;
        if let [SAVE_START, 0, RANGE, ..] = code {
            let after = 5 + 4 * usize::from(u16::from_le_bytes(read_operand(code, 2)?));
            starts.skips_runs =
                code.get(after) == Some(&SPLIT_GOTO_FIRST) && get_jump_target(code, after) == Some(2);
        }
        Some(starts)
    }

    /// Adds the first character that each path from `offset` consumes. Returns `None` for an unsupported
    /// opcode or an empty match.
    fn visit_instructions(&mut self, code: &[u8], mut offset: usize) -> Option<()> {
        let first_characters = loop {
            self.steps += 1;
            (self.steps < MAX_STEPS).then_some(())?;
            match *code.get(offset)? {
                op if op == LINE_START || WORD_BOUNDARIES.contains(&op) => offset += 1,
                SAVE_START | SAVE_END => offset += 2,
                SAVE_RESET => offset += 3,
                SET_COUNTER => offset += 6,
                GOTO => offset = get_jump_target(code, offset)?,
                SPLIT_GOTO_FIRST | SPLIT_NEXT_FIRST => {
                    self.visit_instructions(code, get_jump_target(code, offset)?)?;
                    offset += 5;
                }
                TEXT_START => {
                    self.at_text_start = true;
                    return Some(());
                }
                SPACE => break get_range_mask(b'\t'.into(), b'\r'.into()) | 1 << b' ',
                CHAR | CHAR_ANY_CASE => {
                    let unit = u16::from_le_bytes(read_operand(code, offset)?);
                    break get_range_mask(unit, unit);
                }
                RANGE | RANGE_ANY_CASE => {
                    let count = usize::from(u16::from_le_bytes(read_operand(code, offset)?));
                    let ranges = code.get(offset + 3..)?.as_chunks().0.get(..count)?.iter();
                    let ranges = ranges.map(|&[a, b, c, d]| {
                        get_range_mask(u16::from_le_bytes([a, b]), u16::from_le_bytes([c, d]))
                    });
                    break ranges.take_while(|&bits| bits != 0).fold(0, |all, bits| all | bits);
                }
                _ => return None,
            }
        };
        self.consumes_character = true;
        self.ascii |= first_characters;
        if matches!(code[offset], CHAR_ANY_CASE | RANGE_ANY_CASE) {
            let capitals = get_range_mask(b'A'.into(), b'Z'.into());
            self.ascii |= (first_characters & capitals) << 32 | (first_characters >> 32) & capitals;
        }
        Some(())
    }

    fn search<Unit: Copy + Into<usize>>(
        &self,
        text: &[Unit],
        mut offset: usize,
        attempt: impl Fn(usize) -> i32,
    ) -> i32 {
        let bits = self.ascii.to_le_bytes();
        let is_listed = |unit: Unit| bits.get(unit.into() / 8).map(|byte| byte >> (unit.into() % 8) & 1 == 1);
        let next = |from: usize| {
            let rest = text.get(from..).filter(|_| self.consumes_character)?;
            Some(from + rest.iter().position(|&unit| is_listed(unit) != Some(false))?)
        };
        let mut candidate = if self.at_text_start { Some(offset) } else { next(offset) };
        while let Some(start) = candidate {
            match attempt(start) {
                0 => offset = start,
                found => return found,
            }
            let run =
                text[offset..].iter().take_while(|&&unit| self.skips_runs && is_listed(unit) == Some(true));
            candidate = next(offset + run.count().max(1));
        }
        0
    }
}

fn read_operand<const N: usize>(code: &[u8], offset: usize) -> Option<[u8; N]> {
    code.get(offset + 1..)?.first_chunk().copied()
}

/// Returns the destination of the jump instruction at `offset`.
fn get_jump_target(code: &[u8], offset: usize) -> Option<usize> {
    (offset + 5).checked_add_signed(isize::from_le_bytes(read_operand(code, offset)?))
}

/// Returns a bit mask of the ASCII characters from `low` to `high`.
fn get_range_mask(low: u16, high: u16) -> u128 {
    u128::MAX.unbounded_shl(low.into()) & u128::MAX >> (127 - high.min(127))
}
