//! Files, scopes, variables and secrets.

use onemcp_config::{Scope, SkipReason};
use serde_json::json;

use super::{Fixture, get_program, server_names};

#[test]
fn every_shape_and_spelling_gives_the_same_servers() {
    let files = [
        (
            "a.json",
            r#"{"mcps": [{"name": "a", "transport": "stdio", "command": "x", "args": ["-p", "80"], "env": {"V": "1.10"}},
                {"name": "b", "transport": "http", "endpoint": "https://b.test/mcp", "headers": {"K": "v"}}]}"#,
        ),
        (
            "b.json",
            "\u{feff}// mine\r\n{mcpServers: {'a': {command: 'x -p', args: [80], env: {V: 1.10}, timeout: 5,},\r\n\
             \"//\": 1, \"//\": 2, b: {type: 'streamable-http', url: 'https://b.test/mcp', headers: {k: 'v'}}}, other: 1}",
        ),
        (
            "c.yml",
            "x-env: &env\n  V: 1.10\nservers:\n- id: a\n  name: Nice\n  command: x\n  args: [-p, 80]\n  env:\n    <<: *env\n\
             - {id: b, type: streamableHttp, url: 'https://b.test/mcp', headers: {K: v}}\n",
        ),
        (
            "no-extension",
            "servers:\n  a: {command: x, args: [-p, 80], env: {V: 1.10}}\n  b: {serverUrl: 'https://b.test/mcp', headers: {K: v}}",
        ),
    ];
    let fixture = Fixture::new();
    let transports = files.map(|(name, text)| {
        let mut options = fixture.options.clone();
        options.explicit = Some(fixture.write(name, text));
        let config = onemcp_config::Loader::new(options).load().unwrap();
        assert_eq!(server_names(&config), ["a", "b"], "{name}");
        assert_eq!(get_program(&config.servers[0]).env["V"], "1.10", "{name}");
        config.servers.iter().map(onemcp_config::Server::fingerprint).collect::<Vec<_>>()
    });
    assert!(transports.iter().all(|each| *each == transports[0] && each[0] != each[1]));
}

#[test]
fn utf_16_and_empty_files_are_read() {
    let text = "\u{feff}{\"mcpServers\": {\"é\": {\"command\": \"x\"}}}";
    let bytes: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(server_names(&Fixture::with_file("a.json", bytes).load()), ["é"]);
    for (name, text) in [("a.json", ""), ("a.json", "// nothing"), ("a.yml", "---\nservers:\n")] {
        assert!(Fixture::with_file(name, text).load().servers.is_empty());
    }
}

#[test]
fn the_transport_follows_from_the_keys() {
    let text = "servers:\n- {id: a, command: x, url: 'http://localhost:1/mcp', type: streamableHttp}\n\
                - {id: b, url: 'http://b.test/sse'}\n- {id: c, type: ws, url: 'wss://c.test'}\n- {id: d, enabled: no}";
    let config = Fixture::with_file("mcps.yml", text).load();
    assert_eq!(
        config.servers.iter().map(|server| server.transport.kind()).collect::<Vec<_>>(),
        ["self-hosted", "sse"]
    );
    assert_eq!(
        config.skipped_servers.iter().map(|out| out.kind).collect::<Vec<_>>(),
        [SkipReason::Invalid, SkipReason::Disabled]
    );
}

#[test]
fn a_later_file_replaces_an_entry_whole() {
    let mut fixture = Fixture::new();
    fixture.write_json(
        "../home/mcp.json",
        json!({"mcpServers": {"a": {"command": "user", "env": {"K": "v"}}, "u": {"command": "u"}}}),
    );
    fixture.write("mcps.yml", "servers: [{id: a, command: yml}]");
    fixture.write_json(".mcp.json", json!({"mcpServers": {"a": {"command": "shared"}}}));
    let own = fixture.write_json("1mcp.config.json", json!({"mcps": [{"name": "a", "command": "own"}]}));
    fixture.write_json(".mcp.local.json", json!({"mcpServers": {"a": {"command": "local"}}}));
    fixture.trust();
    let config = fixture.load();
    assert_eq!(
        (server_names(&config), config.servers[1].scope, config.shadowed.len()),
        (vec!["u", "a"], Scope::Local, 4)
    );
    assert!(get_program(&config.servers[1]).env.is_empty());

    fixture.options.explicit = Some(own);
    let config = fixture.load();
    assert_eq!((get_program(&config.servers[1]).command.as_str(), config.shadowed.len()), ("own", 1));
}

