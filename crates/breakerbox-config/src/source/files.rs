//! Reading one file.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::document::{Documents, MAX_FILE_BYTES, Property};
use super::{Entry, Layer, Place, Source, properties, yaml};
use crate::Severity;

/// A file on disk, or a file in memory if `text` is set.
#[derive(Clone)]
pub(crate) struct Input {
    pub(crate) path: PathBuf,
    pub(crate) text: Option<String>,
}

impl Input {
    pub(crate) fn on_disk(path: &Path) -> Self {
        Self {
            path: path.into(),
            text: None,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Format {
    Yaml,
    Properties,
}

impl Format {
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
        input: &Input,
        format: Format,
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
            Format::Yaml => yaml::parse,
            Format::Properties => properties::parse,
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
            let layer: Layer = [below, &[number]].concat().into();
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

    /// The file's index in [`Self::paths`], and its contents.
    pub(super) fn open(&mut self, input: &Input) -> Option<(usize, Vec<u8>)> {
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
