//! Decides which libraries a program needs, from the names in its files.

use std::collections::BTreeSet;

use onemcp_protocol::modules::{LIBRARIES, Library, Need, Usage};

use crate::Compiled;
use crate::imports::{Form, Import};

#[derive(Default)]
pub(crate) struct LibraryUses {
    modules: BTreeSet<String>,
    properties: BTreeSet<&'static str>,
}

impl LibraryUses {
    /// Records the import of a built-in module.
    pub fn add_import(&mut self, import: Import) {
        if let Form::Statement(bindings) = &import.form {
            let names = bindings.iter().filter_map(|binding| binding.name.as_deref());
            self.properties.extend(names.filter_map(Library::find_property));
        }
        self.modules.insert(import.specifier.trim_start_matches("node:").into());
    }

    pub fn add_properties(&mut self, properties: &BTreeSet<&'static str>) {
        self.properties.extend(properties);
    }

    pub fn find_needs(&self, compiled: &Compiled) -> Vec<(&'static Library, Need)> {
        let globals: BTreeSet<_> = compiled.references.iter().map(|it| it.root.as_str()).collect();
        let is_used = |usage: Usage<'_>| match usage {
            Usage::Global(name) => globals.contains(name),
            Usage::Module(name) => self.modules.contains(name),
            Usage::Property(name) => self.properties.contains(name),
        };
        // With `eval` or `globalThis[name]`, a name inside a string counts too.
        let is_mentioned = |usage: Usage<'_>| {
            let (Usage::Global(name) | Usage::Property(name) | Usage::Module(name)) = usage;
            is_used(usage)
                || !matches!(usage, Usage::Module(_))
                    && compiled.files.iter().any(|file| file.text.contains(name))
        };
        let find_need = |library: &Library| {
            let dynamic_need = || library.find_need(is_mentioned).map(|_| Need::Possible);
            library.find_need(is_used).or_else(|| compiled.dynamic_globals.then(dynamic_need)?)
        };
        LIBRARIES.iter().filter_map(|library| Some((library, find_need(library)?))).collect()
    }
}
