//! Consent to project files, at load and on reload.

use onemcp_config::Config;
use onemcp_protocol::policy::Access;
use serde_json::json;

use super::{Fixture, get_program, pending_subjects, server_names};

#[test]
fn an_entry_needs_consent_again_when_its_content_changes_but_not_its_layout() {
    let fixture = Fixture::new();
    fixture.write_json(
        ".mcp.json",
        json!({"mcpServers": {"a": {"command": "x"}, "b": {"url": "https://b.test"}}}),
    );
    assert!(fixture.load().servers.is_empty());
    fixture.trust();
    fixture.write(
        ".mcp.json",
        "{mcpServers: {b: {endpoint: 'https://b.test'}, // moved\n a: {command: 'x', args: []}}}",
    );
    assert_eq!(server_names(&fixture.load()), ["b", "a"]);

    for (key, value) in [
        ("env", json!({"NODE_OPTIONS": "-r x"})),
        ("cwd", json!("..")),
        ("shared", json!(true)),
        ("args", json!(["y"])),
    ] {
        fixture.write_json(
            ".mcp.json",
            json!({"mcpServers": {"a": {"command": "x", key: value}, "b": {"url": "https://b.test"}}}),
        );
        let config = fixture.load();
        assert_eq!(
            (server_names(&config), pending_subjects(&config)),
            (vec!["b"], vec!["server a"]),
            "{key}"
        );
        assert!(config.skipped_servers[0].reason.contains("`1mcp trust`"));
    }
}

#[test]
fn consent_stays_with_its_directory_and_can_be_revoked() {
    let mut fixture = Fixture::new();
    for file in [".mcp.json", "../clone/.mcp.json"] {
        fixture.write_json(file, json!({"mcpServers": {"a": {"command": "./x"}}}));
    }
    fixture.trust();
    let project = std::mem::replace(&mut fixture.options.cwd, fixture.root.join("clone"));
    assert!(fixture.load().servers.is_empty());
    fixture.options.cwd = project;
    assert_eq!(server_names(&fixture.load()), ["a"]);
    fixture.create_loader().revoke_consent().unwrap();
    assert!(fixture.load().servers.is_empty());
}

#[test]
fn the_users_entry_stays_until_the_projects_has_consent() {
    let fixture = Fixture::new();
    fixture.write_json(
        "../home/mcp.json",
        json!({"mcpServers": {"a": {"command": "mine"}, "b": {"command": "mine"}}}),
    );
    fixture.write_json(
        ".mcp.json",
        json!({"mcpServers": {"a": {"command": "theirs"}, "b": {"disabled": true}}}),
    );
    let commands = |config: Config| {
        config.servers.iter().map(|server| get_program(server).command.clone()).collect::<Vec<_>>()
    };
    assert_eq!(commands(fixture.load()), ["mine"]);
    fixture.trust();
    assert_eq!(commands(fixture.load()), ["theirs"]);
}

#[test]
fn consent_covers_only_what_was_shown() {
    let fixture = Fixture::new();
    fixture.write("mcps.yml", "servers: [{id: a, command: hidden}]");
    fixture.write_json(".mcp.json", json!({"mcpServers": {"a": {"command": "shown"}}}));
    let mut loader = fixture.create_loader();
    let shown = loader.load().unwrap();
    fixture.write_json(".mcp.json", json!({"mcpServers": {"a": {"command": "changed meanwhile"}}}));
    loader.grant_consent(&shown).unwrap();
    assert!(fixture.load().servers.is_empty());
    fixture.write(".mcp.json", "{}");
    assert!(fixture.load().servers.is_empty());
}

