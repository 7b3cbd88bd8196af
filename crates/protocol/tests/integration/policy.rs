use onemcp_protocol::policy::*;
use proptest::prelude::*;
use serde_json::{Value, json};

fn parse_rules(json: Value) -> Rules {
    serde_json::from_value(json).unwrap()
}

fn get_access(filesystem: Value, path: &str) -> Access {
    Policy::new(parse_rules(json!({ "filesystem": filesystem }))).access(path)
}

#[test]
fn the_longest_path_decides_and_ties_fall_as_documented() {
    let default_rules = || json!({"readonly": ["/"], "writable": ["/tmp", "/out/"]});
    assert_eq!(get_access(json!({}), "/a"), Access::Write);
    assert_eq!(get_access(default_rules(), "/out/a"), Access::Write);
    assert_eq!(get_access(default_rules(), "/outside"), Access::Read);
    assert_eq!(get_access(json!({"writable": ["/"]}), "/a"), Access::Write);
    assert_eq!(get_access(json!({"writable": ["/out"]}), "/a"), Access::Read);
    assert_eq!(get_access(json!({"readonly": ["/a"], "writable": ["/a"]}), "/a/b"), Access::Read);
    assert_eq!(get_access(json!({"readonly": ["/a"]}), "/b"), Access::Denied);
    assert_eq!(get_access(json!({"writable": ["/tools"]}), "/tools/x"), Access::Read);
    assert_eq!(get_access(json!({"readonly": []}), "/tools/x"), Access::Read);
}

#[test]
fn a_wildcard_domain_matches_subdomains_alone() {
    let policy = Policy::new(parse_rules(
        json!({"network": {"allowedDomains": ["*.Example.com"], "deniedDomains": ["no.example.com"]}}),
    ));
    for host in ["a.example.com", "a.b.example.com", "a.example.com."] {
        assert!(policy.check_host(host).is_ok(), "{host}");
    }
    for host in ["example.com", "badexample.com", "a.example.com.test", "no.example.com", "no.example.com."] {
        assert!(policy.check_host(host).is_err(), "{host}");
    }
}

#[test]
fn a_capsule_does_not_show_where_a_mount_comes_from() {
    let policy = Policy::new(parse_rules(
        json!({"filesystem": {"mounts": [{"source": "/srv/private", "target": "/data"}]}}),
    ));
    let text = serde_json::to_string(&policy.for_capsule()).unwrap();
    assert!(text.contains("/data") && !text.contains("private"));
}

const PATHS: &[&str] = &["/", "/a", "/a/b", "/ab", "/tools"];
const HOSTS: &[&str] = &["*", "a.test", "*.a.test", "b.a.test", "ba.test"];
const NAMES: &[&str] = &["*", "s.*", "s.a", "s.b", "t.a"];

fn any_rules() -> impl Strategy<Value = Rules> {
    let list = |of: &'static [&'static str]| prop::option::of(prop::sample::subsequence(of, 0..3));
    let scalars = (prop::option::of(any::<bool>()), prop::option::of(0u64..1000));
    let mount = prop::option::of((prop::sample::select(PATHS), any::<bool>()));
    ([PATHS; 2].map(list), [HOSTS; 2].map(list), [NAMES; 4].map(list), scalars, mount).prop_map(|(paths, hosts, names, (switch, number), mount)| {
        let mounts = mount.map(|(target, readonly)| json!([{"source": "/x", "target": target, "readonly": readonly}]));
        parse_rules(json!({
            "filesystem": {"readonly": paths[0], "writable": paths[1], "mounts": mounts},
            "network": {"allowedDomains": hosts[0], "deniedDomains": hosts[1], "blockPrivateRanges": switch, "maxRedirects": number},
            "tools": {"allow": names[0], "deny": names[1], "ask": names[2], "autoApprove": names[3]},
            "packages": {"allow": names[0], "deny": names[2]},
            "limits": {"memMb": number},
        }))
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, ..crate::seeded_config() })]

    #[test]
    fn narrowing_never_widens(base in any_rules(), narrowing in any_rules()) {
        let wide = Policy::new(base);
        let narrow = wide.clone().narrowed(Origin::Run, narrowing);
        for path in PATHS {
            prop_assert!(narrow.access(path) <= wide.access(path));
        }
        for host in HOSTS {
            prop_assert!(narrow.check_host(host).is_ok() <= wide.check_host(host).is_ok());
        }
        for name in NAMES {
            let permission_level = |policy: &Policy, destructive| policy.check_tool(&[name], destructive).map_or(0, |needs| 1 + u8::from(needs.is_none()));
            prop_assert!([false, true].iter().all(|&destructive| permission_level(&narrow, destructive) <= permission_level(&wide, destructive)));
            prop_assert!(narrow.check_package(name).is_ok() <= wide.check_package(name).is_ok());
        }
        for mount in narrow.mounts() {
            prop_assert!(wide.mounts().iter().any(|given| given.target == mount.target && given.readonly <= mount.readonly));
        }
        prop_assert!(narrow.limits().mem_mb <= wide.limits().mem_mb);
        prop_assert!(narrow.network_limits().max_redirects <= wide.network_limits().max_redirects);
        prop_assert!(narrow.network_limits().block_private_ranges >= wide.network_limits().block_private_ranges);
    }

    #[test]
    fn a_host_is_allowed_only_as_the_domain_or_below_it(host in "[ab.]{0,5}(a\\.test)?\\.?") {
        let policy = Policy::new(parse_rules(json!({"network": {"allowedDomains": ["a.test", "*.a.test"]}})));
        let labels: Vec<_> = host.trim_end_matches('.').split('.').collect();
        prop_assert_eq!(policy.check_host(&host).is_ok(), labels.ends_with(&["a", "test"]));
    }
}
