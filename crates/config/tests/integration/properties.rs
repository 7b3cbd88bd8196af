//! Property tests.

use onemcp_protocol::policy::{Access, Policy};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::Fixture;

const PATHS: &[&str] = &["/", "/a", "/a/b", "/m", "/m/n"];

fn list(items: &'static [&'static str]) -> impl Strategy<Value = Option<Vec<&'static str>>> {
    proptest::option::of(subsequence(items, 0..=2))
}

fn policy() -> impl Strategy<Value = Value> {
    let (hosts, tools) =
        (|| list(&["*", "*.a.test", "x.a.test", "b.test"]), || list(&["*", "a.*", "a.?", "a.xy", "b.x"]));
    let mount = |target| {
        proptest::option::of((select(&["/one", "/two"][..]), any::<bool>()).prop_map(
            move |(source, readonly)| json!({"source": source, "target": target, "readonly": readonly}),
        ))
    };
    let network = (hosts(), hosts(), any::<Option<bool>>(), proptest::option::of(3..8));
    let files = (list(PATHS), list(PATHS), proptest::option::of((mount("/m"), mount("/m/n"))));
    (network, files, [tools(), tools(), tools(), tools()]).prop_map(|(network, files, tools)| {
        json!({
            "network": {"allowedDomains": network.0, "deniedDomains": network.1, "blockPrivateRanges": network.2, "maxRedirects": network.3},
            "filesystem": {"readonly": files.0, "writable": files.1, "mounts": files.2.map(|(a, b)| a.into_iter().chain(b).collect::<Value>())},
            "tools": {"allow": tools[0], "deny": tools[1], "ask": tools[2], "autoApprove": tools[3]},
        })
    })
}

/// Measures what `policy` allows for each of a set of probes. A larger number is more permissive.
fn measure_access(policy: &Policy) -> Vec<u64> {
    let hosts =
        ["x.a.test", "y.a.test", "b.test", "c.test"].map(|host| u64::from(policy.check_host(host).is_ok()));
    let tool = |name, destructive| {
        policy.check_tool(&[name], destructive).map_or(0, |asks| 1 + u64::from(asks.is_none()))
    };
    let tools = ["a.x", "a.xy", "a.xyz", "b.x", "c.x"]
        .into_iter()
        .flat_map(|name| [tool(name, false), tool(name, true)]);
    let paths = PATHS.iter().map(|path| {
        [Access::Read, Access::Write].iter().filter(|least| policy.access(path) >= **least).count() as u64
    });
    let mounted =
        [("/one", "/m"), ("/two", "/m"), ("/one", "/m/n"), ("/two", "/m/n")].map(|(source, target)| {
            let mount = policy
                .mounts()
                .into_iter()
                .find(|mount| mount.source.ends_with(source) && mount.target == target);
            mount.map_or(0, |mount| 1 + u64::from(!mount.readonly))
        });
    let network = policy.network_limits();
    let numbers = [network.max_redirects, u64::from(!network.block_private_ranges)];
    hosts.into_iter().chain(tools).chain(paths).chain(mounted).chain(numbers).collect()
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn changed_config_allows_no_more_than_either_the_consented_or_the_new_rules(user in policy(), consented in policy(), changed in policy()) {
        let fixture = Fixture::new();
        fixture.write_json("../home/1mcp.config.json", json!({ "policy": user }));
        fixture.write_policy(consented);
        fixture.trust();
        let before = fixture.load();
        fixture.write_policy(changed);
        let before_consent = fixture.load();
        fixture.trust();
        let after = fixture.load();
        prop_assert!(before.pending.is_empty() && after.pending.is_empty());
        // A withheld mount's target is an ordinary path, so its access is not comparable.
        let same_mounts = before_consent.policy.mounts().len() == after.policy.mounts().len();
        for bound in [&before].into_iter().chain(same_mounts.then_some(&after)) {
            let (actual, bound_access) = (measure_access(&before_consent.policy), measure_access(&bound.policy));
            prop_assert!(actual.iter().zip(&bound_access).all(|(actual, bound_access)| actual <= bound_access), "{actual:?} is beyond {bound_access:?}");
        }
        prop_assert!(!before_consent.pending.is_empty() || measure_access(&before_consent.policy) == measure_access(&after.policy));
    }

}
