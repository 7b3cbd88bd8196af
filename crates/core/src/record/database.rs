//! `runs.db`: its schema and its queries. Every function blocks.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::ensure;
use onemcp_system::fs::lock_file;
use onemcp_system::time::now_ms;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OptionalExtension, Params, TransactionBehavior, params};

use super::header::RunHeader;
use super::store::{RETENTION, RecordWrite, StoredRun};

const FORMAT_VERSION: u32 = 1;
const SCHEMA: &str = "
    PRAGMA auto_vacuum = INCREMENTAL;
    PRAGMA journal_mode = WAL;
    BEGIN;
    CREATE TABLE runs (
        number INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        session TEXT NOT NULL,
        -- NULL unless the run is open.
        open_scope TEXT,
        updated_at INTEGER NOT NULL,
        revision INTEGER NOT NULL,
        cancel_requested INTEGER NOT NULL DEFAULT 0,
        header TEXT NOT NULL
    );
    CREATE INDEX open_runs ON runs (open_scope) WHERE open_scope IS NOT NULL;
    CREATE TABLE events (run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE, batch BLOB NOT NULL);
    CREATE INDEX events_by_run ON events (run);
    PRAGMA user_version = 1;
    COMMIT;";
const MAX_BYTES: i64 = 512 << 20;
/// Above [`MAX_BYTES`], this many of the oldest runs are removed at a time.
const EVICTION_BATCH: u32 = 16;
const PRUNE_INTERVAL: Duration = Duration::from_secs(10);
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Database {
    connection: Connection,
    last_pruned: Option<Instant>,
}

impl Database {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        // SQLite does not wait for another process that is switching a new file to WAL.
        let _lock = lock_file(path)?;
        if !path.exists() {
            // SQLite gives its other files the mode of this one.
            onemcp_system::fs::write_private(path, [])?;
        }
        let connection = Connection::open(path)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        // A short-lived command would otherwise sync the file each time it exits.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
        if version == 0 {
            connection.execute_batch(SCHEMA)?;
        }
        ensure!(version <= FORMAT_VERSION, "this release cannot read version {version}");
        connection.execute_batch("PRAGMA foreign_keys = ON; PRAGMA journal_size_limit = 8388608")?;
        Ok(Self { connection, last_pruned: None })
    }

    /// Applies `writes` in one transaction. Returns each one's new revision, or `None` if it expected another.
    pub fn write_all(&mut self, writes: &[RecordWrite]) -> anyhow::Result<Vec<Option<u64>>> {
        if self.last_pruned.is_none_or(|time| time.elapsed() > PRUNE_INTERVAL) {
            self.last_pruned = Some(Instant::now());
            self.prune()?;
        }
        let is_durable = writes.iter().any(|write| write.is_durable);
        self.connection.pragma_update(None, "synchronous", if is_durable { "FULL" } else { "NORMAL" })?;
        let transaction = self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let revisions =
            writes.iter().map(|write| apply_write(&transaction, write)).collect::<Result<_, _>>()?;
        transaction.commit()?;
        Ok(revisions)
    }

    pub fn read(&mut self, run_id: &str, with_events: bool) -> anyhow::Result<Option<StoredRun>> {
        let snapshot = self.connection.transaction()?;
        let row: Option<(i64, i64, String)> = snapshot
            .prepare_cached("SELECT number, revision, header FROM runs WHERE id = ?")?
            .query_row([run_id], |row| row.try_into())
            .optional()?;
        let Some((number, revision, header)) = row else { return Ok(None) };
        let event_batches = snapshot
            .prepare_cached("SELECT batch FROM events WHERE run = ? AND ? ORDER BY rowid")?
            .query_map(params![number, with_events], |row| row.get(0))?
            .collect::<Result<_, _>>()?;
        Ok(Some(StoredRun {
            header: RunHeader::parse(header.as_bytes())?,
            revision: revision as u64,
            event_batches,
        }))
    }

    pub fn list_open(&self, scope: Option<&str>) -> anyhow::Result<Vec<RunHeader>> {
        match scope {
            Some(scope) => self.list("SELECT header FROM runs WHERE open_scope = ? ORDER BY number", [scope]),
            None => self.list(
                "SELECT header FROM runs INDEXED BY open_runs WHERE open_scope IS NOT NULL ORDER BY number",
                [],
            ),
        }
    }

    pub fn list_recent(&self, max_count: usize) -> anyhow::Result<Vec<RunHeader>> {
        let max_count = i64::try_from(max_count).unwrap_or(i64::MAX);
        let mut headers = self.list("SELECT header FROM runs ORDER BY number DESC LIMIT ?", [max_count])?;
        headers.reverse();
        Ok(headers)
    }

    /// Returns true if that changed the flag.
    pub fn set_cancel_requested(&self, run_id: &str, is_requested: bool) -> anyhow::Result<bool> {
        let query = "UPDATE runs SET cancel_requested = ?2 WHERE id = ?1 AND cancel_requested != ?2";
        Ok(self.connection.prepare_cached(query)?.execute(params![run_id, is_requested])? > 0)
    }

    pub fn remove_session(&self, session_id: &str) -> anyhow::Result<()> {
        self.connection.execute("DELETE FROM runs WHERE session = ?", [session_id])?;
        Ok(())
    }

    fn list(&self, query: &str, parameters: impl Params) -> anyhow::Result<Vec<RunHeader>> {
        let mut statement = self.connection.prepare_cached(query)?;
        let rows = statement.query_map(parameters, |row| row.get::<_, String>(0))?;
        rows.map(|header| RunHeader::parse(header?.as_bytes())).collect()
    }

    /// Removes the runs that are too old, and then the oldest that are not open until the rest fit.
    fn prune(&self) -> anyhow::Result<()> {
        let cutoff = now_ms().saturating_sub(RETENTION.as_millis() as u64) as i64;
        // Bounded by the first recent run that was never resumed, so that it does not scan the whole table.
        let remove_expired = "DELETE FROM runs WHERE updated_at < ?1 AND number < coalesce(
            (SELECT min(number) FROM runs WHERE updated_at >= ?1 AND revision = 1), 9e18)";
        let mut removed_count = self.connection.execute(remove_expired, [cutoff])?;
        let used_bytes = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
        let evict = "DELETE FROM runs WHERE number IN
            (SELECT number FROM runs WHERE open_scope IS NULL ORDER BY number LIMIT ?)";
        while self.connection.query_row(used_bytes, [], |row| row.get::<_, i64>(0))? > MAX_BYTES {
            match self.connection.execute(evict, [EVICTION_BATCH])? {
                0 => break,
                count => removed_count += count,
            }
        }
        if removed_count > 0 {
            self.connection.execute_batch("PRAGMA incremental_vacuum")?;
        }
        Ok(())
    }
}

