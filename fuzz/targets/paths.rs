//! A path resolves as a stack of names would, and to nothing that a storage could read another way.
#![no_main]

use onemcp_vfs::VPath;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (cwd, path) = text.split_once('\n').unwrap_or(("/", text));
    let mut names = Vec::new();
    for name in cwd.split('/').filter(|_| !path.starts_with('/')).chain(path.split('/')) {
        match name {
            "" | "." => {}
            ".." => drop(names.pop()),
            name => names.push(name),
        }
    }
    let expected = format!("/{}", names.join("/"));
    let fits = expected.len() <= 1000 && names.len() <= 64 && names.iter().all(|name| name.len() <= 255);
    let valid = fits && !path.is_empty() && !expected.contains(['\\', '\0']);

    let resolved = VPath::resolve(cwd, path).ok();
    assert_eq!(resolved.as_ref().map(VPath::as_str), valid.then_some(expected.as_str()));
    let Some(resolved) = resolved else { return };
    let rebuilt = resolved.parent().and_then(|parent| parent.child(names.last()?));
    assert_eq!(rebuilt.unwrap_or_else(VPath::root), resolved);
    if let Ok(directory) = VPath::resolve("/", cwd) {
        assert_eq!(
            resolved.relative_to(&directory).is_some(),
            names.starts_with(&directory.segments().collect::<Vec<_>>())
        );
    }
});
