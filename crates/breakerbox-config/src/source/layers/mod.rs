//! Decides which documents apply, and in what order. Documents come from the inputs, from their
//! profile files, and from imports.
//!
//! As in Spring, there are two rounds. The first round reads the documents that have no condition,
//! which determine the active profiles. The second round reads the rest.

mod imports;
mod location;

use std::collections::HashMap;
use std::iter::repeat;
use std::mem::take;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::environment;
use super::files::FileFormat;
use super::profile::{self, Activation};
use super::store::{Entry, Place, Source};
use super::{ConfigFile, Node};
use crate::Severity;
use imports::{Imports, Origin};

#[derive(Default)]
struct Layers<'a> {
    imports: Imports<'a>,
    /// The active profiles, which are known only in the second round.
    active: Option<Vec<String>>,
    /// The documents that wait for the second round.
    conditional: Vec<(Vec<Entry>, Origin)>,
    /// The texts of the documents that do not apply.
    unused: Vec<Rc<str>>,
}

impl Source {
    pub(crate) fn load(
        inputs: &[ConfigFile],
        requested: &[String],
        environment: HashMap<String, String>,
        follows_imports: bool,
    ) -> Self {
        let mut layers = Layers {
            imports: Imports::new(Self::new(environment), inputs, follows_imports),
            ..Layers::default()
        };
        layers.first_round();
        let active = profile::active(&layers.imports.source, requested);
        layers.second_round(&active);

        let Imports {
            mut source,
            mentioned,
            ..
        } = layers.imports;
        let texts = source.entries.iter().map(|entry| &entry.text);
        let texts = texts.chain(&layers.unused).map(|text| &**text);
        environment::find_in_placeholders(&source.variables, texts);
        if !inputs.is_empty() {
            for message in profile::misspellings(requested, &active, &mentioned) {
                source.report(Severity::Warning, Place::whole_file(0), message);
            }
        }
        source.profiles = active;
        source
    }
}

impl Layers<'_> {
    fn first_round(&mut self) {
        for (number, input) in self.imports.inputs.iter().enumerate() {
            self.add_input(input, [number, 0]);
        }
        self.imports.note_imports_of_variables();
        self.follow_imports();
    }

    fn second_round(&mut self, active: &[String]) {
        let groups = self
            .imports
            .source
            .root()
            .get("spring.profiles.group")
            .named();
        self.imports
            .mentioned
            .extend(groups.into_iter().map(|(name, _)| name.to_owned()));
        self.active = Some(active.to_vec());
        let conditional = take(&mut self.conditional);
        self.add(conditional);
        let inputs = self.imports.inputs;
        for (number, input) in (0..).zip(inputs).filter(|(_, it)| it.text.is_none()) {
            let files = active
                .iter()
                .flat_map(|profile| repeat(profile).zip(profile_files(&input.path, profile)));
            for (slot, (profile, path)) in (1..).zip(files) {
                self.imports.source.sought.entry(path.clone()).or_default();
                if !path.is_file() {
                    continue;
                }
                self.imports.mentioned.push(profile.clone());
                if inputs.iter().all(|input| input.path != path) {
                    self.add_input(&ConfigFile::on_disk(&path), [number, slot]);
                }
            }
        }
        self.follow_imports();
    }

    fn follow_imports(&mut self) {
        while let Some(files) = self.imports.follow_next(self.active.as_deref()) {
            files.into_iter().for_each(|documents| self.add(documents));
        }
        self.imports.source.sort_entries();
    }

    fn add_input(&mut self, input: &ConfigFile, layer: [usize; 2]) {
        if input.text.is_none() {
            self.imports.seen.extend(input.path.canonicalize());
        }
        let format = FileFormat::of(&input.path).unwrap_or(FileFormat::Yaml);
        let origin = Origin {
            input: layer[0],
            depth: 0,
        };
        let documents = self.imports.source.read(input, format, &layer);
        self.add(documents.into_iter().map(|it| (it, origin)));
    }

    fn add(&mut self, documents: impl IntoIterator<Item = (Vec<Entry>, Origin)>) {
        let (imports, mut applying) = (&mut self.imports, Vec::new());
        for (entries, origin) in documents {
            let activation = Activation::of(&Node::root(&imports.source, &entries, &[]));
            match &self.active {
                _ if activation.is_unconditional() => applying.push((entries, origin)),
                None => self.conditional.push((entries, origin)),
                Some(active)
                    if activation.applies(&imports.source, active, &mut imports.mentioned) =>
                {
                    applying.push((entries, origin));
                }
                Some(_) => self.unused.extend(entries.into_iter().map(|it| it.text)),
            }
        }
        for (entries, origin) in applying {
            imports.note_imports(&entries, origin);
            imports.source.entries.extend(entries);
        }
    }
}

/// Returns paths such as `application-prod.yml` beside `application.yml`. A later path overrides an
/// earlier path.
fn profile_files(base: &Path, profile: &str) -> Vec<PathBuf> {
    let Some(stem) = base.file_stem().filter(|_| !profile.contains(['/', '\\'])) else {
        return Vec::new();
    };
    let paths = FileFormat::EXTENSIONS.map(|extension| {
        let mut name = stem.to_owned();
        name.push(format!("-{profile}.{extension}"));
        base.with_file_name(name)
    });
    paths.into()
}
