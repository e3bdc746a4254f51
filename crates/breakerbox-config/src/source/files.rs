//! From files to a [`Source`]: reading, decoding, profiles and overlays.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::document::{Documents, MAX_FILE_BYTES, Property};
use super::profile::{self, Gate};
use super::{Entry, Node, Place, Source, environment, properties, yaml};
use crate::Severity;

/// A file on disk or, with `text`, one in memory.
#[derive(Clone)]
pub(crate) struct Input {
    pub(crate) path: PathBuf,
    pub(crate) text: Option<String>,
}

/// One document, and the index of its file in [`Source::paths`].
type Document = (usize, Vec<Property>);

impl Source {
    /// Variables override the keys below the top-level keys `roots`.
    pub(crate) fn load(
        inputs: &[Input],
        requested: &[String],
        environment: HashMap<String, String>,
        roots: &[&str],
    ) -> Self {
        let mut source = Self::new(environment, roots);
        let given: Vec<_> = inputs.iter().map(|input| source.read(input)).collect();

        source.lay(given.iter().flatten(), |_, gate| gate.is_unconditional());
        let active = profile::active(&source, requested);

        let mut mentioned: Vec<String> = (source.root().get("spring.profiles.group").named())
            .into_iter()
            .map(|(name, _)| name.to_owned())
            .collect();
        let mut documents = Vec::new();
        for (input, own) in inputs.iter().zip(given) {
            documents.extend(own);
            for profile in active.iter().filter(|_| input.text.is_none()) {
                for path in profile_files(&input.path, profile) {
                    source.sought.entry(path.clone()).or_default();
                    if !path.is_file() {
                        continue;
                    }
                    mentioned.push(profile.clone());
                    if inputs.iter().all(|input| input.path != path) {
                        documents.extend(source.read(&Input { path, text: None }));
                    }
                }
            }
        }
        source.lay(&documents, |source, gate| {
            gate.admits(source, &active, &mut mentioned)
        });

        let properties = documents.iter().flat_map(|(_, properties)| properties);
        environment::find_in_placeholders(
            &source.variables,
            properties.map(|property| &*property.text),
        );

        if !inputs.is_empty() {
            for message in profile::misspellings(requested, &active, &mentioned) {
                source.report(
                    Severity::Warning,
                    Place {
                        file: 0,
                        line: None,
                    },
                    message,
                );
            }
        }
        source.profiles = active;
        source
    }

    /// Replaces the entries with those of the documents that `admits` lets through.
    fn lay<'a>(
        &mut self,
        documents: impl IntoIterator<Item = &'a Document>,
        mut admits: impl FnMut(&Self, &Gate<'_>) -> bool,
    ) {
        let mut admitted = Vec::new();
        for (layer, (file, properties)) in documents.into_iter().enumerate() {
            let entries: Vec<_> = (properties.iter().cloned())
                .map(|Property { key, text }| Entry {
                    key,
                    text,
                    file: *file,
                    layer,
                })
                .collect();
            if admits(self, &Gate::of(&Node::root(self, &entries, &[]))) {
                admitted.extend(entries);
            }
        }
        self.entries = admitted;
        self.by_key.take();
    }

    fn read(&mut self, input: &Input) -> Vec<Document> {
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
        let text = bytes
            .map_err(|error| format!("cannot be read ({error}); check its path and permissions"))
            .and_then(|bytes| decode(&bytes));
        let text = match text {
            Ok(text) => text,
            Err(message) => {
                self.report(Severity::Error, Place { file, line: None }, message);
                return Vec::new();
            }
        };
        let is_properties = input
            .path
            .extension()
            .is_some_and(|ending| ending.eq_ignore_ascii_case("properties"));
        let parsed = Documents::parse(
            &text,
            if is_properties {
                properties::parse
            } else {
                yaml::parse
            },
        );
        if let Some(has_keys) = self.sought.get_mut(&input.path) {
            *has_keys = !parsed.documents.is_empty();
        }
        for fault in parsed.faults {
            self.report(
                Severity::Error,
                Place {
                    file,
                    line: Some(fault.line),
                },
                fault.message,
            );
        }
        parsed
            .documents
            .into_iter()
            .map(|properties| (file, properties))
            .collect()
    }
}

fn read_bounded(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?
        .take(MAX_FILE_BYTES as u64 + 1)
        .read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Bytes that are not UTF-8 are replaced, and are an error only in a value that is used.
fn decode(bytes: &[u8]) -> Result<String, String> {
    if bytes.len() > MAX_FILE_BYTES {
        return Err(format!(
            "is over the limit of {} MB; split it",
            MAX_FILE_BYTES >> 20
        ));
    }
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    if text.contains('\0') {
        return Err("is not text; save it as UTF-8, or as UTF-16 with a byte-order mark".into());
    }
    Ok(text.into_owned())
}

/// `application-prod.yml` and its like beside `application.yml`, in Spring's rising precedence.
fn profile_files(base: &Path, profile: &str) -> Vec<PathBuf> {
    let Some(stem) = base.file_stem().filter(|_| !profile.contains(['/', '\\'])) else {
        return Vec::new();
    };
    let paths = ["yaml", "yml", "properties"].map(|ending| {
        let mut name = stem.to_owned();
        name.push(format!("-{profile}.{ending}"));
        base.with_file_name(name)
    });
    paths.into()
}
