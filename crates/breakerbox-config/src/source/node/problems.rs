//! Reporting a problem at a key.

use super::Node;
use crate::source::store::Place;
use crate::source::{key, shorten};
use crate::{Problem, Severity};

impl Node<'_> {
    pub fn key(&self) -> String {
        self.entries
            .last()
            .map_or_else(String::new, |entry| key::join(&entry.key[..self.depth]))
    }

    /// The first place where this key appears in the last document that mentions it.
    pub fn place(&self) -> Place {
        if self.own_override().is_some() || (self.entries.is_empty() && self.exists()) {
            return Place::ENVIRONMENT;
        }
        let first = self.last_layer().entries.first().copied();
        Place {
            file: first.map_or(0, |entry| entry.file),
            line: first.and_then(|entry| Some(entry.key[..self.depth].last()?.line)),
        }
    }

    /// The start of a message about this node: its key, and the variables that set keys below it.
    pub(super) fn subject(&self) -> String {
        if let Some(own) = self.own_override() {
            return shorten(&own.variable.name);
        }
        let overrides = self.overrides().filter(|o| !o.is_at_root());
        let names: Vec<_> = overrides.map(|o| o.variable.name.as_str()).collect();
        match (self.key(), shorten(&names.join(", "))) {
            (key, names) if key.is_empty() || names.is_empty() => key + &names,
            (key, names) => format!("{key} (with {names})"),
        }
    }

    pub fn report(&self, severity: Severity, message: impl AsRef<str>) {
        let message = match self.subject() {
            subject if subject.is_empty() => message.as_ref().to_owned(),
            subject => format!("{subject}: {}", message.as_ref()),
        };
        self.source.report(severity, self.place(), message);
    }

    pub fn error(&self, message: impl AsRef<str>) {
        self.report(Severity::Error, message);
    }

    pub fn warn(&self, message: impl AsRef<str>) {
        self.report(Severity::Warning, message);
    }

    /// The number of errors reported so far at any key, including repeats.
    pub fn error_count(&self) -> usize {
        self.source.errors.get()
    }

    /// Runs `read`, and drops its result if it reported an error.
    pub fn unless_errors<T>(&self, read: impl FnOnce() -> T) -> Option<T> {
        let before = self.error_count();
        Some(read()).filter(|_| self.error_count() == before)
    }

    /// Returns the problem that [`warn`](Self::warn) would report, so that a later stage can decide
    /// whether to report it.
    pub fn unreported_warning(&self, message: &str) -> Problem {
        let message = format!("{}: {message}", self.subject());
        (self.source).problem(Severity::Warning, self.place(), &message)
    }
}
