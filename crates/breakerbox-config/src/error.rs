//! Why policies could not be built.

use std::fmt;

use crate::Problem;
use crate::problem::one_line;

/// The files have errors, or lack what the program asked for. Displays a line for each error.
#[derive(Clone, PartialEq, Eq)]
pub struct Error {
    message: String,
    problems: Vec<Problem>,
}

impl Error {
    pub(crate) fn new(message: impl fmt::Display) -> Self {
        Self {
            message: one_line(&message.to_string()),
            problems: Vec::new(),
        }
    }

    pub(crate) fn in_files(problems: Vec<Problem>) -> Self {
        let errors = problems.iter().filter(|problem| problem.is_error());
        let lines: Vec<_> = errors.map(Problem::to_string).collect();
        Self {
            message: lines.join("\n"),
            problems,
        }
    }

    /// The files' errors and warnings. The list is empty if the error is not about a place in the
    /// files.
    pub fn problems(&self) -> &[Problem] {
        &self.problems
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// Prints the same as `Display`, because `?` in `main` shows `Debug` to the person who wrote the
/// file.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
