use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use onemcp_protocol::policy::{Origin, Policy};
use onemcp_system::address::is_non_public;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use crate::connections::{ResolveError, resolve_allowed};
use crate::destination::Target;
use crate::{Lookup, Resolver};

fn get_denial_message(url: &str, policy: &Policy) -> String {
    Target::parse(url, policy).err().unwrap_or_else(|| panic!("{url} was allowed")).message
}

fn allow_any_name() -> Policy {
    policy(json!({"allowedDomains": ["*"]}))
}

fn allow_any_public_host() -> Policy {
    policy(json!({"allowedDomains": ["*"], "denyIpLiterals": false}))
}

fn assert_private(hosts: &[&str]) {
    for url in hosts.iter().map(|host| format!("http://{host}/")) {
        assert!(get_denial_message(&url, &allow_any_name()).contains("denyIpLiterals"), "{url}");
        assert!(get_denial_message(&url, &allow_any_public_host()).contains("blockPrivateRanges"), "{url}");
    }
}

#[test]
fn nothing_is_allowed_by_default() {
    assert!(
        get_denial_message("https://example.com", &Policy::default())
            .contains(r#""allowedDomains": ["example.com"]"#)
    );
}

#[test]
fn bypass_by_decimal_octal_hex_or_short_address() {
    assert_private(&["2130706433", "0177.0.0.1", "0x7f000001", "0x7f.1", "127.1", "127.0.0.1.", "0"]);
}

#[test]
fn bypass_by_encoded_or_unicode_digits() {
    assert_private(&["%31%32%37.0.0.1", "１２７。０。０。１", "①②⑦.0.0.1", "127.0.\t0.1"]);
}

#[test]
fn bypass_by_ipv4_inside_ipv6() {
    assert_private(&[
        "[::ffff:127.0.0.1]",
        "[::ffff:a00:1]",
        "[::127.0.0.1]",
        "[::ffff:0:a00:1]",
        "[64:ff9b::a00:1]",
        "[64:ff9b:1::1]",
        "[2002:7f00:1::]",
        "[2001:0:1::1]",
    ]);
}

#[test]
fn bypass_by_local_ipv6_ranges() {
    assert_private(&["[::1]", "[::]", "[fe80::1]", "[fec0::1]", "[fc00::1]", "[ff02::1]"]);
}

#[test]
fn bypass_by_cloud_metadata_addresses() {
    assert_private(&[
        "169.254.169.254",
        "100.100.100.200",
        "168.63.129.16",
        "192.0.0.192",
        "[fd00:ec2::254]",
    ]);
}

#[test]
fn the_edges_of_private_ranges_are_public() {
    for address in [
        "9.255.255.255",
        "11.0.0.0",
        "100.128.0.0",
        "172.15.255.255",
        "172.32.0.0",
        "223.255.255.255",
        "2600::1",
        "2001:200::1",
        "64:ff9b::b00:1",
    ] {
        assert!(!is_non_public(address.parse().unwrap()), "{address}");
    }
}

#[test]
fn bypass_by_a_name_that_only_looks_allowed() {
    let policy = policy(json!({"allowedDomains": ["good.test", "*.good.test"]}));
    for url in [
        "http://good.test.evil.test",
        "http://evilgood.test",
        "http://evil.test#@good.test",
        r"http://evil.test\@good.test",
        "http://evil.test/good.test",
        "http://gооd.test",
    ] {
        assert!(get_denial_message(url, &policy).contains("allowedDomains"), "{url}");
    }
    assert!(get_denial_message("http://good.test@evil.test", &policy).contains("Authorization header"));
    assert!(Target::parse("HTTPS://API.Good.Test:8443/", &policy).is_ok());
}

#[test]
fn bypass_of_a_denial_by_case_a_trailing_dot_or_a_mapped_address() {
    let policy = policy(
        json!({"allowedDomains": ["*"], "deniedDomains": ["bad.test", "11.0.0.1"], "denyIpLiterals": false}),
    );
    for url in [
        "http://BAD.test",
        "http://bad.test.",
        "http://b%61d.test",
        "http://ｂａｄ.test",
        "http://0xb000001",
        "http://[::ffff:11.0.0.1]",
    ] {
        assert!(get_denial_message(url, &policy).contains("deniedDomains"), "{url}");
    }
}

#[test]
fn bypass_by_another_scheme() {
    for url in ["file:///etc/hosts", "ftp://a.test", "gopher://a.test", "ws://a.test", "blob:http://a.test/1"]
    {
        assert!(get_denial_message(url, &allow_any_name()).contains("only http: and https:"), "{url}");
    }
}

#[test]
fn bypass_by_a_redirect_to_a_private_address_or_a_file() {
    let policy = allow_any_public_host();
    let first = Target::parse("https://a.test/", &policy).unwrap();
    for (location, rule) in [
        ("http://10.0.0.1/", "blockPrivateRanges"),
        ("//[::1]/", "blockPrivateRanges"),
        ("file:///x", "only http:"),
    ] {
        assert!(first.check_redirect(location, &policy).err().unwrap().message.contains(rule), "{location}");
    }
}

#[test]
fn bypass_by_a_run_that_turns_the_guards_off() {
    let looser = json!({"network": {"denyIpLiterals": false, "blockPrivateRanges": false}});
    let policy = allow_any_public_host().narrowed(Origin::Run, serde_json::from_value(looser).unwrap());
    assert!(get_denial_message("http://127.0.0.1", &policy).contains("blockPrivateRanges"));
}

struct FixedResolver(&'static [&'static str]);