fn apply_write(connection: &Connection, write: &RecordWrite) -> rusqlite::Result<Option<u64>> {
    let RecordWrite { header, events, expected_revision, .. } = write;
    let query = if *expected_revision == 0 {
        "INSERT INTO runs (id, session, open_scope, updated_at, revision, header) VALUES (?1, ?2, ?3, ?4, ?5 + 1, ?6)
            ON CONFLICT DO NOTHING RETURNING number"
    } else {
        "UPDATE runs SET open_scope = ?3, updated_at = ?4, revision = ?5 + 1, header = ?6
            WHERE id = ?1 AND session = ?2 AND revision = ?5 RETURNING number"
    };
    let open_scope = header.is_open().then_some(&header.scope);
    let (updated_at, revision) = (header.updated_at as i64, *expected_revision as i64);
    let parameters =
        params![header.id(), header.summary.session, open_scope, updated_at, revision, header.to_json()];
    let number: Option<i64> =
        connection.prepare_cached(query)?.query_row(parameters, |row| row.get(0)).optional()?;
    let Some(number) = number else { return Ok(None) };
    if write.discards_events && *expected_revision > 0 {
        connection.prepare_cached("DELETE FROM events WHERE run = ?")?.execute([number])?;
    }
    if !events.is_empty() {
        connection.prepare_cached("INSERT INTO events VALUES (?, ?)")?.execute(params![number, events])?;
    }
    Ok(Some(expected_revision + 1))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::create_header;

    fn create_write(header: RunHeader, expected_revision: u64, events: &[u8]) -> RecordWrite {
        RecordWrite {
            header,
            events: events.into(),
            expected_revision,
            discards_events: false,
            is_durable: false,
        }
    }

    #[test]
    fn of_two_writes_that_expect_one_revision_only_the_first_applies() {
        let home = tempfile::tempdir().unwrap();
        let mut database = Database::open(&home.path().join("runs.db")).unwrap();
        let header = create_header();
        let writes = [(0, b"a"), (0, b"b"), (1, b"c"), (1, b"d")]
            .map(|(revision, events)| create_write(header.clone(), revision, events));
        assert_eq!(database.write_all(&writes).unwrap(), [Some(1), None, Some(2), None]);
        assert_eq!(database.read(header.id(), true).unwrap().unwrap().event_batches, [b"a", b"c"]);
    }

    #[test]
    fn pruning_removes_an_expired_run_with_its_events() {
        let home = tempfile::tempdir().unwrap();
        let mut database = Database::open(&home.path().join("runs.db")).unwrap();
        let (mut expired, recent) = (create_header(), create_header());
        expired.updated_at = 1;
        database.write_all(&[create_write(expired, 0, b"a"), create_write(recent.clone(), 0, b"b")]).unwrap();
        database.prune().unwrap();
        assert_eq!(
            database.list_recent(9).unwrap().iter().map(RunHeader::id).collect::<Vec<_>>(),
            [recent.id()]
        );
        assert_eq!(database.connection.query_row("SELECT count(*) FROM events", [], |row| row.get(0)), Ok(1));
    }
}
