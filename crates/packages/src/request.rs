//! Invariant: the only script-controlled data in a registry request is the name of a package that is pinned, that
//! the config lists or that the policy allows. Ranges, tags and subpaths are matched locally.

use std::collections::{BTreeMap, BTreeSet};

use deno_semver::{Version, VersionReq};
use nodejs_built_in_modules::is_nodejs_builtin_module;
use onemcp_protocol::modules::{LIBRARY_PREFIX, Library, REQUIRE_PREFIX};
use onemcp_protocol::policy::{Policy, policy_error};
use onemcp_protocol::step::ScriptError;
use serde::Serialize;

use crate::{STANDARD_PACKAGES, package_error, pinned};

const MAX_NAME: usize = 214;
const MAX_RANGE: usize = 128;
const MAX_SPECIFIER: usize = 512;
const MAX_SPECIFIERS: usize = 1000;

/// What one layer provides.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Request {
    /// Each specifier as written, mapped to its form without a version.
    pub specifiers: BTreeMap<String, String>,
    /// The version range of each package.
    pub roots: BTreeMap<String, String>,
    /// The roots that come from the pinned lock file.
    pub pinned: BTreeSet<String>,
}

impl Request {
    pub fn for_library(library: &Library) -> Self {
        let mut request = Self::default();
        for &name in library.packages {
            request.specifiers.insert(format!("{LIBRARY_PREFIX}{name}"), name.into());
            request.roots.insert(name.into(), pinned::get_version(name));
            request.pinned.insert(name.into());
        }
        request
    }
}

