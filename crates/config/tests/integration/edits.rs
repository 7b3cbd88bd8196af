//! Adding, removing and importing entries.

use onemcp_config::edit::{NewEntry, add_server, remove};
use onemcp_config::{ConfigError, Scope, ServerEntry, import};
use serde_json::json;

use super::{Fixture, get_program, pending_subjects, server_names};

fn add_to(fixture: &Fixture, scope: Scope, name: &str, command: &str) -> Result<(), ConfigError> {
    let entry = ServerEntry {
        command: Some(command.into()),
        args: vec!["a \"b\": #c".into()],
        ..ServerEntry::default()
    };
    let relative_to = &fixture.options.cwd;
    add_server(
        &fixture.options,
        NewEntry { name, entry: &entry, scope, relative_to, replace: false, consent: true },
    )
    .map(drop)
}

#[test]
fn adding_and_removing_gives_back_the_same_bytes() {
    let files = [
        (
            "a.json",
            "\u{feff}// top\r\n{\r\n\t\"mcpServers\": {\r\n\t\t// why\r\n\t\t\"old\": {\"command\": \"x\", \"env\": {\"N\": 1.10}}, // note\r\n\t},\r\n\t\"other\": 1\r\n}\r\n",
        ),
        ("a.json", "{\n  \"mcps\": [\n    { \"name\": \"old\", \"command\": \"x\" }\n  ]\n}\n"),
        (
            "a.yml",
            "# top\nservers:\n  - id: old # note\n    command: x\n    args:\n    - y\n\n# end\nx-other: 1\n",
        ),
        ("a.yml", "servers:\r\n-\r\n  id: old\r\n  command: x\r\n"),
        ("a.yml", "mcpServers:\n  old:\n    command: x\n"),
    ];
    for (name, text) in files {
        let fixture = Fixture::with_file(name, text);
        add_to(&fixture, Scope::Project, "new", "y").unwrap();
        assert_eq!(server_names(&fixture.load()), ["old", "new"], "{text}");
        remove(&fixture.options, "new", None).unwrap();
        assert_eq!(fixture.read(name), text);
        remove(&fixture.options, "old", None).unwrap();
        add_to(&fixture, Scope::Project, "only", "y").unwrap();
        assert_eq!(server_names(&fixture.load()), ["only"], "{text}");
    }
}

#[test]
fn an_edit_that_would_touch_another_entry_is_refused() {
    let text = "servers:\n  - {id: a, command: x}\n  - &b {id: b, command: x}\n  - {<<: *b, id: c}\n";
    let fixture = Fixture::with_file("a.yml", text);
    assert!(remove(&fixture.options, "b", None).unwrap_err().to_string().contains("by hand"));
    assert!(add_to(&fixture, Scope::Project, "a", "y").unwrap_err().to_string().contains("--force"));
    assert_eq!(fixture.read("a.yml"), text);
}

#[test]
fn add_consents_to_its_own_entry_alone() {
    let fixture = Fixture::new();
    fixture.write_json(
        "1mcp.config.json",
        json!({"mcps": [{"name": "theirs", "command": "x"}], "browser": {"network": true}}),
    );
    add_to(&fixture, Scope::Project, "mine", "y").unwrap();
    let config = fixture.load();
    assert_eq!(
        (server_names(&config), pending_subjects(&config)),
        (vec!["mine"], vec!["server theirs", "browser.network"])
    );
}

#[test]
fn additions_at_the_same_time_are_all_kept() {
    let fixture = &Fixture::new();
    std::thread::scope(|threads| {
        for index in 0..8 {
            threads.spawn(move || add_to(fixture, Scope::Local, &format!("s{index}"), "x").unwrap());
        }
    });
    assert_eq!(fixture.load().servers.len(), 8);
}

#[test]
fn a_relative_program_still_works_from_the_user_scope() {
    let mut fixture = Fixture::new();
    let file = fixture.write("bin/server", "");
    add_to(&fixture, Scope::User, "a", "./bin/server").unwrap();
    fixture.options.cwd = fixture.root.clone();
    assert_eq!(std::path::Path::new(&get_program(&fixture.load().servers[0]).command), file);
}

#[cfg(unix)]
#[test]
fn private_files_are_private_and_a_link_stays_a_link() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let fixture = Fixture::new();
    symlink(fixture.write("../kept.json", "{}"), fixture.options.cwd.join(".mcp.json")).unwrap();
    for scope in [Scope::User, Scope::Project, Scope::Local] {
        add_to(&fixture, scope, "a", "x").unwrap();
    }
    assert!(fixture.read("../kept.json").contains("\"a\""));
    let mode = |path| fixture.root.join(path).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(
        ["home", "home/mcp.json", "home/consent.json", "project/.mcp.local.json"].map(mode),
        [0o700, 0o600, 0o600, 0o600]
    );
    assert!(
        remove(&fixture.options, "a", None).unwrap_err().to_string().contains("user and project and local")
    );
}

#[test]
fn other_clients_entries_are_translated() {
    let fixture = Fixture::new();
    let found = |file| {
        let found =
            import::read_entries(&fixture.options.cwd.join(file), Scope::User, &fixture.options.cwd).unwrap();
        found
            .into_iter()
            .flatten()
            .map(|found| json!([found.name, found.scope, found.entry]))
            .collect::<serde_json::Value>()
    };
    fixture.write(
        "config.toml",
        "model = 'x'\n[mcp_servers.a]\ncommand = 'x'\nenv_vars = ['B']\nstartup_timeout_sec = 5\nenabled = false\n[mcp_servers.a.env]\nA = 1\n\
         [mcp_servers.b]\nurl = 'https://b.test'\nbearer_token_env_var = 'T'\nenv_http_headers = { X = 'Y' }\n",
    );
    assert_eq!(
        found("config.toml"),
        json!([
            ["a", "user", {"command": "x", "env": {"A": "1", "B": "${B:-}"}, "disabled": true, "startTimeoutMs": 5000}],
            ["b", "user", {"url": "https://b.test", "headers": {"Authorization": "Bearer ${T}", "X": "${Y:-}"}}],
        ])
    );
    let here = fixture.options.cwd.to_str().unwrap();
    fixture.write_json(".claude.json", json!({
        "mcpServers": {"relay": {"command": "1mcp", "args": ["mcp", "serve"]}, "bad": {}},
        "projects": {here: {"mcpServers": {"a": {"command": "x"}}}, "/elsewhere": {"mcpServers": {"b": {"command": "x"}}}},
    }));
    assert_eq!(found(".claude.json"), json!([["a", "local", {"command": "x"}]]));
    fixture.write_json(
        "mcp.json",
        json!({"inputs": [], "servers": {"a": {"command": "x", "env": {"K": "${input:api-key}"}}}}),
    );
    assert_eq!(found("mcp.json"), json!([["a", "user", {"command": "x", "env": {"K": "${API_KEY}"}}]]));
}
