//! One tokenization of a source, with a count of how often the parser would read each token.

use super::estimate::Work;

/// Keywords that are followed by an operand.
#[rustfmt::skip]
const OPERATORS: &[&[u8]] = &[
    b"case", b"default", b"delete", b"do", b"else", b"extends", b"in", b"instanceof", b"new", b"return", b"throw",
    b"typeof",
];

/// Words that an operand may follow, but that can be a name or a type too.
#[rustfmt::skip]
const SOFT_OPERATORS: &[&[u8]] = &[
    b"as", b"asserts", b"async", b"await", b"infer", b"is", b"keyof", b"of", b"readonly", b"satisfies", b"unique",
    b"void", b"yield",
];

/// Keywords whose parenthesized head is followed by a statement.
const HEADS: &[&[u8]] = &[b"for", b"if", b"while", b"with"];

/// After an operand, these words start a statement.
const STATEMENTS: &[&[u8]] =
    &[b"const", b"for", b"function", b"if", b"let", b"return", b"type", b"var", b"while"];

/// The kind of the previous token, which determines the meaning of `/` and `(`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum After {
    Operand,
    /// An operand, unless its statement ended there.
    OperandOrEnd,
    Operator,
    /// An operator, unless it was a name or a suffix.
    Either,
}

/// The speculative parses that are open inside one bracket, including those of enclosing brackets.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Level {
    /// The byte that closes it, or a backtick for the `${` of a template.
    closer: u8,
    /// Whether a statement may follow it, as one does `if (…)`.
    heads_statement: bool,
    /// Parentheses that may start an arrow function. Each adds one pass.
    arrows: u32,
    /// Whether all since such a parenthesis could be a destructuring pattern.
    in_pattern: bool,
    /// Expressions in such patterns, and enclosing constraints. Each doubles the passes.
    doublings: u32,
    /// This type's own `infer T extends` constraints, which also double the passes.
    constraints: u32,
    /// This level's unclosed `<`. In TypeScript each adds one pass.
    angles: u32,
    /// Each `? (a): b =>` in this expression also adds one. `choice_stage` tracks a partial match.
    choices: u32,
    choice_stage: u8,
    /// The angles and choices of the levels around, and the number of those levels that have angles.
    outer_passes: u32,
    angle_doublings: u32,
}

#[derive(Clone)]
pub(super) struct Scanner<'a> {
    bytes: &'a [u8],
    pub at: usize,
    pub work: Work,
    level: Level,
    outer: Vec<Level>,
    after: After,
    /// The last byte of the last token.
    last: u8,
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'\\' | 0x80..)
}

