//! For the other breakerbox crates, which pin this crate's exact version.
//! Nothing here is covered by the compatibility promise.

use std::path::Path;

use crate::source::{Node, Source};
use crate::{Loader, Problem, Severity};

pub use crate::problem::one_line;
pub use crate::source::scalar::{count, duration, number, share};

/// Reads a file of another schema by the rules of config files. With `text`, `path` only names it.
///
/// If the file cannot be parsed, only that is reported, and not what `read` then misses in it.
pub fn read<T>(
    path: &Path,
    text: Option<&str>,
    read: impl FnOnce(&Node<'_>) -> T,
) -> (T, Vec<Problem>) {
    let loader = match text {
        Some(text) => Loader::new().text(path, text),
        None => Loader::new().file(path),
    };
    // What `SPRING_CONFIG_IMPORT` names is not of this schema.
    let source = loader.read(false);
    let unparsed = (source.error_count() > 0).then(|| source.problems());
    let value = read(&source.root());
    (value, unparsed.unwrap_or_else(|| source.problems()))
}

/// The keys of a text that the program has written itself, which no environment variable overrides.
pub fn source_of(name: &str, text: String) -> Source {
    let loader = Loader::new().environment([("", ""); 0]);
    loader.text(name, text).read(false)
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
