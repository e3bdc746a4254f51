//! Following `spring.config.import`.

use std::collections::{BTreeMap, HashSet};
use std::mem::take;
use std::path::{Path, PathBuf};
use std::slice;

use super::location::{Location, LocationKind, list, shown, unreadable};
use crate::source::document::{MAX_EXPANDED_BYTES, MAX_FILE_BYTES, MAX_VALUES, size};
use crate::source::files::FileFormat;
use crate::source::store::{ConfigLayer, Entry, Import, Source, Unfollowed};
use crate::source::{ConfigFile, Node};

const IMPORT: &str = "spring.config.import";
/// The keys that variables can import with. A later key overrides an earlier key. Spring takes the
/// first two keys from the environment only.
const VARIABLES: [&str; 3] = [
    "spring.config.location",
    "spring.config.additional-location",
    IMPORT,
];
const MAX_IMPORT_DEPTH: usize = 16;
const MAX_PATHS: usize = 5_000;

impl Import {
    fn leaves<'a>(&'a self, source: &'a Source) -> Vec<Node<'a>> {
        match self {
            Self::Entry(entry) => Node::root(source, slice::from_ref(entry), &[])
                .get(IMPORT)
                .leaves(),
            Self::Variables(key) => Node::root(source, &[], &source.variables).get(key).leaves(),
        }
    }
}

impl Source {
    /// The imports that were not followed. The caller reports each as an error or as a warning.
    pub fn unfollowed_imports(&self) -> impl Iterator<Item = (Node<'_>, &Unfollowed)> {
        (self.unfollowed.iter()).filter_map(|it| Some((it.import.leaves(self).pop()?, it)))
    }
}

/// How a document came to be read.
#[derive(Clone, Copy)]
pub(super) struct Origin {
    /// The index of the input that has the document, or whose imports lead to the document.
    pub(super) input: usize,
    /// The number of imports between that input and the document.
    pub(super) depth: usize,
}

/// The documents of one file.
type FileDocuments = Vec<(Vec<Entry>, Origin)>;

/// A document with imports.
struct Importer {
    origin: Origin,
    /// The imports that have not been followed yet.
    imports: Vec<Import>,
    /// The locations of the imports that were followed. Locations joined by `;` are one group.
    groups: Vec<(Import, Vec<Location>)>,
}

/// What imports have cost so far.
#[derive(Default)]
struct ImportCost {
    paths: usize,
    values: usize,
    bytes: usize,
}

impl ImportCost {
    fn is_over_limit(&self) -> bool {
        self.paths > MAX_PATHS || self.values > MAX_VALUES || self.bytes > MAX_EXPANDED_BYTES
    }
}

/// Reads imported files into a source.
#[derive(Default)]
pub(super) struct Imports<'a> {
    pub(super) source: Source,
    pub(super) inputs: &'a [ConfigFile],
    /// The profiles that some document or file is meant for.
    pub(super) mentioned: Vec<String>,
    /// The canonical paths of the files that have been read, so that no file is imported twice.
    pub(super) seen: HashSet<PathBuf>,
    follows_imports: bool,
    /// The documents whose imports this round has yet to follow, and those that it has followed.
    importers: BTreeMap<ConfigLayer, Importer>,
    followed: BTreeMap<ConfigLayer, Importer>,
    import_cost: ImportCost,
}

impl<'a> Imports<'a> {
    pub(super) fn new(source: Source, inputs: &'a [ConfigFile], follows_imports: bool) -> Self {
        Self {
            source,
            inputs,
            follows_imports,
            ..Self::default()
        }
    }

    pub(super) fn note_imports(&mut self, entries: &[Entry], origin: Origin) {
        let is_import = |entry: &&Entry| {
            let names = entry.key.iter().map(|segment| segment.relaxed.as_str());
            names.take(3).eq(IMPORT.split('.'))
        };
        let imports = entries.iter().filter(is_import).cloned().map(Import::Entry);
        if let Some(first) = entries.first() {
            self.note(first.layer.clone(), origin, imports.collect());
        }
    }

    pub(super) fn note_imports_of_variables(&mut self) {
        for (slot, key) in VARIABLES.into_iter().enumerate() {
            let origin = Origin { input: 0, depth: 0 };
            let layer = [self.inputs.len(), slot].into();
            self.note(layer, origin, vec![Import::Variables(key)]);
        }
    }

    fn note(&mut self, layer: ConfigLayer, origin: Origin, imports: Vec<Import>) {
        if self.follows_imports && !imports.is_empty() {
            let importer = Importer {
                origin,
                imports,
                groups: Vec::new(),
            };
            self.importers.insert(layer, importer);
        }
    }