impl<'a> Scanner<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self {
            bytes,
            at: 0,
            work: Work::default(),
            level: Level::default(),
            outer: Vec::new(),
            after: After::Operator,
            last: 0,
        }
    }

    pub fn is_finished(&self) -> bool {
        self.at >= self.bytes.len()
    }

    pub fn depth(&self) -> usize {
        self.outer.len()
    }

    pub fn has_same_state(&self, other: &Self) -> bool {
        (self.at, self.after, self.last, self.level) == (other.at, other.after, other.last, other.level)
            && self.outer == other.outer
    }

    /// Scans one token. Returns a forked scanner if the token is ambiguous.
    pub fn scan_token(&mut self) -> Option<Self> {
        let (start, level) = (self.at, self.level);
        let mut fork = None;
        if self.skip_trivia() {
            if self.after == After::Operand
                && self.bytes[start..self.at].iter().any(|byte| b"\n\r".contains(byte))
            {
                self.after = After::OperandOrEnd;
            }
        } else {
            fork = self.fork_if_ambiguous();
            self.scan_significant();
        }
        self.count(start, level);
        if let Some(fork) = &mut fork {
            fork.count(start, level);
            // Cloning the open brackets also counts as work, so that it is bounded too.
            self.work.javascript = self.work.javascript.saturating_add(self.outer.len() as u64);
        }
        fork
    }

    fn count(&mut self, start: usize, level: Level) {
        let length = (self.at - start) as u64;
        let cost = |passes: u32, doublings| {
            (length * u64::from(1 + passes)).saturating_mul(2u64.saturating_pow(doublings))
        };
        let doublings = level.doublings + level.constraints;
        let passes = level.arrows + level.outer_passes + level.angles + level.choices;
        self.work.javascript = self.work.javascript.saturating_add(cost(level.arrows, doublings));
        self.work.typescript =
            self.work.typescript.saturating_add(cost(passes, doublings + level.angle_doublings));
    }

    /// Ends this scan, as a syntax error ends the parse.
    fn fail(&mut self) {
        self.bytes = &self.bytes[..self.at];
    }

    fn peek(&self) -> u8 {
        self.bytes.get(self.at).copied().unwrap_or(0)
    }

    fn skip_while(&mut self, keep: impl Fn(u8) -> bool) {
        self.at += self.bytes[self.at..].iter().take_while(|&&byte| keep(byte)).count();
    }

    fn skip_line(&mut self) {
        self.skip_while(|byte| !matches!(byte, b'\n' | b'\r'));
    }

    /// Moves past the first unescaped byte that `ends`, given it and the next, and returns it.
    fn skip_past(&mut self, mut ends: impl FnMut(u8, u8) -> bool) -> u8 {
        while let Some(&byte) = self.bytes.get(self.at) {
            self.at += 1;
            if byte == b'\\' {
                let escaped = if self.bytes[self.at..].starts_with(b"\r\n") { 2 } else { 1 };
                self.at = (self.at + escaped).min(self.bytes.len());
            } else if ends(byte, self.peek()) {
                return byte;
            }
        }
        0
    }

    /// Moves past one stretch of white space or one comment, if there is one.
    fn skip_trivia(&mut self) -> bool {
        match &self.bytes[self.at..] {
            [0..=b' ', ..] => self.skip_while(|byte| byte <= b' '),
            [b'/', b'/', ..] => self.skip_line(),
            [b'/', b'*', rest @ ..] => {
                self.at += 2 + rest.windows(2).position(|pair| pair == b"*/").map_or(rest.len(), |at| at + 2);
            }
            _ => return false,
        }
        true
    }

    /// Forks for a regex where `scan_significant` sees a division, or an HTML comment where it sees
    /// operators.
    fn fork_if_ambiguous(&self) -> Option<Self> {
        let read: fn(&mut Self) = match &self.bytes[self.at..] {
            [b'/', ..] if matches!(self.after, After::OperandOrEnd | After::Either) => |fork| {
                fork.after = After::Operator;
                fork.scan_significant();
            },
            [b'<', b'!', b'-', b'-', ..] | [b'-', b'-', b'>', ..] => Self::skip_line,
            _ => return None,
        };
        let mut fork = self.clone();
        read(&mut fork);
        Some(fork)
    }

    fn scan_significant(&mut self) {
        let (start, byte) = (self.at, self.peek());
        self.at += 1;
        let after = std::mem::replace(&mut self.after, After::Operand);
        match byte {
            b'"' | b'\'' => self.scan_single_line(|next| next == byte),
            b'/' if after == After::Operator => {
                let mut in_class = false;
                self.scan_single_line(|next| {
                    in_class = (in_class || next == b'[') && next != b']';
                    next == b'/' && !in_class
                });
            }
            b'`' => self.scan_template(),
            b'(' => self.scan_parenthesis(after),
            b'[' => self.scan_square_bracket(),
            b'{' => self.open(b'}'),
            b')' | b']' | b'}' => self.close(byte),
            b'\\' if self.peek() != b'u' => self.fail(),
            _ if is_word(byte) => self.scan_word(start, after),
            _ => self.scan_operator(byte, after),
        }
        self.last = self.bytes[self.at - 1];
    }

    fn scan_single_line(&mut self, mut ends: impl FnMut(u8) -> bool) {
        if self.skip_past(|byte, _| byte == b'\n' || ends(byte)) == b'\n' {
            self.fail();
        }
    }

    fn scan_template(&mut self) {
        if self.skip_past(|byte, next| byte == b'`' || (byte == b'$' && next == b'{')) == b'$' {
            self.at += 1;
            self.open(b'`');
        }
    }

    fn scan_word(&mut self, start: usize, after: After) {
        self.skip_while(is_word);
        let word = &self.bytes[start..self.at];
        if matches!(after, After::Operand | After::OperandOrEnd) && STATEMENTS.contains(&word) {
            self.end_expression();
        }
        if OPERATORS.contains(&word) && !matches!(self.last, b'.' | b'#') {
            self.after = After::Operator;
        } else if [OPERATORS, SOFT_OPERATORS, HEADS].iter().any(|words| words.contains(&word)) {
            self.after = After::Either;
            self.level.constraints +=
                u32::from(word == b"infer" && self.after_next_word().starts_with(b"extends"));
        }
    }

    fn scan_operator(&mut self, byte: u8, after: After) {
        let may_be_suffix = matches!(byte, b'>' | b'.') || (byte == b'!' && after != After::Operator);
        self.after = if may_be_suffix { After::Either } else { After::Operator };
        let next = self.peek();
        let level = &mut self.level;
        match (byte, next) {
            (b'=', b'>') => {
                level.choices += u32::from(level.choice_stage == 2);
                (level.choice_stage, level.in_pattern) = (level.choice_stage.min(1), false);
                self.at += 1;
            }
            (b'+', b'+') | (b'-', b'-') => (self.at, self.after) = (self.at + 1, After::Either),
            // These cannot continue a type.
            (b'+' | b'*' | b'/' | b'%', _) | (b'&', b'&') | (b'|', b'|') | (b'=' | b'<', b'=') => {
                level.angles = 0
            }
            (b'=', _) => level.doublings += u32::from(std::mem::take(&mut level.in_pattern)),
            (b'?', _) => level.choice_stage = level.choice_stage.max(1),
            (b':', _) if self.last == b')' && level.choice_stage == 1 => level.choice_stage = 2,
            (b'<', _) => level.angles += 1,
            (b'>', _) => level.angles = level.angles.saturating_sub(1),
            (b',', _) if level.angles > 0 => {}
            (b';' | b',', _) => self.end_expression(),
            _ => {}
        }
    }

    fn end_expression(&mut self) {
        self.level = Level { constraints: 0, angles: 0, choices: 0, choice_stage: 0, ..self.level };
    }

    fn after_next_word(&mut self) -> &'a [u8] {
        let start = self.at;
        while self.skip_trivia() {}
        self.skip_while(is_word);
        while self.skip_trivia() {}
        &self.bytes[std::mem::replace(&mut self.at, start)..]
    }

    fn scan_parenthesis(&mut self, after: After) {
        self.level.in_pattern = false;
        self.open(b')');
        self.level.heads_statement = after == After::Either;
        if after != After::Operand {
            let next = self.after_next_word().first().copied().unwrap_or(0);
            let starts_word = self.bytes.get(self.at).is_some_and(|&byte| is_word(byte));
            self.level.in_pattern = matches!(next, b'{' | b'[') && !starts_word;
            self.level.arrows += u32::from(
                self.level.in_pattern || matches!(next, b'=' | b',' | b')') || (next == b'.' && !starts_word),
            );
        }
    }

    fn scan_square_bracket(&mut self) {
        let is_key = self.level.in_pattern && self.level.closer == b'}' && matches!(self.last, b'{' | b',');
        self.open(b']');
        if is_key {
            self.level = Level { in_pattern: false, doublings: self.level.doublings + 1, ..self.level };
        }
    }

    fn open(&mut self, closer: u8) {
        let around = self.level;
        self.outer.push(around);
        self.end_expression();
        self.level.closer = closer;
        self.level.doublings += around.constraints;
        self.level.outer_passes += around.angles + around.choices;
        self.level.angle_doublings += u32::from(around.angles > 0);
        self.after = After::Operator;
    }

    fn close(&mut self, byte: u8) {
        let closed = std::mem::replace(&mut self.level, self.outer.pop().unwrap_or_default());
        match (closed.closer, byte) {
            (b'`', b'}') => self.scan_template(),
            (closer, _) if closer != byte => self.fail(),
            _ if byte == b'}' || closed.heads_statement => self.after = After::OperandOrEnd,
            _ => {}
        }
    }
}
