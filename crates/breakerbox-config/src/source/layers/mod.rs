//! Decides which documents apply, and in what order. Documents come from the inputs, from their
//! profile files, and from imports.
//!
//! As in Spring, there are two rounds. The first round reads the documents that have no condition,
//! which determine the active profiles. The second round reads the rest.

mod imports;
mod location;
mod tree;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::iter::repeat;
use std::mem::take;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::environment::{self, Variable};
use super::files::Format;
use super::profile::{self, Activation};
use super::{Entry, Input, Layer, Node, Place, Source};
use crate::Severity;
pub(super) use imports::Unfollowed;
use imports::{ImportCost, Importer};

/// How a document came to be read.
#[derive(Clone, Copy)]
struct Origin {
    /// The index of the input that has the document, or whose imports lead to the document.
    input: usize,
    /// The number of imports between that input and the document.
    depth: usize,
}

#[derive(Default)]
struct Layers<'a> {
    source: Source,
    inputs: &'a [Input],
    follows_imports: bool,
    /// The active profiles, which are known only in the second round.
    active: Option<Vec<String>>,
    /// The profiles that some document or file is meant for.
    mentioned: Vec<String>,
    /// The documents that wait for the second round.
    conditional: Vec<(Vec<Entry>, Origin)>,
    /// The texts of the documents that do not apply.
    unused: Vec<Rc<str>>,
    /// The documents whose imports this round has yet to follow.
    importers: BTreeMap<Layer, Importer>,
    /// The canonical paths of the files that have been read, so that no file is imported twice.
    seen: HashSet<PathBuf>,
    import_cost: ImportCost,
}

impl Source {
    pub(crate) fn load(
        inputs: &[Input],
        requested: &[String],
        environment: HashMap<String, String>,
        follows_imports: bool,
    ) -> Self {
        let source = Self {
            variables: Variable::overriding(&environment),
            environment,
            ..Self::default()
        };
        let mut layers = Layers {
            source,
            inputs,
            follows_imports,
            ..Layers::default()
        };
        layers.first_round();
        let active = profile::active(&layers.source, requested);
        layers.second_round(&active);

        let mut source = layers.source;
        let texts = source.entries.iter().map(|entry| &entry.text);
        let texts = texts.chain(&layers.unused).map(|text| &**text);
        environment::find_in_placeholders(&source.variables, texts);
        if !inputs.is_empty() {
            for message in profile::misspellings(requested, &active, &layers.mentioned) {
                source.report(Severity::Warning, Place::whole_file(0), message);
            }
        }
        source.profiles = active;
        source
    }
}

impl Layers<'_> {
    fn first_round(&mut self) {
        for (number, input) in self.inputs.iter().enumerate() {
            self.add_input(input, [number, 0]);
        }
        self.note_imports_of_variables();
        self.follow_imports();
        self.source.sort_entries();
    }

    fn second_round(&mut self, active: &[String]) {
        let groups = self.source.root().get("spring.profiles.group").named();
        self.mentioned
            .extend(groups.into_iter().map(|(name, _)| name.to_owned()));
        self.active = Some(active.to_vec());
        let conditional = take(&mut self.conditional);
        self.add(conditional);
        let inputs = self.inputs;
        for (number, input) in (0..).zip(inputs).filter(|(_, it)| it.text.is_none()) {
            let files = active
                .iter()
                .flat_map(|profile| repeat(profile).zip(profile_files(&input.path, profile)));
            for (slot, (profile, path)) in (1..).zip(files) {
                self.source.sought.entry(path.clone()).or_default();
                if !path.is_file() {
                    continue;
                }
                self.mentioned.push(profile.clone());
                if inputs.iter().all(|input| input.path != path) {
                    self.add_input(&Input::on_disk(&path), [number, slot]);
                }
            }
        }
        self.follow_imports();
        self.source.sort_entries();
    }

    fn add_input(&mut self, input: &Input, layer: [usize; 2]) {
        if input.text.is_none() {
            self.seen.extend(input.path.canonicalize());
        }
        let format = Format::of(&input.path).unwrap_or(Format::Yaml);
        let origin = Origin {
            input: layer[0],
            depth: 0,
        };
        let documents = self.source.read(input, format, &layer);
        self.add(documents.into_iter().map(|it| (it, origin)));
    }

    fn add(&mut self, documents: impl IntoIterator<Item = (Vec<Entry>, Origin)>) {
        let mut applying = Vec::new();
        for (entries, origin) in documents {
            let activation = Activation::of(&Node::root(&self.source, &entries, &[]));
            match &self.active {
                _ if activation.is_unconditional() => applying.push((entries, origin)),
                None => self.conditional.push((entries, origin)),
                Some(active) if activation.applies(&self.source, active, &mut self.mentioned) => {
                    applying.push((entries, origin));
                }
                Some(_) => self.unused.extend(entries.into_iter().map(|it| it.text)),
            }
        }
        for (entries, origin) in applying {
            self.note_imports(&entries, origin);
            self.source.entries.extend(entries);
        }
    }
}

/// Returns paths such as `application-prod.yml` beside `application.yml`. A later path overrides an
/// earlier path.
fn profile_files(base: &Path, profile: &str) -> Vec<PathBuf> {
    let Some(stem) = base.file_stem().filter(|_| !profile.contains(['/', '\\'])) else {
        return Vec::new();
    };
    let paths = Format::EXTENSIONS.map(|extension| {
        let mut name = stem.to_owned();
        name.push(format!("-{profile}.{extension}"));
        base.with_file_name(name)
    });
    paths.into()
}
