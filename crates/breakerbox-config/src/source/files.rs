//! Reading one file.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::document::{Documents, MAX_FILE_BYTES, Property};
use super::key::KeySegment;
use super::store::{ConfigLayer, Entry, Place, Source};
use super::{properties, yaml};
use crate::Severity;

/// A file on disk, or a file in memory if `text` is set.
#[derive(Clone)]
pub(crate) struct ConfigFile {
    pub(crate) path: PathBuf,
    pub(crate) text: Option<String>,
}

impl ConfigFile {
    pub(crate) fn on_disk(path: &Path) -> Self {
        Self {
            path: path.into(),
            text: None,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum FileFormat {
    Yaml,
    Properties,
}

impl FileFormat {
    /// The known extensions. As in Spring, a later extension overrides an earlier extension.
    pub(super) const EXTENSIONS: [&str; 3] = ["yaml", "yml", "properties"];

    pub(super) fn named(extension: &str) -> Option<Self> {
        match extension.to_ascii_lowercase().as_str() {
            "yaml" | "yml" => Some(Self::Yaml),
            "properties" => Some(Self::Properties),
            _ => None,
        }
    }

    pub(super) fn of(path: &Path) -> Option<Self> {
        Self::named(path.extension()?.to_str()?)
    }
}

impl Source {
    /// Reads a file, and returns the entries of each document. Each document's layer is `below`,
    /// followed by the document's number.
    pub(super) fn read(
        &mut self,
        input: &ConfigFile,
        format: FileFormat,
        below: &[usize],
    ) -> Vec<Vec<Entry>> {
        let Some((file, bytes)) = self.open(input) else {
            return Vec::new();
        };
        // Bytes that are not UTF-8 are replaced, and are an error only in a value that is used.
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        if text.contains('\0') {
            let message = "is not text; save it as UTF-8, or as UTF-16 with a byte-order mark";
            self.report(Severity::Error, Place::whole_file(file), message.into());
            return Vec::new();
        }
        let parser = match format {
            FileFormat::Yaml => yaml::parse,
            FileFormat::Properties => properties::parse,
        };
        let parsed = Documents::parse(&text, parser);
        if let Some(has_keys) = self.sought.get_mut(&input.path) {
            *has_keys = !parsed.documents.is_empty();
        }
        for error in parsed.errors {
            let line = Some(error.line);
            self.report(Severity::Error, Place { file, line }, error.message);
        }
        let documents = parsed.documents.into_iter().enumerate();
        let documents = documents.map(|(number, properties)| {
            let layer: ConfigLayer = [below, &[number]].concat().into();
            let entry = |Property { key, text }| Entry {
                key,
                text,
                file,
                layer: layer.clone(),
            };
            properties.into_iter().map(entry).collect()
        });
        documents.collect()
    }

    /// Reads a file of a `configtree:` folder. The file's path is a key, and its contents are the value.
    pub(super) fn read_tree_file(
        &mut self,
        root: &Path,
        path: &Path,
        layer: ConfigLayer,
    ) -> Option<Entry> {
        let (file, bytes) = self.open(&ConfigFile::on_disk(path))?;
        self.sought.insert(path.into(), !bytes.is_empty());
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        let line = text.strip_suffix('\n').filter(|it| !it.contains('\n'));
        let text = line.map_or(&*text, |line| line.trim_end_matches('\r'));
        let names = path.strip_prefix(root).ok()?.iter();
        let key = Vec::from_iter(names.map(|name| name.to_string_lossy())).join(".");
        Some(Entry {
            key: KeySegment::all_of(&key, 1),
            // Such files are usually secrets, in which `${` is plain text and not a placeholder.
            text: text.replace("${", "\\${").into(),
            file,
            layer,
        })
    }

    /// The file's index in [`Self::paths`], and its contents.
    fn open(&mut self, input: &ConfigFile) -> Option<(usize, Vec<u8>)> {
        let file = self.paths.len();
        self.paths.push(input.path.clone());
        let bytes = match &input.text {
            Some(text) => Ok(text.clone().into_bytes()),
            None => {
                self.files.push(input.path.clone());
                self.sought.insert(input.path.clone(), false);
                read_bounded(&input.path)
            }
        };
        let message = match bytes {
            Ok(bytes) if bytes.len() <= MAX_FILE_BYTES => return Some((file, bytes)),
            Ok(_) => format!("is over the limit of {} MB; split it", MAX_FILE_BYTES >> 20),
            Err(error) => format!("cannot be read ({error}); check its path and permissions"),
        };
        self.report(Severity::Error, Place::whole_file(file), message);
        None
    }
}

fn read_bounded(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?
        .take(MAX_FILE_BYTES as u64 + 1)
        .read_to_end(&mut bytes)?;
    Ok(bytes)
}
