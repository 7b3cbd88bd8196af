use onemcp_catalog::{Catalog, Server, global_for, is_built_in};
use onemcp_protocol::APP_SERVER;
use onemcp_protocol::journal::SideEffect;
use serde_json::json;

use crate::{server, tool};

#[test]
fn a_server_is_a_global_unless_its_name_is_taken() {
    assert_eq!(server("Linear", &[]).globals(), ["linear", "Linear"]);
    assert_eq!(server("my_server", &[]).globals(), ["myServer", "my_server"]);
    assert_eq!(global_for("my-server").as_deref(), Some("myServer"));
    for taken in ["fetch", "fs", "delete", "await", "1password", "", "数据"] {
        assert_eq!(global_for(taken), None, "{taken}");
    }
    assert!(is_built_in("fetch") && !is_built_in("github"));
    assert_eq!(server("fetch", &["fetch"]).tools()[0].call(), "tools.fetch.fetch");
}

#[test]
fn two_servers_never_share_a_global() {
    let catalog = Catalog::new(vec![server("my-server", &["a"]), server("my_server", &["a"])]);
    assert!(catalog.server_for_global("myServer").is_none());
    let calls: Vec<_> = catalog.tools().map(|tool| tool.call()).collect();
    assert_eq!(calls, [r#"tools["my-server"].a"#, "my_server.a"]);

    let catalog = Catalog::new(vec![server("Linear", &[]), server("linear", &[])]);
    assert_eq!(catalog.server_for_global("linear").unwrap().name(), "linear");
    assert_eq!(catalog.server_for_global("Linear").unwrap().name(), "Linear");
}

#[test]
fn obvious_spellings_resolve() {
    let git = server("git", &["git_status", "resolve-library-id", "2fa.check", "API-get-user", "delete"]);
    for (written, listed) in [
        ("gitStatus", "git_status"),
        ("status", "git_status"),
        ("resolve_library_id", "resolve-library-id"),
        ("resolveLibraryID", "resolve-library-id"),
        ("_2faCheck", "2fa.check"),
        ("apiGetUser", "API-get-user"),
        ("mcp__git__delete", "delete"),
    ] {
        assert_eq!(git.resolve(written, |_| true).unwrap().name(), listed);
    }
    assert_eq!(git.tools()[2].call(), r#"git["2fa.check"]"#);
}

#[test]
fn a_shared_spelling_picks_neither_tool() {
    let users = server("s", &["get_user", "get-user"]);
    assert_eq!(users.resolve("get_user", |_| true).unwrap().name(), "get_user");
    assert_eq!(users.resolve("get-user", |_| true).unwrap().name(), "get-user");
    assert_eq!(
        users.resolve("getUser", |_| true).unwrap_err().message,
        "s.getUser could mean more than one tool. Use one of:\ns.get_user()\ns[\"get-user\"]()"
    );
}

#[test]
fn an_unknown_tool_gets_the_nearest_by_spelling_or_meaning() {
    let hub = server("hub", &["get_me", "list_repositories", "delete_branch", "create_issue", "merge"]);
    for (written, nearest) in [
        ("craeteIssue", "hub.createIssue()"),
        ("listRepos", "hub.listRepositories()"),
        ("removeBranch", "hub.deleteBranch()"),
    ] {
        assert_eq!(hub.resolve(written, |_| true).unwrap_err().message.lines().nth(1), Some(nearest));
    }
}

#[test]
fn an_unknown_server_gets_the_nearest() {
    let catalog = Catalog::new(vec![server("memory", &["read_graph"]), server("github", &["get_me"])]);
    assert!(
        catalog
            .unknown_server_error("gihtub", |_| true, |_| true)
            .message
            .ends_with("nearest first: github, memory")
    );
    let suite = Catalog::new(vec![server("atlassian", &["jira_search", "confluence_search"])]);
    assert!(
        suite.unknown_server_error("jira", |_| true, |_| true).message.ends_with(":\natlassian.jiraSearch()")
    );
    assert!(
        catalog
            .unknown_server_error("mcp__github__get_me", |_| true, |_| true)
            .message
            .ends_with("\ngithub.getMe()")
    );
}

#[test]
fn only_an_apps_tools_have_aliases() {
    let definitions = [json!({"name": "weather", "aliases": ["get_forecast"]})];
    let app = Server::new(APP_SERVER, "", &definitions);
    assert_eq!(app.resolve("get_forecast", |_| true).unwrap().call(), "tools.weather");
    assert!(app.tools()[0].spellings().contains(&"tools.get_forecast"));
    assert!(Server::new("s", "", &definitions).resolve("get_forecast", |_| true).is_err());
}

#[test]
fn a_policy_may_use_any_spelling() {
    let hyphenated = server("my-server", &["get_me"]);
    assert_eq!(
        hyphenated.tools()[0].spellings(),
        ["my-server.get_me", "myServer.getMe", "myServer.get_me", "my-server.getMe"]
    );
}

#[test]
fn hints_count_only_when_declared() {
    let hinted = |annotations| tool(json!({"annotations": annotations}));
    assert!(hinted(json!({"destructiveHint": true})).is_destructive());
    assert!(!hinted(json!({"destructiveHint": true, "readOnlyHint": true})).is_destructive());
    assert!(!hinted(json!({})).is_destructive());
    assert_eq!(hinted(json!({})).side_effect(), SideEffect::NonIdempotent);
    assert_eq!(hinted(json!({"idempotentHint": true})).side_effect(), SideEffect::Idempotent);
}

#[test]
fn stub_files_are_safe_and_distinct() {
    let catalog = Catalog::new(vec![server("a", &["b_c", "B_C", "../x", "d.e"]), server("a_b", &["c"])]);
    let files: Vec<_> = catalog.stubs().keys().collect();
    assert_eq!(
        files,
        ["mcp__a_.._x.d.ts", "mcp__a_B_C.d.ts", "mcp__a_b_c~2.d.ts", "mcp__a_b_c~3.d.ts", "mcp__a_d.e.d.ts"]
    );
}
