//! Server instances dedicated to app sessions, because servers keep per-user state.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use onemcp_protocol::Digest;
use onemcp_protocol::step::{ErrorCode, ErrorName, ScriptError};
use parking_lot::Mutex;

use crate::instance::Instance;
use crate::protocol::RpcChannel;
use crate::upstream::Upstream;

/// At the limit, an instance that has been idle this long is evicted for another session's.
const EVICTION_IDLE_TIME: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(crate) struct AppInstances(Mutex<HashMap<InstanceKey, Arc<AppInstance>>>);

/// The session, the server's fingerprint, and the entry's name if the session has headers for it.
type InstanceKey = (String, Digest, Option<String>);

struct AppInstance {
    instance: Arc<Instance>,
    last_used: Mutex<Instant>,
}

impl AppInstance {
    /// Returns zero while the instance is leased.
    fn idle_time(self: &Arc<Self>) -> Duration {
        if Arc::strong_count(self) > 1 { Duration::ZERO } else { self.last_used.lock().elapsed() }
    }
}

/// Prevents an instance from being stopped as idle.
pub(crate) struct Lease(Arc<AppInstance>);

impl Lease {
    pub fn instance(&self) -> &Arc<Instance> {
        &self.0.instance
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        *self.0.last_used.lock() = Instant::now();
    }
}

impl AppInstances {
    /// `own_entry` is the entry's name and the session's headers for it, if it has any.
    pub fn lease(
        &self,
        session: &str,
        upstream: &Arc<Upstream>,
        own_entry: Option<(&str, &BTreeMap<String, String>)>,
    ) -> Result<Lease, ScriptError> {
        let key = (session.to_owned(), upstream.fingerprint, own_entry.map(|(name, _)| name.to_owned()));
        let max_instances = upstream.context.settings.read().max_app_servers;
        let mut instances = self.0.lock();
        if !instances.contains_key(&key) && instances.len() >= max_instances {
            let idlest = instances
                .iter()
                .map(|(key, app_instance)| (app_instance.idle_time(), key))
                .max_by_key(|(idle, _)| *idle);
            let replaced = idlest.filter(|(idle, _)| *idle >= EVICTION_IDLE_TIME).map(|(_, key)| key.clone());
            replaced
                .and_then(|key| instances.remove(&key))
                .ok_or_else(|| limit_error(max_instances))?
                .instance
                .stop();
        }
        let new = || {
            Arc::new(AppInstance {
                instance: Instance::new(
                    own_entry.map_or_else(
                        || upstream.clone(),
                        |(_, headers)| Arc::new(upstream.with_headers(headers)),
                    ),
                    true,
                ),
                last_used: Mutex::new(Instant::now()),
            })
        };
        Ok(Lease(instances.entry(key).or_insert_with(new).clone()))
    }

    /// Returns true if the session's own instance of `upstream` has linked to `uri`.
    pub fn has_link(&self, session: &str, upstream: &Upstream, uri: &str) -> bool {
        self.0.lock().iter().any(|((owner, fingerprint, _), app_instance)| {
            (owner.as_str(), *fingerprint) == (session, upstream.fingerprint)
                && app_instance.instance.links.contains(uri)
        })
    }

    /// Stops the instances for which `should_stop(session, fingerprint, idle_time)` is true, and returns
    /// their channels.
    pub fn stop_matching(
        &self,
        should_stop: impl Fn(&str, Digest, Duration) -> bool,
    ) -> Vec<Arc<RpcChannel>> {
        let mut instances = self.0.lock();
        let ended = instances.extract_if(|(session, fingerprint, _), app_instance| {
            should_stop(session, *fingerprint, app_instance.idle_time())
        });
        ended.filter_map(|(_, app_instance)| app_instance.instance.stop()).collect()
    }
}

fn limit_error(max_instances: usize) -> ScriptError {
    let message = format!(
        "The relay is busy: app sessions already use {max_instances} server instances, the limit set by relay.maxAppServers. \
         Try again shortly. A server that keeps no state for its user can be given \"shared\": true."
    );
    ScriptError::new(ErrorName::UpstreamError, message).with_code(ErrorCode::EBUSY)
}