/// The ranges that a run requested for packages whose version it cannot choose, and what fixes each.
#[derive(Debug, Default)]
pub(crate) struct RequestedRanges(Vec<(String, VersionReq, &'static str)>);

impl RequestedRanges {
    pub fn check(&self, versions: &BTreeMap<String, String>) -> Result<(), ScriptError> {
        for (name, range, source) in &self.0 {
            if let Some(version) = versions.get(name).filter(|version| !satisfies(version, range)) {
                return Err(policy_error(format!(
                    "The run asks for {name}@{range}, but {source} gives {version}. \
                     Leave the version out. To let runs choose it, the user adds: \
                     \"policy\": {{\"packages\": {{\"allow\": [{name:?}]}}}}"
                )));
            }
        }
        Ok(())
    }
}

/// Returns true if `version` is in `range`. A tag matches any version.
pub(crate) fn satisfies(version: &str, range: &VersionReq) -> bool {
    range.tag().is_some() || Version::parse_from_npm(version).is_ok_and(|version| range.matches(&version))
}

pub(crate) fn build_request(
    specifiers: impl IntoIterator<Item = impl AsRef<str>>,
    configured: &BTreeMap<String, String>,
    run: &BTreeMap<String, String>,
    policy: &Policy,
) -> Result<(Request, RequestedRanges), ScriptError> {
    let mut request = Request::default();
    let mut requested: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for specifier in specifiers {
        let written = specifier.as_ref();
        let specifier = written.strip_prefix(REQUIRE_PREFIX).unwrap_or(written);
        let prefix = &written[..written.len() - specifier.len()];
        let (name, range, subpath) = split_specifier(specifier)?;
        // The engine throws a catchable error for these.
        if is_nodejs_builtin_module(specifier) && !configured.contains_key(name) && !run.contains_key(name) {
            continue;
        }
        if request.specifiers.len() == MAX_SPECIFIERS {
            return Err(package_error(format!(
                "A script may import at most {MAX_SPECIFIERS} package paths."
            )));
        }
        request.specifiers.insert(written.into(), format!("{prefix}{name}{subpath}"));
        requested.entry(name.into()).or_default().extend(range.map(str::to_owned));
    }
    let mut requested_ranges = RequestedRanges::default();
    for (name, mut ranges) in requested {
        let range = ranges.pop_first().or_else(|| run.get(&name).cloned());
        if let Some(other) = ranges.first() {
            return Err(package_error(format!(
                "{name} is imported with two versions. Keep only {name}@{other}, or only the other."
            )));
        }
        let parsed = range.as_deref().map(|range| parse_range(&name, range)).transpose()?;
        let chosen = match (configured.get(&name), policy.check_package(&name)) {
            (Some(fixed), Err(_)) => {
                let source = "npm.dependencies in 1mcp.config.json";
                requested_ranges.0.extend(parsed.map(|range| (name.clone(), range, source)));
                fixed.clone()
            }
            (None, Err(_)) if STANDARD_PACKAGES.contains(&name.as_str()) => {
                policy
                    .check_standard_package(&name)
                    .map_err(|error| policy_error(format!("The package {error}")))?;
                requested_ranges.0.extend(parsed.map(|range| (name.clone(), range, "the standard set")));
                request.pinned.insert(name.clone());
                pinned::get_version(&name)
            }
            (fixed, Ok(())) => range.or(fixed.cloned()).unwrap_or_else(|| "latest".into()),
            (None, Err(error)) => {
                let range = range.as_deref().unwrap_or("latest");
                let line = format!("\"npm\": {{\"dependencies\": {{{name:?}: {range:?}}}}}");
                return Err(policy_error(format!(
                    "The package {error}\nOr, to offer every script one version, to the config: {line}"
                )));
            }
        };
        request.roots.insert(name, chosen);
    }
    Ok((request, requested_ranges))
}

/// Splits `npm:@scope/name@range/sub/path`, in which only the name is required.
fn split_specifier(specifier: &str) -> Result<(&str, Option<&str>, &str), ScriptError> {
    let text = specifier.strip_prefix("npm:").unwrap_or(specifier);
    let slash = text.match_indices('/').nth(usize::from(text.starts_with('@')));
    let (package, subpath) = text.split_at(slash.map_or(text.len(), |(index, _)| index));
    let (name, range) = match package.rsplit_once('@') {
        Some((name, range)) if !name.is_empty() => (name, Some(range)),
        _ => (package, None),
    };
    if specifier.len() > MAX_SPECIFIER
        || !is_name(name)
        || subpath.split(['/', '\\']).any(|part| part == "..")
    {
        return Err(package_error(format!(
            "{:?} names no npm package. A session file's path starts with / or ./",
            truncate_for_message(specifier)
        )));
    }
    Ok((name, range, subpath))
}

fn truncate_for_message(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_RANGE)]
}

/// Returns true if `name` is a valid package name, which is safe in a URL path.
pub(crate) fn is_name(name: &str) -> bool {
    let plain = |part: &str| {
        !part.is_empty()
            && !part.starts_with('.')
            && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte))
    };
    name.len() <= MAX_NAME
        && match name.strip_prefix('@') {
            Some(scoped) => scoped.split_once('/').is_some_and(|(scope, name)| plain(scope) && plain(name)),
            None => plain(name),
        }
}

pub(crate) fn parse_range(name: &str, range: &str) -> Result<VersionReq, ScriptError> {
    let plain = range.len() <= MAX_RANGE
        && range.bytes().all(|byte| byte.is_ascii_alphanumeric() || b" .-_+*^~<>=|".contains(&byte));
    let text = if range.trim().is_empty() { "*" } else { range };
    plain.then(|| VersionReq::parse_from_npm(text).ok()).flatten().ok_or_else(|| {
        package_error(format!(
            "{:?} is not a version of {name}. Give a semver range or a tag, such as \"^1.2.0\" or \"latest\". \
             URLs, git, paths and aliases are not supported.",
            truncate_for_message(range)
        ))
    })
}

#[cfg(test)]
mod tests {
    use onemcp_protocol::policy::Origin;
    use onemcp_protocol::step::ErrorName;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    fn map(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
        pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect()
    }

    fn create_policy(globs: &[&str]) -> Policy {
        Policy::new(serde_json::from_value(json!({ "packages": { "allow": globs } })).unwrap())
    }

