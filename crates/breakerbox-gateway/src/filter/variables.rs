//! The variables that patterns captured, and the filling of templates with their values.

use std::borrow::Cow;
use std::sync::Arc;

use http::HeaderValue;
use percent_encoding::{percent_decode_str, percent_encode, utf8_percent_encode};

use crate::config::template::{NOT_IN_PATH, RESERVED, TemplatePart, ValueTemplate};
use crate::config::{PathTemplate, has_dot_segment};
use crate::exchange::Failure;
use crate::exchange::path::join;

/// Allocates nothing while empty.
#[derive(Default)]
pub(crate) struct Variables {
    /// Values are percent-encoded, so that an encoded slash stays distinct from a separator.
    captured: Vec<(Arc<str>, String)>,
}

impl Variables {
    pub(crate) fn push_encoded(&mut self, name: &Arc<str>, value: &str) {
        let value = utf8_percent_encode(value, NOT_IN_PATH).to_string();
        self.captured.push((Arc::clone(name), value));
    }

    pub(crate) fn push_decoded(&mut self, name: &Arc<str>, value: &str) {
        let value = utf8_percent_encode(value, RESERVED).to_string();
        self.captured.push((Arc::clone(name), value));
    }

    /// Runs a match, and forgets what it captured if it fails.
    pub(crate) fn keep_if(&mut self, matches: impl FnOnce(&mut Self) -> bool) -> bool {
        let before = self.captured.len();
        let matched = matches(self);
        if !matched {
            self.captured.truncate(before);
        }
        matched
    }

    /// Returns the last value if `name` was captured twice.
    fn encoded(&self, name: &str) -> &str {
        let found = self.captured.iter().rfind(|(key, _)| **key == *name);
        found.map_or("", |(_, value)| value)
    }

    /// The texts of a template, with the percent-encoded value in place of each variable.
    pub(super) fn fill<'a>(&'a self, parts: &'a [TemplatePart]) -> impl Iterator<Item = &'a str> {
        parts.iter().map(|part| match part {
            TemplatePart::Text(text) => text,
            TemplatePart::Variable(name) => self.encoded(name),
        })
    }

    /// Fills in a path. The request is refused if a variable would add a dot segment.
    pub(crate) fn path<'t>(
        &self,
        template: &'t PathTemplate,
    ) -> Result<Cow<'t, str>, Box<Failure>> {
        if let [TemplatePart::Text(path)] = template.parts.as_slice() {
            return Ok(Cow::Borrowed(path));
        }
        let mut path = String::new();
        (self.fill(&template.parts)).for_each(|piece| join(&mut path, piece));
        match has_dot_segment(&path) {
            true => Err(Failure::unsafe_path()),
            false => Ok(Cow::Owned(path)),
        }
    }

    fn decoded(&self, template: &ValueTemplate) -> Vec<u8> {
        let mut bytes = Vec::new();
        for part in &template.parts {
            match part {
                TemplatePart::Text(text) => bytes.extend(text.bytes()),
                TemplatePart::Variable(name) => {
                    bytes.extend(percent_decode_str(self.encoded(name)))
                }
            }
        }
        bytes
    }

    pub(crate) fn header_value(
        &self,
        template: &ValueTemplate,
    ) -> Result<HeaderValue, Box<Failure>> {
        match &template.constant {
            Some(value) => Ok(value.clone()),
            None => HeaderValue::from_bytes(&self.decoded(template))
                .map_err(|_| Failure::bad_request("the URL has a control character")),
        }
    }
}

/// Percent-encodes `pieces` for a query. An escape such as `%20` is kept, and any other `%` is encoded.
pub(super) fn encode_once<'a>(pieces: impl IntoIterator<Item = &'a str>) -> String {
    let mut encoded = String::new();
    for piece in pieces {
        let decoded = Cow::from(percent_decode_str(piece));
        encoded.extend(percent_encode(&decoded, RESERVED));
    }
    encoded
}
