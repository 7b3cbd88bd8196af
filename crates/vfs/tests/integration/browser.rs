//! A simulated browser for synchronization tests: the real replica, with an in-memory map instead of OPFS.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use bytes::Bytes;
use onemcp_protocol::files::{FileRequest, WriteMode};
use onemcp_protocol::policy::Policy;
use onemcp_protocol::step::{Answer, Halt};
use onemcp_vfs::sync::{Mirror, RelayConnection, Replica, Run};
use onemcp_vfs::{CheckedPath, FsError, Lease, Meta, Result, Storage};

use crate::fixture::Fixture;

#[derive(Clone, Default)]
pub struct MemoryStore(pub Rc<RefCell<BTreeMap<String, Vec<u8>>>>);

impl MemoryStore {
    fn take(&self, checked_path: &CheckedPath) -> Vec<(String, Vec<u8>)> {
        let directory = format!("{}/", checked_path.relative());
        self.0
            .borrow_mut()
            .extract_if(.., |path, _| path == checked_path.relative() || path.starts_with(&directory))
            .collect()
    }
}

impl Storage for MemoryStore {
    async fn stat(&self, _: &CheckedPath) -> Result<Option<Meta>> {
        unreachable!("a replica has its own index")
    }

    async fn list(&self, _: &CheckedPath) -> Result<Vec<(String, Meta)>> {
        unreachable!("a replica has its own index")
    }

    async fn read(&self, checked_path: &CheckedPath, offset: u64, length: u64) -> Result<Bytes> {
        let files = self.0.borrow();
        let file = files
            .get(checked_path.relative())
            .ok_or_else(|| FsError::NotFound.error_at(checked_path.path(), ""))?;
        let clamp = |at: u64| file.len().min(at as usize);
        Ok(Bytes::copy_from_slice(&file[clamp(offset)..clamp(offset + length)]))
    }

    async fn write(&self, _: &CheckedPath, _: Bytes, _: WriteMode) -> Result<()> {
        unreachable!("a replica patches")
    }

    async fn make_dir(&self, _: &CheckedPath) -> Result<()> {
        Ok(())
    }

    async fn remove(&self, checked_path: &CheckedPath) -> Result<()> {
        self.take(checked_path);
        Ok(())
    }

    async fn rename(&self, from: &CheckedPath, to: &CheckedPath) -> Result<()> {
        let moved = self
            .take(from)
            .into_iter()
            .map(|(path, data)| (path.replacen(from.relative(), to.relative(), 1), data));
        self.0.borrow_mut().extend(moved);
        Ok(())
    }
}

impl Mirror for MemoryStore {
    async fn lock(&self, _: bool) -> Result<impl Sized + use<>> {
        Ok(())
    }

    async fn patch(&self, checked_path: &CheckedPath, pieces: &[(u64, Bytes)], size: u64) -> Result<()> {
        let mut files = self.0.borrow_mut();
        let file = files.entry(checked_path.relative().into()).or_default();
        for (offset, bytes) in pieces {
            let range = *offset as usize..*offset as usize + bytes.len();
            file.resize(file.len().max(range.end), 0);
            file[range].copy_from_slice(bytes);
        }
        file.truncate(size as usize);
        Ok(())
    }

    async fn names(&self, checked_path: &CheckedPath) -> Result<Vec<String>> {
        let files = self.0.borrow();
        let below = files.keys().filter_map(|path| path.strip_prefix(checked_path.relative()));
        Ok(below.filter_map(|rest| rest.split('/').find(|name| !name.is_empty())).map(String::from).collect())
    }

    fn now(&self) -> u64 {
        1
    }

    fn random(&self) -> u64 {
        thread_local!(static NEXT: Cell<u64> = const { Cell::new(0) });
        NEXT.replace(NEXT.get() + 1)
    }
}

/// Round trips, and bytes in both directions.
type Traffic = Rc<Cell<(usize, usize)>>;

struct TestConnection(Rc<Lease>, Traffic);

impl RelayConnection for TestConnection {
    async fn exchange(&self, body: Vec<u8>) -> std::result::Result<Vec<u8>, Halt> {
        assert!(body.len() <= Lease::MAX_BODY);
        let reply = self.0.exchange(&body).await;
        self.1.update(|(trips, bytes)| (trips + 1, bytes + body.len() + reply.len()));
        Ok(reply)
    }
}

pub struct Tab {
    replica: Rc<Replica<MemoryStore>>,
    pub traffic: Traffic,
}

impl Tab {
    pub fn new(store: &MemoryStore) -> Self {
        Self {
            replica: Rc::new(Replica::new(store.clone(), MemoryStore::default())),
            traffic: Traffic::default(),
        }
    }

    pub async fn begin<'a>(&self, fixture: &'a Fixture) -> ActiveRun<'a> {
        self.begin_with_policy(fixture, fixture.policy.clone()).await
    }

    /// Starts a run in a tab that uses `policy` instead of the signed one.
    pub async fn begin_with_policy<'a>(&self, fixture: &'a Fixture, policy: Policy) -> ActiveRun<'a> {
        let lease = Rc::new(Lease::new(fixture.files.clone(), fixture.policy.clone()));
        let link = TestConnection(lease.clone(), self.traffic.clone());
        let run = Run::new(self.replica.clone(), lease.head().await, policy, "/".into(), link);
        ActiveRun { fixture, run, lease, traffic: self.traffic.clone() }
    }

    /// Performs a whole run and returns the last answer.
    pub async fn run(
        &self,
        fixture: &Fixture,
        requests: impl IntoIterator<Item = FileRequest>,
    ) -> serde_json::Value {
        let (run, mut last) = (self.begin(fixture).await, serde_json::Value::Null);
        for request in requests {
            last = crate::fixture::value(run.apply(request).await);
        }
        run.commit().await.unwrap();
        last
    }
}

pub struct ActiveRun<'a> {
    fixture: &'a Fixture,
    run: Run<MemoryStore, TestConnection>,
    lease: Rc<Lease>,
    traffic: Traffic,
}

impl ActiveRun<'_> {
    pub async fn apply(&self, request: FileRequest) -> Answer {
        self.run
            .apply(
                0,
                request,
                |request| async { Ok(self.fixture.vfs().apply_foreign(request).await) },
                async || {},
            )
            .await
            .unwrap()
    }

    /// Finishes the run without delivering its result.
    pub async fn finish_without_commit(self) {
        self.run.finish().await.unwrap();
    }

    pub async fn commit(self) -> Result<()> {
        let Some(rest) = self.run.finish().await.unwrap() else { return Ok(()) };
        self.traffic.update(|(trips, bytes)| (trips, bytes + rest.len()));
        self.lease.commit(rest).await
    }
}