    /// Reads the files that the next document imports, or returns `None` at the end of a round.
    /// Documents are taken from the highest layer down, so that a file which several documents
    /// import gets the highest of their layers. The `active` profiles are `None` in the first round.
    pub(super) fn follow_next(&mut self, active: Option<&[String]>) -> Option<Vec<FileDocuments>> {
        let Some((layer, mut importer)) = self.importers.pop_last() else {
            // The second round looks for the profile files of the same locations.
            self.importers = take(&mut self.followed);
            return None;
        };
        let mut profiles = Vec::from_iter(active.into_iter().flatten().map(|it| Some(&**it)));
        if !importer.imports.is_empty() {
            profiles.insert(0, None);
        }
        for import in take(&mut importer.imports) {
            let groups = self.locate(&import, importer.origin).into_iter();
            (importer.groups).extend(groups.map(|group| (import.clone(), group)));
        }
        let below = [&*layer, &[usize::from(active.is_some())]].concat();
        let files = self.follow(&below, &importer, &profiles);
        self.followed.insert(layer, importer);
        Some(files)
    }

    /// The groups of locations that `import` names, with wildcards expanded.
    fn locate(&mut self, import: &Import, origin: Origin) -> Vec<Vec<Location>> {
        let folder = match import {
            // To YAML, `- optional:configserver:` is a key with no value.
            Import::Entry(entry) if entry.key[3..].iter().any(|it| it.index().is_none()) => {
                let why =
                    "a colon before a blank or a line's end makes this a key; quote the location";
                self.note_unfollowed(import, why.into(), false);
                return Vec::new();
            }
            Import::Entry(entry) => self.source.paths[entry.file].parent(),
            Import::Variables(_) => None,
        };
        let input = self.inputs.get(origin.input);
        let classpath = input.and_then(|it| it.path.parent());
        let [folder, classpath] =
            [folder, classpath].map(|it| it.map_or_else(PathBuf::new, PathBuf::from));
        let leaves = import.leaves(&self.source);
        let texts: Result<Vec<_>, _> = leaves.iter().map(Node::peek).collect();
        let text = self
            .or_unfollowed(import, texts)
            .unwrap_or_default()
            .join(",");
        let mut groups = Vec::new();
        for texts in text.split(',') {
            let mut group = Vec::new();
            for text in texts.split(';').map(str::trim).filter(|it| !it.is_empty()) {
                if !self.charge(import, 1, 0, 0) {
                    return Vec::new();
                }
                let location = Location::parse(text, &folder, &classpath);
                let locations = location.and_then(|location| self.expand(import, location));
                group.extend(self.or_unfollowed(import, locations).into_iter().flatten());
            }
            groups.extend((!group.is_empty()).then_some(group));
        }
        groups
    }

    fn expand(&mut self, import: &Import, location: Location) -> Result<Vec<Location>, String> {
        let mut locations = vec![location.clone()];
        if let Some((folder, rest)) = location.wildcard()? {
            let mut subfolders = Vec::new();
            if self.look_for(import, &folder) {
                subfolders = list(&folder, MAX_PATHS)?;
                self.charge(import, subfolders.len(), 0, 0);
            }
            let subfolders = subfolders.iter().filter(|path| path.is_dir());
            locations = subfolders
                .map(|path| location.at(path.join(&rest)))
                .collect();
        }
        if !locations.iter().any(|it| may_exist(&it.path)) {
            // Keep the missing location: it is still watched for changes, and its profile files may
            // exist.
            if let Err(why) = location.may_be_absent(|path| self.has_read(path)) {
                self.note_unfollowed(import, why, !location.is_optional);
            }
        }
        Ok(locations)
    }

    /// Reads the files of the importer's locations for each of `profiles`. `None` stands for the
    /// file that has no profile in its name.
    fn follow(
        &mut self,
        layer: &[usize],
        importer: &Importer,
        profiles: &[Option<&str>],
    ) -> Vec<FileDocuments> {
        let name = self.source.variable("spring.config.name");
        let name = name.unwrap_or("application").to_owned();
        let mut found = Vec::new();
        for (import, group) in &importer.groups {
            for &profile in profiles {
                let targets = group
                    .iter()
                    .flat_map(|location| location.targets(&name, profile));
                for (path, kind) in targets {
                    if self.look_for(import, &path) {
                        self.mentioned.extend(profile.map(str::to_owned));
                        found.push((import, path, kind));
                    }
                }
            }
        }
        let origin = Origin {
            depth: importer.origin.depth + 1,
            ..importer.origin
        };
        let mut files = Vec::new();
        for (slot, (import, path, kind)) in found.into_iter().enumerate().rev() {
            if self.import_cost.is_over_limit() || self.has_read(&path) {
                continue;
            }
            if origin.depth > MAX_IMPORT_DEPTH {
                let message = format!(
                    "imports nest deeper than the limit of {MAX_IMPORT_DEPTH}; shorten the chain of imports"
                );
                self.report_error(import, message);
                continue;
            }
            let documents = self.read(import, &path, kind, &[layer, &[slot]].concat());
            if let Some(documents) = self.or_unfollowed(import, documents) {
                self.seen.extend(path.canonicalize());
                files.push(documents.into_iter().map(|it| (it, origin)).collect());
            }
        }
        files
    }