#[test]
fn variables_expand_once_and_an_unset_one_disables_only_its_server() {
    let args = [
        "${A}",
        "${env:A}",
        "${B:-b}",
        "${EMPTY:-e}",
        "${EMPTY}",
        "${B:-${A}}",
        "$${A}",
        "$A",
        "${1}",
        "${LOOP}",
        "${OWN}",
    ];
    let servers = json!({"mcpServers": {"a": {"command": "x", "args": args, "env": {"OWN": "own"}}, "b": {"url": "${NOPE}/mcp"}}});
    let config = Fixture::with_file("a.json", servers.to_string())
        .with_variable("A", "a")
        .with_variable("EMPTY", "")
        .with_variable("LOOP", "${A}")
        .load();
    assert_eq!(
        get_program(&config.servers[0]).args,
        ["a", "a", "b", "e", "", "a", "${A}", "$A", "${1}", "${A}", "own"]
    );
    assert_eq!(config.skipped_servers[0].kind, SkipReason::UnsetVariable);
    assert!(config.skipped_servers[0].reason.contains("NOPE is not set"));
}

#[test]
fn relative_paths_start_at_the_file() {
    let text = json!({
        "mcps": [{"name": "a", "command": "./bin/my server", "envFile": ".env", "env": {"B": "own"}}],
        "policy": {"filesystem": {"mounts": [{"source": "./data", "target": "/data/"}]}},
        "cacheDir": "cache/", "npm": {"lockfile": ""},
    });
    let fixture = Fixture::with_file("sub/a.json", text.to_string());
    fixture.write("sub/.env", "# comment\r\nA=\"one two\"\r\nB=file\r\n");
    let (config, directory) = (fixture.load(), fixture.options.cwd.join("sub"));
    let started = get_program(&config.servers[0]);
    assert_eq!(
        (started.command.as_ref(), &started.cwd),
        (directory.join("bin/my server").as_path(), &directory)
    );
    assert_eq!(json!(started.env), json!({"A": "one two", "B": "own"}));
    assert_eq!(
        json!(config.policy.mounts()),
        json!([{"source": directory.join("data"), "target": "/data", "readonly": true}])
    );
    assert_eq!((config.cache_dir, config.npm.lockfile), (directory.join("cache"), None));
}

#[test]
fn flags_beat_variables_which_beat_files_and_nothing_beats_the_managed_file() {
    let text = r#"{"policy": {"limits": {"timeoutMs": 1, "memMb": 1, "stdoutBytes": 1e3}, "network": {"allowedDomains": ["*"]}},
        "mcps": [{"name": "a", "command": "x"}, {"name": "b", "command": "x"}]}"#;
    let mut fixture = Fixture::with_file("a.json", text)
        .with_variable("TIMEOUT_MS", "2")
        .with_variable("MAX_MEMORY_MB", "200");
    fixture.options.overrides.timeout_ms = Some(300);
    let limits = fixture.load().policy.limits();
    assert_eq!((limits.timeout_ms, limits.mem_mb, limits.stdout_bytes), (300, 200, 1000));

    let rules = json!({"limits": {"timeoutMs": 9, "memMb": 9}, "network": {"allowedDomains": ["a.test"]}, "servers": {"deny": ["b"]}});
    fixture.write_json("../managed.json", json!({ "policy": rules }));
    let config = fixture.load();
    assert_eq!(
        (config.policy.limits().timeout_ms, config.policy.limits().mem_mb, server_names(&config)),
        (9, 9, vec!["a"])
    );
    assert!(config.policy.check_host("a.test").is_ok());
    assert!(config.policy.check_host("b.test").unwrap_err().message.contains("managed"));

    fixture.write("../managed.json", "{");
    assert!(fixture.load_error().contains("managed.json:1"));
}