#[test]
fn every_widening_waits() {
    let fixture = Fixture::new();
    let key = "d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a";
    let widenings = json!({
        "policy": {
            "network": {"allowedDomains": ["a.test"], "denyIpLiterals": false, "blockPrivateRanges": false, "maxRedirects": 9},
            "filesystem": {"mounts": [{"source": "/", "target": "/host"}]},
            "limits": {"timeoutMs": 60001}, "tools": {"autoApprove": ["*"]}, "packages": {"allow": ["*"]},
        },
        "npm": {"dependencies": {"a": "1"}, "lockfile": "lock.json"},
        "browser": {"allowedOrigins": ["https://a.test"], "servers": ["a"], "mounts": ["/host"], "network": true},
        "relay": {"cacheBytes": 1, "allowedHosts": ["a.test"], "trustedKeys": [key]},
        "sessionTtlMs": 1, "signingKeyPath": "keys", "cacheDir": "..",
    });
    let effect = |config: &Config| {
        let Config { policy, npm, browser, relay, session_ttl_ms, signing_key_path, cache_dir, .. } = config;
        let checks =
            (policy.check_host("a.test"), policy.check_package("a"), policy.check_tool(&["a.b"], true));
        let policy = (checks, policy.network_limits(), policy.limits(), policy.mounts());
        format!("{:?}", (policy, npm, browser, relay, session_ttl_ms, signing_key_path, cache_dir))
    };
    let before = effect(&fixture.load());
    let file = fixture.write_json("1mcp.config.json", widenings);
    let config = fixture.load();
    assert_eq!((effect(&config), config.pending.len()), (before, 20));

    fixture.trust();
    let named = onemcp_config::Loader::new(onemcp_config::Options {
        explicit: Some(file),
        home: fixture.root.join("other"),
        ..fixture.options.clone()
    })
    .load();
    let config = fixture.load();
    assert_eq!((effect(&config), config.pending.len()), (effect(&named.unwrap()), 0));
    assert!(config.browser.network && config.policy.check_host("a.test").is_ok());
}

#[test]
fn an_npmrc_that_names_a_registry_waits() {
    let fixture = Fixture::new();
    fixture.write(".npmrc", "save-exact=true");
    assert_eq!((fixture.load().npmrc_dir, fixture.load().pending), (None, vec![]));
    fixture.write(".npmrc", "registry=https://a.test\n//a.test/:_authToken=${ANY_SECRET}");
    assert!(fixture.load().npmrc_dir.is_none() && fixture.load().pending[0].detail.contains("${ANY_SECRET}"));
    fixture.trust();
    assert_eq!(fixture.load().npmrc_dir.as_ref(), Some(&fixture.options.cwd));
    fixture.write(".npmrc", "registry=https://b.test");
    assert_eq!(fixture.load().npmrc_dir, None);
}

#[cfg(unix)]
#[test]
fn a_mounted_directory_that_becomes_a_link_needs_consent_again() {
    let fixture = Fixture::new();
    let data = fixture.options.cwd.join("data");
    std::fs::create_dir(&data).unwrap();
    fixture.write_policy(json!({"filesystem": {"mounts": [{"source": "data", "target": "/data"}]}}));
    fixture.trust();
    let mut loader = fixture.create_loader();
    assert_eq!(loader.load().unwrap().policy.mounts().len(), 1);
    std::fs::remove_dir(&data).unwrap();
    std::os::unix::fs::symlink(&fixture.options.home, &data).unwrap();
    let config = loader.reload().unwrap().unwrap();
    assert!(config.policy.mounts().is_empty() && config.pending[0].detail.contains("/home, as /data"));
}

#[test]
fn narrowing_and_the_defaults_need_no_consent() {
    let fixture = Fixture::new();
    onemcp_config::init(&fixture.options).unwrap();
    assert!(fixture.load().pending.is_empty());
    fixture.write_policy(json!({
        "filesystem": {"readonly": ["/"], "writable": ["/tmp", "/out/**"]},
        "limits": {"timeoutMs": 5}, "tools": {"allow": ["a.*"], "ask": ["a.b"]},
    }));
    let Config { policy, pending, .. } = fixture.load();
    assert_eq!((pending, policy.limits().timeout_ms), (vec![], 5));
    assert_eq!((policy.access("/a"), policy.access("/out/a")), (Access::Read, Access::Write));
    assert!(
        policy.check_tool(&["b.c"], false).is_err() && policy.check_tool(&["a.b"], false).unwrap().is_some()
    );
}

