//! Warnings that only a later stage can decide on.

use super::Node;
use crate::problem::one_line;
use crate::{Problem, Severity};

impl Node<'_> {
    /// The problem that [`warn`](Self::warn) would report.
    pub(crate) fn unreported_warning(&self, message: &str) -> Problem {
        let place = self.place();
        Problem {
            severity: Severity::Warning,
            file: self.source().paths[place.file].display().to_string(),
            line: place.line,
            message: one_line(&format!("{}: {message}", self.key())),
        }
    }
}