impl Resolver for FixedResolver {
    fn lookup(&self, _: &str) -> Lookup {
        Box::pin(std::future::ready(Ok(self.0.iter().map(|address| address.parse().unwrap()).collect())))
    }
}

#[tokio::test]
async fn bypass_by_a_name_with_public_and_private_addresses() {
    let resolve_filtered =
        |answers| async move { resolve_allowed(&FixedResolver(answers), "a.test", true).await };
    assert_eq!(
        resolve_filtered(&["10.0.0.1", "11.0.0.1", "::1"]).await,
        Ok(vec![IpAddr::from([11, 0, 0, 1])])
    );
    assert_eq!(resolve_filtered(&["::ffff:192.168.0.1"]).await, Err(ResolveError::Private));
    assert_eq!(resolve_filtered(&[]).await, Err(ResolveError::Unknown));
}

/// Addresses in and around the special ranges.
fn addresses() -> impl Strategy<Value = Ipv4Addr> {
    let first = prop_oneof![any::<u8>(), prop::sample::select(&[0, 10, 100, 127, 169, 172, 192][..])];
    let second = prop_oneof![any::<u8>(), prop::sample::select(&[16, 31, 168, 254][..])];
    (first, second, any::<[u8; 2]>()).prop_map(|(a, b, [c, d])| Ipv4Addr::new(a, b, c, d))
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn all_that_the_standard_library_calls_special_is_private(v4 in addresses(), bits in any::<u128>()) {
        let special = v4.is_private() || v4.is_loopback() || v4.is_link_local() || v4.is_multicast() || v4.is_documentation();
        prop_assert!(!special || is_non_public(v4.into()));
        let v6 = Ipv6Addr::from_bits(bits | 0xfc << 120);
        prop_assert!(is_non_public(v6.into()));
    }

    #[test]
    fn every_spelling_of_an_address_gets_one_verdict(address in addresses()) {
        let ([a, b, c, d], bits) = (address.octets(), address.to_bits());
        let (high, low) = (bits >> 16, bits & 0xffff);
        for host in [
            format!("{bits}"),
            format!("{bits:#x}"),
            format!("0{a:o}.{b:#x}.{c}.{d}"),
            format!("{a}.{b}.{low}"),
            format!("[::ffff:{address}]"),
            format!("[64:ff9b::{address}]"),
            format!("[2002:{high:x}:{low:x}::1]"),
        ] {
            let url = format!("http://{host}/");
            prop_assert!(Target::parse(&url, &allow_any_name()).is_err());
            prop_assert_eq!(Target::parse(&url, &allow_any_public_host()).is_err(), is_non_public(address.into()));
        }
    }

    #[test]
    fn only_the_allowed_host_is_ever_a_target(text in r"(good\.test|evil\.test|[@:/\\#?.% \t]|%2[ef]){1,6}") {
        if let Ok(target) = Target::parse(&format!("http://{text}"), &policy(json!({"allowedDomains": ["good.test"]}))) {
            prop_assert_eq!(target.host().trim_end_matches('.'), "good.test");
        }
    }
}

fn policy(network: serde_json::Value) -> Policy {
    Policy::new(serde_json::from_value(json!({"network": network})).unwrap())
}
