//! Diagnostics for invalid files.

use onemcp_config::parse_rules;
use onemcp_text::escape_unprintable;
use serde_json::json;

use super::Fixture;

#[test]
fn a_diagnostic_names_the_file_the_line_and_the_fix() {
    let json = [
        (
            "{\"policy\": {\"network\": {\n\"allowDomains\": []}}}",
            r#"2: policy.network: unknown key "allowDomains". Did you mean "allowedDomains"?"#,
        ),
        (
            "{\"policy\": {\"tools\": {\n\"denny\": null}}}",
            r#"2: policy.tools: unknown key "denny". Did you mean "deny"?"#,
        ),
        ("{\"mcpServers\": {},\n\"polcy\": {}}", r#"2: unknown key "polcy". Did you mean "policy"?"#),
        ("{\n\"network\": {}}", r#"2: "network" belongs inside "policy"."#),
        (
            "{\"mcpServers\": {\"a\": {\n\"comand\": \"x\"}}}",
            r#"2: mcpServers.a: unknown key "comand". Did you mean "command"?"#,
        ),
        (
            "{\"mcps\": [{\"name\": \"a\", \"command\": \"x\",\n\"args\": \"-y b\"}]}",
            "2: mcps.a.args: expected a list",
        ),
        (
            "{\"mcps\": [{\"name\": \"a\",\n\"type\": \"stdoi\"}]}",
            r#"2: mcps.a.type: unknown type "stdoi". Did you mean "stdio"?"#,
        ),
        ("{\"mcps\": [{\"name\": \"a\",\n\"url\": \"localhost:80\"}]}", "2: mcps.a: its \"url\" must be"),
        ("{\"mcps\": [\n{\"command\": \"x\"}]}", "2: mcps[0]: this server needs its \"name\"."),
        (
            "{\"policy\": {\"limits\": {\n\"timeoutMs\": \"60s\"}}}",
            "2: policy.limits.timeoutMs: expected a whole number",
        ),
        (
            "{\"policy\": {\"limits\": {\n\"timeoutMs\": 60.000}}}",
            "2: policy.limits.timeoutMs: expected a whole number",
        ),
        ("{\"policy\": {\"limits\": {\n\"memMb\": 0}}}", "2: policy.limits.memMb: must be at least 1."),
        ("{\"policy\": {\"tools\": {\"deny\": [],\n\"deny\": []}}}", "2: \"deny\" is given twice."),
        (
            "{\"policy\": {\"tools\": {\"deny\": [\n\"github\"]}}}",
            "2: policy.tools.deny[0]: \"github\" matches no tool",
        ),
        (
            "{\"policy\": {\"filesystem\": {\"writable\": [\n\"./out\"]}}}",
            "2: policy.filesystem.writable[0]: \"./out\" must start with /.",
        ),
        (
            "{\"mcpServers\": {\"a\": {\n\"command\": \"C:\\temp\\new\"}}}",
            "2: mcpServers.a.command: this contains a control character.",
        ),
        ("{\"mcps\": []\n\"npm\": {}}", "1: not valid JSON"),
    ];
    for (text, expected) in json {
        let error = Fixture::with_file("a.json", text).load_error();
        assert!(error.starts_with(&format!("a.json:{expected}")), "{error}");
    }
    let yaml =
        Fixture::with_file("a.yml", "servers:\n  - id: a\n    command: x\n    envs: {}\n").load_error();
    assert_eq!(yaml, r#"a.yml:4: servers.a: unknown key "envs". Did you mean "env"?"#);
    assert!(
        Fixture::with_file("a.json", b"{\n\"caf\xe9\": 1}")
            .load_error()
            .starts_with("a.json:2: this is not UTF-8")
    );
    assert!(
        Fixture::new().with_variable("TIMEOUT_MS", "soon").load_error().starts_with("TIMEOUT_MS is \"soon\"")
    );
}

#[test]
fn policy_in_a_file_of_servers_is_rejected_and_an_unenforceable_restriction_is_reported() {
    let fixture = Fixture::new();
    fixture.write_json(
        ".mcp.json",
        json!({"mcpServers": {"a": {"command": "x", "sandboxEnabled": true, "autoApprove": []}}}),
    );
    assert!(
        matches!(&fixture.load().warnings[..], [only] if only.contains("\"sandboxEnabled\", so the entry is disabled"))
    );
    fixture.write_json(".mcp.json", json!({"mcpServers": {}, "policy": {}}));
    assert_eq!(fixture.load_error(), ".mcp.json:1: \"policy\" belongs in 1mcp.config.json.");
}

#[test]
fn paste_artifacts_are_reported_or_normalized() {
    assert!(
        Fixture::with_file("a.json", "```json\n{}\n```").load_error().ends_with("Remove the Markdown fence.")
    );
    let yaml = "servers:\n  - id:\u{a0}a\n    command: x";
    assert!(Fixture::with_file("a.yml", yaml).load_error().contains("Line 2 has a no-break space"));
    let entry = json!({"command": "npx\u{a0}x", "url": "http://a.test", "headers": {"a": "Bearer\u{a0}x"}});
    let config = Fixture::with_file("a.json", json!({"mcpServers": {"a": entry}}).to_string()).load();
    assert_eq!(config.servers[0].transport.endpoint().unwrap().headers["a"], "Bearer x");
    assert!(config.warnings[0].contains("\"command\" contains a no-break"));
}

#[test]
fn domains_are_normalized_or_rejected() {
    let domain = |text: &str| {
        let rules = parse_rules(&json!({"network": {"deniedDomains": [text]}}));
        rules.ok().map(|rules| rules.network.denied_domains.unwrap().remove(0))
    };
    let forms = [
        (" Example.COM. ", "example.com"),
        ("*.bücher.test", "*.xn--bcher-kva.test"),
        ("https://api.example.com/", "api.example.com"),
        ("0x7f.1", "127.0.0.1"),
        ("0:0::1", "[::1]"),
        ("*", "*"),
    ];
    for (written, form) in forms {
        assert_eq!(domain(written).as_deref(), Some(form));
    }
    for written in [
        "",
        "https://a.test/only/this",
        "a.test:443",
        "a.*",
        "*a.test",
        ".a.test",
        "10.0.0.0/8",
        "a.test,b.test",
        "a b",
    ] {
        assert_eq!(domain(written), None, "{written}");
    }
}

#[test]
fn deep_nesting_and_alias_bombs_are_rejected() {
    for name in ["a.json", "a.yml"] {
        assert!(Fixture::with_file(name, "[".repeat(100_000)).load_error().starts_with(name));
    }
    let levels = (1..40).map(|level| format!("x-{level}: &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1));
    let text = format!("x-0: &a0 [x]\n{}", levels.collect::<String>());
    assert!(Fixture::with_file("a.yml", text).load_error().contains("aliases expand"));
}

#[test]
fn control_characters_are_escaped_and_combining_marks_are_kept() {
    assert_eq!(
        escape_unprintable("a\u{1b}[2K\r\n\u{202e}\u{200b}\u{9b}"),
        r"a\u{1b}[2K\r\n\u{202e}\u{200b}\u{9b}"
    );
    let ordinary = r#"C:\a "é" 'हिन्दी' 日本"#;
    assert_eq!(escape_unprintable(ordinary), ordinary);
}