#[test]
fn the_users_settings_are_the_base_and_their_restrictions_stay() {
    let fixture =
        Fixture::with_file("a.json", r#"{"policy": {"tools": {"deny": ["b.*"]}, "limits": {"memMb": 512}}}"#);
    fixture.write_json(
        "../home/1mcp.config.json",
        json!({"policy": {"tools": {"deny": ["a.*"]}, "limits": {"memMb": 64, "calls": 7}}}),
    );
    let policy = fixture.load().policy;
    assert_eq!(
        ["a.x", "b.x", "c.x"].map(|tool| policy.check_tool(&[tool], false).is_ok()),
        [false, false, true]
    );
    assert_eq!((policy.limits().mem_mb, policy.limits().calls), (512, 7));
}

#[test]
fn an_inline_config_stands_alone_under_the_managed_file() {
    let mut fixture = Fixture::new();
    fixture.write_json("../home/mcp.json", json!({"mcpServers": {"user": {"command": "x"}}}));
    fixture.write_json(".mcp.json", json!({"mcpServers": {"directory": {"command": "x"}}}));
    fixture.write_json("../managed.json", json!({"policy": {"limits": {"calls": 3}}}));
    fixture.options.inline = Some(json!({"mcps": [{"name": "app", "command": "x"}]}).to_string());
    let config = fixture.load();
    assert_eq!(
        (server_names(&config), config.pending.len(), config.policy.limits().calls),
        (vec!["app"], 0, 3)
    );
    assert_eq!(get_program(&config.servers[0]).cwd, fixture.options.cwd);
}

#[test]
fn an_entry_for_this_relay_is_skipped_and_one_for_another_config_is_not() {
    let fixture = Fixture::new();
    let servers = json!({
        "plain": {"command": "1mcp", "args": ["mcp", "serve"]},
        "named": {"command": "/bin/1mcp.exe", "args": ["mcp", "serve", "--config=./.mcp.json"]},
        "shell": {"command": "sh", "args": ["-c", "exec 1mcp mcp serve"]},
        "pasted": {"url": "http://127.0.0.1:7888/session/default/mcp"},
        "other": {"command": "1mcp", "args": ["-c", "other.json", "mcp", "serve"]},
    });
    fixture.write_json(".mcp.json", json!({ "mcpServers": servers }));
    assert_eq!(super::pending_subjects(&fixture.load()), ["server other"]);
    fixture.trust();
    let config = fixture.load();
    assert!(
        config.skipped_servers.len() == 4
            && config.skipped_servers.iter().all(|out| out.kind == SkipReason::SelfReference)
    );

    let mut child =
        fixture.with_variable("ONEMCP_ANCESTORS", &get_program(&config.servers[0]).env["ONEMCP_ANCESTORS"]);
    let back =
        json!({"mcpServers": {"back": {"command": "1mcp", "args": ["mcp", "serve", "-c", ".mcp.json"]}}});
    child.options.explicit = Some(child.write_json("other.json", back));
    assert_eq!(child.load().skipped_servers[0].kind, SkipReason::SelfReference);
}

#[test]
fn secrets_are_hidden_in_every_form_and_settings_are_not() {
    let servers = json!({"mcpServers": {
        "a": {"command": "x", "args": ["--api-key", "flag-value", "--token=joined-value", "${FROM_ENV}", "postgres://me:db-pass@db.test/app"],
              "env": {"API_KEY": "s3/cr\"et", "OTHER": "0a1b2c3d4e5f", "PORT": "8080", "NODE_ENV": "production", "DATA": "/var/lib/data"}},
        "b": {"url": "https://b.test/mcp?key=query-value", "headers": {"Authorization": "Bearer header-value", "Accept": "application/json"}},
    }});
    let config =
        Fixture::with_file("a.json", servers.to_string()).with_variable("FROM_ENV", "expanded-value").load();
    let hidden = [
        "flag-value",
        "joined-value",
        "expanded-value",
        "db-pass",
        "s3/cr\"et",
        "s3/cr\\\"et",
        "s3%2Fcr%22et",
        "0a1b2c3d4e5f",
        "query-value",
        "header-value",
    ];
    for secret in hidden {
        assert_eq!(config.secrets().redact(&format!("saw {secret}.")), "saw [redacted].");
        assert!(!format!("{config:?}").contains(secret), "{secret}");
    }
    let plain = "Bearer 8080 production /var/lib/data application/json https://b.test/mcp db.test";
    assert_eq!(config.secrets().redact(plain), plain);
}
