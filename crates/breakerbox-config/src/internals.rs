//! For the other breakerbox crates, which pin this crate's exact version.
//! Nothing here is covered by the compatibility promise.

use std::fmt;
use std::path::Path;

pub use crate::problem::one_line;
pub use crate::source::scalar::{count, duration, number, share};
use crate::source::{Node, Source};
use crate::{Loader, Problem, Severity};

/// Reads a file of another schema by the rules of config files. With `text`, `path` only names it.
///
/// If the file cannot be parsed, only that is reported, and not what `read` then misses in it.
pub fn read<T>(
    path: &Path,
    text: Option<&str>,
    read: impl FnOnce(&Block<'_>) -> T,
) -> (T, Vec<Problem>) {
    let loader = match text {
        Some(text) => Loader::new().text(path, text),
        None => Loader::new().file(path),
    };
    // What `SPRING_CONFIG_IMPORT` names is not of this schema.
    let source = loader.read(false);
    let unparsed = (source.error_count() > 0).then(|| source.problems());
    let value = read(&Block(source.root()));
    (value, unparsed.unwrap_or_else(|| source.problems()))
}

/// Reads the gateway's settings. The crate `breakerbox-gateway` implements it.
pub trait ReadGateway {
    /// Reports each problem to `source`.
    fn read(source: &Source) -> Self;
}

/// An error with a whole file.
pub fn error(file: String, message: &str) -> Problem {
    Problem {
        severity: Severity::Error,
        file,
        line: None,
        message: one_line(message),
    }
}

/// All that stands under one key; there may be nothing.
pub struct Block<'a>(Node<'a>);

impl Block<'_> {
    /// The block at a dotted `path` below this one, which is from then on a known key.
    #[must_use]
    pub fn get(&self, path: &'static str) -> Self {
        Self(self.0.get(path))
    }

    /// Whether the key, or one below it, has a value.
    pub fn is_set(&self) -> bool {
        self.0.is_set()
    }

    /// Whether the key is there, if only with an empty value.
    pub fn exists(&self) -> bool {
        self.0.exists()
    }

    /// The items of a list.
    pub fn items(&self) -> Vec<Self> {
        self.0.items().into_iter().map(Self).collect()
    }

    /// Reads the value with `parse`, whose complaint finishes a sentence that starts with the value.
    pub fn parse<T>(&self, parse: impl FnOnce(&str) -> Result<T, String>) -> Option<T> {
        self.0.parse(parse)
    }

    /// Reports an error at this key.
    pub fn error(&self, message: &str) {
        self.0.error(message);
    }

    /// Reports an error for each key below this one that was never asked for.
    pub fn reject_unknown_keys(&self) {
        self.0.report_unknown_keys(Severity::Error);
    }
}

impl fmt::Debug for Block<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Block").field(&self.0.key()).finish()
    }
}
