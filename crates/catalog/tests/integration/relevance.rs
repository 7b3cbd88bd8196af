//! Search quality on published catalogs, which are not part of the project: `ONEMCP_CATALOGS` names
//! their directory. The queries are model-labelled. Run with `--ignored --nocapture` to see the figures.

use std::path::Path;
use std::{env, fs};

use onemcp_catalog::{Catalog, Server};
use serde_json::Value;

fn load_published_catalog() -> Catalog {
    let directory =
        env::var("ONEMCP_CATALOGS").expect("ONEMCP_CATALOGS names a directory of tools/list replies");
    let mut files: Vec<_> = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    let server = |file: &Path| {
        let reply: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
        Server::new(file.file_stem().unwrap().to_str().unwrap(), "", reply["tools"].as_array().unwrap())
    };
    Catalog::new(files.iter().map(|file| server(file)).collect())
}

/// The percentages of queries whose answer is first, and in the first five.
fn measure(label: &str, queries: &str, show_misses: bool) -> (usize, usize) {
    let (catalog, queries): (_, Vec<Value>) =
        (load_published_catalog(), serde_json::from_str(queries).unwrap());
    let (mut first, mut five) = (0, 0);
    for case in &queries {
        let hits = catalog.search(case["query"].as_str().unwrap(), 5, |_| true);
        let rank = hits
            .iter()
            .position(|hit| case["tools"].as_array().unwrap().contains(&hit.qualified_name().into()));
        first += usize::from(rank == Some(0));
        five += usize::from(rank.is_some());
        if show_misses && rank != Some(0) {
            println!("{case} gave {hits:?}");
        }
    }
    println!("{label}: of {} queries, {first} first and {five} in the first five", queries.len());
    (first * 100 / queries.len(), five * 100 / queries.len())
}

#[test]
#[ignore = "needs ONEMCP_CATALOGS and ONEMCP_QUERIES"]
fn the_reference_queries_find_their_tools() {
    let file = env::var("ONEMCP_QUERIES").expect("ONEMCP_QUERIES names a file of queries");
    let (first, five) = measure("reference", &fs::read_to_string(file).unwrap(), true);
    assert!(first >= 75 && five >= 90);
}

#[test]
#[ignore = "needs ONEMCP_CATALOGS"]
fn the_tuning_queries_find_their_tools() {
    let (first, five) = measure("tuning", include_str!("queries-tuning.json"), true);
    assert!(first >= 75 && five >= 90);
}

/// These queries avoid the words of their tools' names.
#[test]
#[ignore = "needs ONEMCP_CATALOGS"]
fn the_paraphrases_do_no_worse() {
    let (first, five) = measure("paraphrases", include_str!("queries-paraphrases.json"), true);
    assert!(first >= 44 && five >= 62);
}

#[test]
#[ignore = "needs ONEMCP_CATALOGS"]
fn the_task_queries_do_no_worse() {
    let (first, five) = measure("tasks", include_str!("queries-tasks.json"), true);
    assert!(first >= 53 && five >= 77);
}

/// Its misses are not printed, so that nobody tunes on them. The floor guards today's figures, which
/// are lower than those of the sets that were tuned on.
#[test]
#[ignore = "needs ONEMCP_CATALOGS"]
fn the_held_out_queries_do_no_worse() {
    let (first, five) = measure("held out", include_str!("queries-held-out.json"), false);
    assert!(first >= 66 && five >= 88);
}
