//! For the other breakerbox crates, which pin this crate's exact version.
//! Nothing here is covered by the compatibility promise.

use std::path::Path;

use crate::source::{Node, Source};
use crate::{Loader, Problem, Severity};

pub use crate::loader::ReadGateway;
pub use crate::problem::one_line;
pub use crate::source::scalar::{count, duration, number, share};

/// Reads a file of another schema, such as a scenario, by the rules of config files. If `text` is
/// given, `path` only names the file in messages.
///
/// If the file cannot be parsed, only the parse errors are reported, and not the keys that `read`
/// then finds missing.
pub fn read<T>(
    path: &Path,
    text: Option<&str>,
    read: impl FnOnce(&Node<'_>) -> T,
) -> (T, Vec<Problem>) {
    let loader = match text {
        Some(text) => Loader::new().text(path, text),
        None => Loader::new().file(path),
    };
    // Imports are not followed, because `SPRING_CONFIG_IMPORT` names config files and not files of
    // this schema.
    let source = loader.read(false);
    let unparsed = (source.root().error_count() > 0).then(|| source.problems());
    let value = read(&source.root());
    (value, unparsed.unwrap_or_else(|| source.problems()))
}

/// Reads a text that the program has written itself. No environment variable overrides its keys.
pub fn source_of(name: &str, text: String) -> Source {
    let loader = Loader::new().environment([("", ""); 0]);
    loader.text(name, text).read(false)
}

/// Returns an error that is about a whole file, and so has no line.
pub fn error(file: String, message: &str) -> Problem {
    Problem {
        severity: Severity::Error,
        file,
        line: None,
        message: one_line(message),
    }
}