    #[test]
    fn a_version_comes_from_the_specifier_then_the_run_then_the_config() {
        let specifiers = ["npm:@s/a@^3/x/y.js", "b", "c", "d/sub"];
        let (configured, run) =
            (map(&[("@s/a", "1"), ("b", "1"), ("c", "1")]), map(&[("@s/a", "2"), ("b", "2")]));
        let (request, _) = build_request(specifiers, &configured, &run, &create_policy(&["*"])).unwrap();
        assert_eq!(request.roots, map(&[("@s/a", "^3"), ("b", "2"), ("c", "1"), ("d", "latest")]));
        assert_eq!(request.specifiers["npm:@s/a@^3/x/y.js"], "@s/a/x/y.js");
    }

    #[test]
    fn a_run_cannot_choose_the_version_of_a_package_that_only_the_config_permits() {
        let admitted = |range| {
            build_request(["a"], &map(&[("a", "^1")]), &map(&[("a", range)]), &Policy::default()).unwrap()
        };
        let installed = map(&[("a", "1.4.0")]);
        assert_eq!(admitted("2.0.0").0.roots, map(&[("a", "^1")]));
        assert!(admitted("2.0.0").1.check(&installed).unwrap_err().message.contains("gives 1.4.0"));
        assert_eq!(admitted("~1.4").1.check(&installed), Ok(()));
    }

    #[test]
    fn a_standard_package_is_pinned_unless_it_is_denied_or_a_narrowing_omits_it() {
        let request_zod = |policy: &Policy| build_request(["zod"], &map(&[]), &map(&[]), policy);
        let (request, _) = request_zod(&create_policy(&["other"])).unwrap();
        assert_eq!(request.roots["zod"], pinned::get_version("zod"));
        for packages in [json!({ "deny": ["z*"] }), json!({ "allow": ["other"] })] {
            let rules = serde_json::from_value(json!({ "packages": packages })).unwrap();
            assert!(request_zod(&Policy::default().narrowed(Origin::Session, rules)).is_err());
        }
    }

    #[test]
    fn a_narrowing_takes_a_package_away() {
        let rules = serde_json::from_value(json!({ "packages": { "deny": ["a"] } })).unwrap();
        let policy = create_policy(&["*"]).narrowed(Origin::Session, rules);
        assert_eq!(
            build_request(["a"], &map(&[]), &map(&[("a", "1")]), &policy).unwrap_err().name,
            ErrorName::PolicyError
        );
    }

    #[test]
    fn a_version_cannot_be_a_url_or_a_path() {
        for range in [
            "https://example.com/a.tgz",
            "git+ssh://example.com/a",
            "user/repo",
            "npm:b@1",
            "file:..",
            "workspace:*",
        ] {
            let error =
                build_request(["a"], &map(&[]), &map(&[("a", range)]), &create_policy(&["*"])).unwrap_err();
            assert!(error.message.contains("semver range or a tag"), "{range}: {error}");
        }
    }

    #[test]
    fn a_node_built_in_is_a_package_only_if_it_is_declared() {
        let roots = |configured| {
            build_request(["punycode"], &configured, &map(&[]), &create_policy(&["*"])).unwrap().0.roots
        };
        assert_eq!(roots(map(&[])), map(&[]));
        assert_eq!(roots(map(&[("punycode", "2")])), map(&[("punycode", "2")]));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(2000) })]

        #[test]
        fn no_specifier_adds_to_a_registry_url(specifier in "(npm:)?@?[ab./@?#%:\\\\é ^1]{1,10}") {
            for name in build_request([&specifier], &map(&[]), &map(&[]), &create_policy(&["*"])).iter().flat_map(|(request, _)| request.roots.keys()) {
                let url = url::Url::parse("http://localhost/npm/").unwrap().join(name).unwrap();
                prop_assert_eq!(url.path(), format!("/npm/{name}"));
                prop_assert!(name.matches('/').count() == usize::from(name.starts_with('@')));
            }
        }
    }
}
