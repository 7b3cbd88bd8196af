//! Invariant: until the user consents, project settings allow nothing beyond the approved settings.
//! Restrictions apply immediately, even within a list that also widens access.

use std::collections::BTreeSet;

use onemcp_protocol::policy::{Access, FilesystemRules, Mount, Policy, Rules};
use serde_json::{Value, json};
use wildmatch::WildMatch;

use crate::settings::{DEPENDENCIES, FlatSettings, Settings};

const FILESYSTEM: &str = "policy.filesystem";
const PATH_LISTS: [&str; 2] = ["policy.filesystem.readonly", "policy.filesystem.writable"];
/// Lists whose items only restrict.
const RESTRICTIONS: [&str; 6] = [
    "policy.filesystem.deny",
    "policy.network.deniedDomains",
    "policy.tools.deny",
    "policy.tools.ask",
    "policy.servers.deny",
    "policy.packages.deny",
];

/// The settings that may apply without further consent.
#[derive(Default)]
pub(crate) struct EffectiveSettings {
    pub keys: FlatSettings,
    /// Additional restrictions, used where the intersection of two glob lists cannot be written as one list.
    pub narrowing: FlatSettings,
    /// Each key that requests more access, with a description of the request.
    pub withheld: Vec<(String, String)>,
}

/// Merges `over` into `base` key by key. Restrictions and dependencies accumulate; other values are replaced.
pub(crate) fn overlay(base: &FlatSettings, over: &FlatSettings) -> FlatSettings {
    let mut keys = base.clone();
    // Each of the two lists determines the other's default, so they are replaced together.
    if PATH_LISTS.iter().any(|key| over.contains_key(*key)) {
        keys.retain(|key, _| !PATH_LISTS.contains(&key.as_str()));
    }
    for (key, value) in over {
        match (keys.get_mut(key), value) {
            (Some(Value::Array(list)), Value::Array(more)) if RESTRICTIONS.contains(&key.as_str()) => {
                list.extend(subtract_items(more, list));
            }
            (Some(Value::Object(all)), Value::Object(more)) => all.extend(more.clone()),
            _ => drop(keys.insert(key.clone(), value.clone())),
        }
    }
    keys
}

/// Returns the part of `requested` that applies when only `accepted` has consent. Both are merged over
/// `base`.
pub(crate) fn limit_to_approved(
    base: &FlatSettings,
    accepted: &FlatSettings,
    requested: &FlatSettings,
) -> EffectiveSettings {
    let mut permitted = EffectiveSettings { keys: requested.clone(), ..EffectiveSettings::default() };
    if accepted == requested {
        return permitted;
    }
    let defaults = Settings::defaults();
    let all: BTreeSet<_> = accepted.keys().chain(requested.keys()).collect();
    for key in all.into_iter().filter(|key| !key.starts_with(FILESYSTEM)) {
        let value = |keys: &FlatSettings| keys.get(key).or(defaults.get(key)).cloned().unwrap_or_default();
        let (old, new) = (value(accepted), value(requested));
        let is_policy = key.starts_with("policy.");
        let is_list = old.is_array() || new.is_array();
        let (kept, description) = match (&old, &new) {
            _ if old == new || key == "timeZone" || (key == "search.model" && new == "none") => continue,
            _ if RESTRICTIONS.contains(&key.as_str()) => {
                let lifted = subtract_items(list_items(&old), list_items(&new));
                if lifted.is_empty() {
                    continue;
                }
                (json!([list_items(&new), &lifted].concat()), format!("no longer lists {}", json!(lifted)))
            }
            _ if is_policy && is_list => {
                let added = list_items(&new)
                    .iter()
                    .filter(|glob| !list_items(&old).iter().any(|old| covers(old, glob)));
                let added: Vec<_> = added.collect();
                if added.is_empty() {
                    continue;
                }
                permitted.narrowing.insert(key.clone(), new.clone());
                (json!(list_items(&old)), format!("adds {}", json!(added)))
            }
            (Value::Number(old), Value::Number(new)) if is_policy && new.as_u64() < old.as_u64() => continue,
            // In the policy `true` restricts; in `browser` it grants.
            (_, Value::Bool(new)) if *new == is_policy => continue,
            // Outside the policy any change needs consent: even a smaller cache evicts the user's files.
            _ if !is_policy && new == value(base) && !is_list && !new.is_boolean() => continue,
            _ if is_list => {
                let added = subtract_items(list_items(&new), list_items(&old));
                if added.is_empty() {
                    continue;
                }
                (json!(subtract_items(list_items(&new), &added)), format!("adds {}", json!(added)))
            }
            (Value::Object(old), Value::Object(new)) if key == DEPENDENCIES => {
                let added: Value =
                    new.clone().into_iter().filter(|(name, range)| old.get(name) != Some(range)).collect();
                if added == json!({}) {
                    continue;
                }
                (
                    old.clone().into_iter().filter(|(name, _)| new.contains_key(name)).collect(),
                    format!("adds {added}"),
                )
            }
            (Value::Null, _) => (Value::Null, format!("sets it to {new}")),
            _ => (old.clone(), format!("changes it from {old} to {new}")),
        };
        permitted.withheld.push((key.clone(), description));
        permitted.keys.insert(key.clone(), kept);
    }
    permitted.keys.retain(|_, value| !value.is_null());
    limit_filesystem_rules(accepted, requested, &mut permitted);
    permitted
}

