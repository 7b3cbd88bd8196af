//! Finds files by glob and lines by regular expression, reading one chunk at a time.

mod glob;
mod scanner;

pub(crate) use glob::{anchor_glob, may_match_inside, targets_stubs};
use onemcp_protocol::files::{Search, SearchKind};
use onemcp_protocol::step::Answer;
use regex::bytes::{Regex, RegexBuilder};
use scanner::Scanner;
use serde::{Deserialize, Serialize};

use crate::volume::{SizeBudget, Volume, Walk, to_json_payload};
use crate::{CheckedPath, FsError, Kind, Result, Storage};

const CHUNK_BYTES: u64 = 1 << 20;
/// A file with a NUL in this many leading bytes is binary.
const BINARY_CHECK_BYTES: usize = 8192;
const MAX_PATTERN: usize = 32 << 10;
/// Matching time is proportional to the compiled size, and a single match cannot be interrupted.
const MAX_COMPILED: usize = 4 << 20;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct SearchResults {
    pub matches: Vec<Match>,
    /// There is at least one more match.
    pub truncated: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Match {
    path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
}

struct Collector {
    found: SearchResults,
    max_results: usize,
    size_budget: SizeBudget,
}

impl Collector {
    fn add(&mut self, checked_path: &CheckedPath, line: Option<u64>, text: Option<String>) {
        let path = checked_path.path().to_string();
        self.found.truncated |= self.found.matches.len() >= self.max_results
            || !self.size_budget.try_reserve(path.len() + text.as_ref().map_or(0, String::len));
        if !self.found.truncated {
            self.found.matches.push(Match { path, line, text });
        }
    }
}

pub(crate) async fn search(volume: &Volume<'_, impl Storage>, search: &Search) -> Answer {
    let globs = glob::compile(search)?;
    let regex = (search.kind == SearchKind::Content).then(|| compile_regex(search)).transpose()?;
    let (checked_path, meta) = volume.lookup(&search.path).await?;
    let max_results = search.max_results as usize;
    let mut collector =
        Collector { found: SearchResults::default(), max_results, size_budget: volume.create_size_budget() };
    let mut walk = volume.walk(&checked_path, meta).await?;
    while !collector.found.truncated
        && let Some(visit) = walk.next(volume, |directory| may_match_inside(search, directory.path())).await?
    {
        if visit.meta.kind != Kind::File
            || !globs.iter().all(|glob| glob.is_match(visit.checked_path.path().as_str()))
        {
            continue;
        }
        match &regex {
            Some(regex) => scan(volume.storage, &visit.checked_path, regex, &mut collector)
                .await
                .or_else(Walk::ignore_missing)?,
            None => collector.add(&visit.checked_path, None, None),
        }
    }
    Ok(to_json_payload(&collector.found))
}

fn compile_regex(search: &Search) -> Result<Regex> {
    if search.pattern.len() > MAX_PATTERN {
        return Err(
            FsError::Invalid.error_at(&search.path, format!("A pattern may have {MAX_PATTERN} bytes."))
        );
    }
    let mut builder = RegexBuilder::new(&search.pattern);
    builder.case_insensitive(!search.case_sensitive).multi_line(true).crlf(true).size_limit(MAX_COMPILED);
    builder.build().map_err(|error| {
        let hint = format!(
            "The pattern is not a usable regular expression: {error}\nPut a backslash before ( [ {{ * + ? . to match \
             them as text. Look-around and backreferences are not supported. To match file names, search for \
             type \"files\"."
        );
        FsError::Invalid.error_at(&search.path, hint)
    })
}

async fn scan(
    storage: &impl Storage,
    checked_path: &CheckedPath,
    regex: &Regex,
    collector: &mut Collector,
) -> Result<()> {
    let mut scanner = Scanner::new(regex);
    let (mut buffer, mut offset) = (Vec::new(), 0);
    loop {
        let chunk = storage.read(checked_path, offset, CHUNK_BYTES).await?;
        if offset == 0 && memchr::memchr(0, &chunk[..chunk.len().min(BINARY_CHECK_BYTES)]).is_some() {
            return Ok(());
        }
        let last = (chunk.len() as u64) < CHUNK_BYTES;
        offset += chunk.len() as u64;
        buffer.extend_from_slice(&chunk);
        let mut done = 0;
        while let Some(used) = scanner
            .step(&buffer[done..], last, |line, text| collector.add(checked_path, Some(line), Some(text)))
        {
            if collector.found.truncated {
                return Ok(());
            }
            done += used;
            storage.yield_now().await?;
        }
        if last {
            return Ok(());
        }
        buffer.drain(..done);
    }
}
