//! Search by glob and by regular expression.

use onemcp_protocol::files::{FileRequest, Search};
use proptest::prelude::*;
use serde_json::json;

use crate::fixture::*;

#[tokio::test]
async fn a_glob_matches_names_at_any_depth_or_paths_from_the_directory() {
    let fixture = Fixture::new();
    fixture
        .write_files(&[("/a.ts", ""), ("/s[1]/b.ts", ""), ("/s[1]/t/c.js", ""), ("/s[1]/t/D.TS", "")])
        .await;
    assert_eq!(fixture.search_paths(glob("*.ts", "/")).await, ["/a.ts", "/s[1]/b.ts"]);
    assert_eq!(fixture.search_paths(glob("./*.ts", "/")).await, ["/a.ts"]);
    assert_eq!(fixture.search_paths(glob("t/*.{js,ts}", "/s[1]")).await, ["/s[1]/t/c.js"]);
    assert_eq!(
        fixture.search_paths(Search { case_sensitive: false, ..glob("T/d.ts", "/s[1]") }).await,
        ["/s[1]/t/D.TS"]
    );
    assert_eq!(fixture.search_paths(glob("*.d.ts", "/")).await, ["/tools/sandbox.d.ts"]);
    assert_eq!(fixture.search_paths(grep("needle", "/tools")).await, ["/tools/sandbox.d.ts"]);
    assert!(fixture.search_paths(grep("needle", "/")).await.is_empty());
    for bad in [glob("[", "/"), glob(&"{".repeat(5000), "/"), grep("(", "/"), grep("(a{999}){999}", "/")] {
        fixture.expect_error(FileRequest::Search(bad), "EINVAL").await;
    }
}

#[tokio::test]
async fn results_say_whether_more_were_left_out() {
    let fixture = Fixture::new();
    fixture.write_files(&[("/a.txt", "x\r\nhit\r\n"), ("/b.bin", "\0hit"), ("/c.md", "hit")]).await;
    let search = |max_results| FileRequest::Search(Search { max_results, ..grep("hit$", "/") });
    let first = json!({ "path": "/a.txt", "line": 2, "text": "hit" });
    assert_eq!(fixture.expect_ok(search(1)).await, json!({ "matches": [first], "truncated": true }));
    assert_eq!(fixture.expect_ok(search(2)).await["truncated"], false);
    assert_eq!(
        fixture.search_paths(Search { file_pattern: Some("*.md".into()), ..grep("hit", "/") }).await,
        ["/c.md"]
    );
}

#[tokio::test]
async fn a_match_in_a_huge_line_is_found_once_and_clipped() {
    let fixture = Fixture::new();
    // Around the edges of the first window, and of the first piece read.
    for at in [0, 253_950, 253_952, 253_953, 262_141, 1_048_570] {
        fixture
            .expect_ok(write("/a", &format!("{}needle{}\nneedle", "x".repeat(at), "é".repeat(200_000))))
            .await;
        let found = fixture.expect_ok(FileRequest::Search(grep("needle|^x{9}n|^é|x$", "/a"))).await;
        let [first, second] = &found["matches"].as_array().unwrap()[..] else { panic!("{found}") };
        let text = first["text"].as_str().unwrap();
        assert!(text.contains("needle") && text.len() < 420 && text.ends_with("é…"), "{at}: {text}");
        assert_eq!((&first["line"], &second["line"]), (&json!(1), &json!(2)));
    }
}

proptest! {
    #![proptest_config(seeded_config(60))]

    #[test]
    fn search_agrees_with_matching_each_line_alone(
        text in "[ab \n]{0,60}",
        filler in prop::sample::select(vec![0, 32_750]),
        pattern in prop::sample::select(vec!["a", "^b", "a$", "^$", r"a\s+b", "a[^x]*b", "b*", r"\s"]),
    ) {
        let (fixture, text) = (Fixture::new(), format!("{}\n{text}", "-".repeat(filler)));
        fixture.write_host_file("session/files/a", &text);
        let found = block_on(fixture.expect_ok(FileRequest::Search(grep(pattern, "/"))));
        let lines: Vec<_> = found["matches"].as_array().unwrap().iter().map(|hit| hit["line"].as_u64().unwrap()).collect();
        let regex = regex::Regex::new(pattern).unwrap();
        let expected: Vec<_> = (1..).zip(text.lines()).filter(|line| regex.is_match(line.1)).map(|line| line.0).collect();
        prop_assert_eq!(lines, expected);
    }
}