    fn read(
        &mut self,
        import: &Import,
        path: &Path,
        kind: LocationKind,
        layer: &[usize],
    ) -> Result<Vec<Vec<Entry>>, String> {
        let metadata = path.metadata().map_err(|error| unreadable(path, &error))?;
        let format = match kind {
            LocationKind::Tree => return Ok(vec![self.read_tree(import, path, &layer.into())?]),
            // A pipe would block, and could not be read again.
            _ if !metadata.is_file() => Err("is not a file; end a folder's name with /"),
            LocationKind::Hinted(format) => Ok(format),
            LocationKind::File | LocationKind::Folder => FileFormat::of(path)
                .ok_or("has no known extension; put [.yaml] or [.properties] after it"),
        };
        let format = format.map_err(|why| format!("{} {why}", shown(path)))?;
        let documents = self.source.read(&ConfigFile::on_disk(path), format, layer);
        let entries = || documents.iter().flatten();
        let bytes: usize = entries().map(|it| size(&it.key, &it.text)).sum();
        let bytes = bytes.max(metadata.len().min(MAX_FILE_BYTES as u64) as usize);
        self.charge(import, 0, entries().count(), bytes);
        Ok(documents)
    }

    /// Each file below `root` is one key.
    fn read_tree(
        &mut self,
        import: &Import,
        root: &Path,
        layer: &ConfigLayer,
    ) -> Result<Vec<Entry>, String> {
        let mut entries = Vec::new();
        let mut folders = vec![root.to_owned()];
        while let Some(folder) = folders.pop() {
            for path in list(&folder, MAX_PATHS)? {
                if !self.look_for(import, &path) {
                    continue;
                }
                if path.is_dir() {
                    folders.push(path);
                } else if path.is_file()
                    && let Some(entry) = self.source.read_tree_file(root, &path, layer.clone())
                {
                    self.charge(import, 0, 1, size(&entry.key, &entry.text));
                    entries.push(entry);
                }
            }
        }
        self.source
            .sought
            .insert(root.to_owned(), !entries.is_empty());
        Ok(entries)
    }

    fn has_read(&self, path: &Path) -> bool {
        path.canonicalize().is_ok_and(|it| self.seen.contains(&it))
    }

    /// Returns whether `path` may exist, and adds `path` to the paths that are watched for changes.
    fn look_for(&mut self, import: &Import, path: &Path) -> bool {
        self.charge(import, 1, 0, 0) && {
            self.source.sought.entry(path.to_owned()).or_default();
            may_exist(path)
        }
    }

    /// Adds to the cost of all imports, and returns whether the cost is still within the limits.
    fn charge(&mut self, import: &Import, paths: usize, values: usize, bytes: usize) -> bool {
        if self.import_cost.is_over_limit() {
            return false;
        }
        self.import_cost.paths += paths;
        self.import_cost.values += values;
        self.import_cost.bytes += bytes;
        if self.import_cost.is_over_limit() {
            let message = format!(
                "imports exceed the limit of {MAX_PATHS} paths to look at, {MAX_VALUES} values or \
                 {} MB in all; import fewer or smaller files",
                MAX_EXPANDED_BYTES >> 20
            );
            self.report_error(import, message);
        }
        !self.import_cost.is_over_limit()
    }

    fn report_error(&self, import: &Import, message: String) {
        if let Some(leaf) = import.leaves(&self.source).last() {
            leaf.error(message);
        }
    }

    fn or_unfollowed<T>(&mut self, import: &Import, result: Result<T, String>) -> Option<T> {
        result
            .map_err(|why| self.note_unfollowed(import, why, false))
            .ok()
    }

    fn note_unfollowed(&mut self, import: &Import, why: String, is_missing: bool) {
        let import = import.clone();
        (self.source.unfollowed).push(Unfollowed {
            import,
            why,
            is_missing,
        });
    }
}

/// A path that cannot be inspected may exist, so it is read and its error is reported.
fn may_exist(path: &Path) -> bool {
    !matches!(path.try_exists(), Ok(false))
}
