//! One resolved value, which knows where it was written.

use std::rc::Rc;

use super::store::{Place, Source};
use crate::problem::{Severity, shorten};

#[derive(Clone)]
pub struct Value<'a> {
    pub(super) source: &'a Source,
    pub(super) key: Rc<str>,
    pub(super) place: Place,
    pub(super) text: String,
    pub(super) is_secret: bool,
    pub has_blank_placeholder: bool,
}

impl<'a> Value<'a> {
    /// The text without blanks around it.
    pub fn text(&self) -> &str {
        self.text.trim()
    }

    /// Returns a value with the same key and place for each of `parts` that is not blank.
    pub fn parts<'t>(&self, parts: impl IntoIterator<Item = &'t str>) -> Vec<Self> {
        let parts = parts.into_iter().filter(|part| !part.trim().is_empty());
        parts
            .map(|part| Self {
                text: part.to_owned(),
                key: self.key.clone(),
                ..*self
            })
            .collect()
    }

    /// Reads the text with `parse`, and reports any error. The error must finish a sentence that
    /// starts with the value.
    pub fn parse<T>(&self, parse: impl FnOnce(&str) -> Result<T, String>) -> Option<T> {
        let report = |mut reason: String| {
            if self.text().contains(" #") {
                reason += " (a comment needs a line of its own here)";
            }
            if self.text().starts_with(['"', '\'', '“']) {
                reason += " (the quotes are part of the value here; remove them)";
            }
            self.error(reason);
        };
        parse(self.text()).map_err(report).ok()
    }

    /// As [`parse`](Self::parse), and warns of a bare number so small that it looks like seconds.
    pub fn duration<T>(&self, parse: impl FnOnce(&str) -> Result<T, String>) -> Option<T> {
        let parsed = self.parse(parse)?;
        if let Ok(number @ 1..100) = self.text().parse::<u8>() {
            self.warn(format!(
                "is in milliseconds; write {number}s if seconds are meant, or else {number}ms"
            ));
        }
        Some(parsed)
    }

    pub fn error(&self, reason: impl AsRef<str>) {
        self.report(Severity::Error, reason.as_ref());
    }

    pub fn warn(&self, reason: impl AsRef<str>) {
        self.report(Severity::Warning, reason.as_ref());
    }

    fn report(&self, severity: Severity, reason: &str) {
        let shown = if self.is_secret {
            "the value (hidden)".to_owned()
        } else {
            format!("\"{}\"", shorten(&without_credentials(self.text())))
        };
        let message = format!("{}: {shown} {reason}", self.key);
        self.source.report(severity, self.place, message);
    }

    /// The text with any blanks around it.
    pub fn untrimmed(&self) -> &str {
        &self.text
    }

    /// Marks the value as a secret, which no message quotes.
    pub fn secret(self) -> Self {
        Self {
            is_secret: true,
            ..self
        }
    }

    /// Hides a name that may have its value joined to it, as in `Authorization:Bearer x`.
    pub fn secret_if_joined(self) -> Self {
        if self.text().contains([':', '=', ' ']) {
            self.secret()
        } else {
            self
        }
    }

    /// The text as a path. The path is relative to the value's file, or to the working directory if
    /// the value is from a variable.
    pub fn path(&self) -> std::path::PathBuf {
        let text = self.text().strip_prefix("file:").unwrap_or(self.text());
        let file = self.source.paths.get(self.place.file);
        let folder = file.and_then(|file| file.parent());
        folder.map_or_else(|| text.into(), |folder| folder.join(text))
    }
}

/// Hides the `user:password` and the query of what may be a URL, however malformed.
fn without_credentials(text: &str) -> String {
    let (scheme, rest) = text.split_at(text.find("://").map_or(0, |at| at + 3));
    let (user, rest) = match rest.rsplit_once('@') {
        Some((user, host)) if !scheme.is_empty() || user.contains(':') => ("<hidden>@", host),
        _ => ("", rest),
    };
    match rest.split_once('?') {
        Some((rest, query))
            if !scheme.is_empty() || (query.contains('=') && !rest.ends_with('(')) =>
        {
            format!("{scheme}{user}{rest}?<hidden>")
        }
        _ => format!("{scheme}{user}{rest}"),
    }
}
