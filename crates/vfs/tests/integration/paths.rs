//! No path escapes the session or bypasses the policy.

use onemcp_vfs::VPath;
use proptest::prelude::*;
use serde_json::json;

use crate::fixture::*;

fn random_path() -> impl Strategy<Value = String> {
    let parts = vec![
        "/",
        "/",
        "/",
        "//",
        "..",
        "../",
        ".",
        "open",
        "secret",
        "x",
        "\\",
        "\0",
        "%2e",
        "é",
        "files.state",
    ];
    prop::collection::vec(prop::sample::select(parts), 1..10).prop_map(|parts| parts.concat())
}

proptest! {
    #![proptest_config(seeded_config(2000))]

    #[test]
    fn a_resolved_path_is_a_plain_list_of_names(cwd in random_path(), path in random_path().boxed().prop_union(".*".boxed())) {
        let Ok(resolved) = VPath::resolve(&cwd, &path) else { return Ok(()) };
        let names: Vec<_> = resolved.segments().collect();
        prop_assert_eq!(format!("/{}", names.join("/")), resolved.as_str());
        prop_assert!(names.iter().all(|name| !matches!(*name, "." | "..") && !name.contains(['\\', '\0'])));
        prop_assert_eq!(VPath::resolve("/elsewhere", resolved.as_str()), Ok(resolved.clone()));
        prop_assert!(resolved.parent().is_none_or(|parent| resolved.is_inside(&parent)));
    }

    #[test]
    fn a_path_is_below_a_directory_only_if_its_names_start_with_the_directory_names(a in "[ab/]{1,6}", b in "[ab/]{1,6}") {
        let (a, b) = (VPath::resolve("/", &a).unwrap(), VPath::resolve("/", &b).unwrap());
        let (long, short): (Vec<_>, Vec<_>) = (a.segments().collect(), b.segments().collect());
        prop_assert_eq!(a.relative_to(&b).is_some(), long.starts_with(&short));
    }
}

proptest! {
    #![proptest_config(seeded_config(20))]

    #[test]
    fn no_spelling_reaches_past_the_policy(paths in prop::collection::vec(random_path(), 50)) {
        let mut fixture = Fixture::new();
        fixture.write_host_file("secret", "hidden");
        fixture.write_host_file("session/files/secret", "hidden");
        fixture.set_rules(json!({ "filesystem": { "readonly": [], "writable": ["/open"] } }));
        for path in paths.iter().flat_map(|path| [path.clone(), format!("/open/{path}")]) {
            let requests = [read(&path), write(&path, "new"), rename(&path, "/open/got"), read("/open/got"), remove(&path, true)];
            for request in requests {
                let answer = block_on(fixture.vfs().apply(request));
                prop_assert!(!format!("{answer:?}").contains("hidden"), "{path:?}");
            }
        }
        prop_assert_eq!([fixture.read_host_file("secret"), fixture.read_host_file("session/files/secret")], ["hidden"; 2]);
        let files = block_on(fixture.files.list()).unwrap();
        prop_assert!(files.iter().all(|(path, _)| path == "/secret" || path.split('/').nth(1) == Some("open")));
        prop_assert_eq!(std::fs::read_dir(fixture.path("")).unwrap().count(), 2);
    }
}

#[tokio::test]
async fn renames_cannot_nest_directories_deeper_than_a_path_can_reach() {
    let fixture = Fixture::new();
    fixture.expect_error(write(&"/a".repeat(65), ""), "ENAMETOOLONG").await;
    fixture.expect_ok(write(&"/a".repeat(64), "")).await;
    fixture.expect_error(rename("/a", "/b/a"), "ENAMETOOLONG").await;
}