fn list_items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn subtract_items(items: &[Value], from: &[Value]) -> Vec<Value> {
    let from: std::collections::HashSet<_> = from.iter().collect();
    items.iter().filter(|item| !from.contains(item)).cloned().collect()
}

/// Returns true if the glob `old` provably matches everything that `new` matches.
fn covers(old: &Value, new: &Value) -> bool {
    let (old, new) = (old.as_str().unwrap_or_default(), new.as_str().unwrap_or_default());
    // A `?` would match the other glob's `*` as a character.
    old == new || (!old.contains('?') && WildMatch::new(old).matches(new))
}

/// Compares paths and mounts by the access that they grant together.
fn limit_filesystem_rules(
    accepted: &FlatSettings,
    requested: &FlatSettings,
    permitted: &mut EffectiveSettings,
) {
    let section = |keys: &FlatSettings| -> FlatSettings {
        keys.iter()
            .filter(|(key, _)| key.starts_with(FILESYSTEM))
            .map(|(k, v)| (k.clone(), v.clone()))
            .collect()
    };
    let rules =
        |keys: &FlatSettings| Settings::from_keys(&section(keys)).unwrap_or_default().policy.filesystem;
    let keys = |filesystem| {
        section(&Settings { policy: Rules { filesystem, ..Rules::default() }, ..Settings::default() }.keys())
    };
    let (old, mut new) = (rules(accepted), rules(requested));
    if old == new {
        return;
    }
    let known = |mount: &Mount| {
        let mut mounts = old.mounts.iter().flatten();
        mounts.any(|old| {
            (&old.source, &old.target) == (&mount.source, &mount.target) && old.readonly <= mount.readonly
        })
    };
    let mut mounts = new.mounts.take().unwrap_or_default();
    for Mount { source, target, readonly } in mounts.extract_if(.., |mount| !known(mount)) {
        let may = if readonly { "read" } else { "read and change" };
        permitted
            .withheld
            .push((format!("{FILESYSTEM}.mounts"), format!("lets scripts {may} {source}, as {target}")));
    }
    new.mounts = Some(mounts);

    permitted.keys.retain(|key, _| !key.starts_with(FILESYSTEM));
    let Some(description) = describe_added_access(&old, &new) else {
        return permitted.keys.extend(keys(new));
    };
    permitted.withheld.push((FILESYSTEM.into(), description));
    permitted.keys.extend(keys(old));
    // Narrowing rules have no mounts, so the access at each boundary is listed explicitly.
    let policy = build_policy(&new);
    let having = |access| {
        Some(
            policy
                .boundaries()
                .chain(["/"])
                .filter(|path| policy.access(path) == access)
                .map(str::to_owned)
                .collect(),
        )
    };
    permitted.narrowing.extend(keys(FilesystemRules {
        readonly: having(Access::Read),
        writable: having(Access::Write),
        ..new
    }));
}

fn build_policy(rules: &FilesystemRules) -> Policy {
    Policy::new(Rules { filesystem: rules.clone(), ..Rules::default() })
}

fn describe_added_access(old: &FilesystemRules, new: &FilesystemRules) -> Option<String> {
    let (old, new) = (build_policy(old), build_policy(new));
    let paths: BTreeSet<_> = old.boundaries().chain(new.boundaries()).chain(["/"]).collect();
    let gains = paths
        .into_iter()
        .filter(|path| new.access(path) > old.access(path))
        .map(|path| format!("{} {path}", if new.access(path) == Access::Write { "write" } else { "read" }));
    let gains: Vec<_> = gains.collect();
    (!gains.is_empty()).then(|| format!("lets scripts {}", gains.join(", ")))
}