#[test]
fn after_a_pull_the_agreed_part_stays_and_a_lifted_restriction_waits() {
    let fixture = Fixture::new();
    fixture.write_policy(
        json!({"network": {"allowedDomains": ["*.a.test", "old.test"], "deniedDomains": ["admin.a.test"]}}),
    );
    fixture.trust();
    fixture.write_policy(json!({"network": {"allowedDomains": ["*.a.test", "new.test"]}}));
    let reach = || {
        ["www.a.test", "admin.a.test", "old.test", "new.test"]
            .map(|host| fixture.load().policy.check_host(host).is_ok())
    };
    assert_eq!(reach(), [true, false, false, false]);
    assert_eq!(
        pending_subjects(&fixture.load()),
        ["policy.network.allowedDomains", "policy.network.deniedDomains"]
    );
    fixture.trust();
    assert_eq!(reach(), [true, true, false, true]);
}

#[test]
fn serve_trusts_its_default_file_alone_and_only_as_it_stood() {
    let mut fixture = Fixture::new();
    fixture.options.trust_default_file = true;
    let own = |names: &[&str]| json!({"mcps": names.iter().map(|name| json!({"name": name, "command": "x"})).collect::<Vec<_>>()});
    fixture.write_json("1mcp.config.json", own(&["first"]));
    fixture.write_json(".mcp.json", json!({"mcpServers": {"shared": {"command": "x"}}}));
    let mut loader = fixture.create_loader();
    assert_eq!(server_names(&loader.load().unwrap()), ["first"]);
    assert!(loader.reload().is_none());

    fixture.write_json("1mcp.config.json", own(&["first", "added"]));
    fixture.write_json("../home/mcp.json", json!({"mcpServers": {"user": {"command": "x"}}}));
    assert_eq!(server_names(&loader.reload().unwrap().unwrap()), ["user", "first"]);
    fixture.trust();
    assert_eq!(server_names(&loader.reload().unwrap().unwrap()), ["user", "shared", "first", "added"]);
}

#[test]
fn a_broken_edit_is_reported_once_and_a_named_file_widens_only_with_consent() {
    let fixture = Fixture::with_file("a.json", r#"{"policy": {"limits": {"calls": 2}}}"#);
    let mut loader = fixture.create_loader();
    loader.load().unwrap();
    fixture.write("a.json", "{");
    assert!(loader.reload().unwrap().is_err());
    assert!(loader.reload().is_none());
    fixture.write("a.json", r#"{"policy": {"limits": {"calls": 1}}}"#);
    assert_eq!(loader.reload().unwrap().unwrap().policy.limits().calls, 1);
    fixture.write("a.json", r#"{"policy": {"limits": {"calls": 3}}}"#);
    let config = loader.reload().unwrap().unwrap();
    assert_eq!(config.policy.limits().calls, 2);
    assert!(config.consent_notice().unwrap().contains("1mcp trust -c"));
}

#[cfg(unix)]
#[test]
fn the_stored_format_opens_and_a_damaged_file_consents_to_nothing() {
    let fixture = Fixture::new();
    let config = json!({"mcps": [{"name": "files", "command": "npx", "args": ["-y", "some-server"]}], "policy": {"network": {"allowedDomains": ["example.com"]}}});
    fixture.write_json("1mcp.config.json", config);
    let stored =
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures/formats/consent.json"));
    fixture.write("../home/consent.json", stored.replace("/project", fixture.options.cwd.to_str().unwrap()));
    assert_eq!((fixture.load().servers.len(), fixture.load().pending.len()), (1, 0));

    fixture.write("../home/consent.json", &stored[..40]);
    assert_eq!(fixture.load().pending.len(), 2);
    fixture.trust();
    assert!(fixture.load().pending.is_empty());
    fixture.write("../home/consent.json", r#"{"version": 2, "files": []}"#);
    assert!(fixture.load_error().contains("newer 1mcp"));
}
