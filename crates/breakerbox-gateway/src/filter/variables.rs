//! The variables that patterns captured, and the filling of templates with their values.

use std::borrow::Cow;
use std::sync::Arc;

use http::HeaderValue;
use percent_encoding::{percent_decode_str, percent_encode, utf8_percent_encode};

use crate::config::{
    NOT_IN_PATH, PathTemplate, RESERVED, TemplatePart, ValueTemplate, has_dot_segment,
};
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

    /// Fills in a path. The request is refused if a variable would add a dot segment.
    pub(crate) fn path<'t>(
        &self,
        template: &'t PathTemplate,
    ) -> Result<Cow<'t, str>, Box<Failure>> {
        if let [TemplatePart::Text(path)] = template.parts.as_slice() {
            return Ok(Cow::Borrowed(path));
        }
        let mut path = String::new();
        for part in &template.parts {
            match part {
                TemplatePart::Text(text) => join(&mut path, text),
                TemplatePart::Variable(name) => join(&mut path, self.encoded(name)),
            }
        }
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

    /// Fills in a query value. The template's own text must already be percent-encoded.
    pub(crate) fn query_value(&self, template: &ValueTemplate) -> String {
        let mut value = String::new();
        for part in &template.parts {
            match part {
                TemplatePart::Text(text) => value.push_str(text),
                TemplatePart::Variable(name) => {
                    let decoded = Cow::from(percent_decode_str(self.encoded(name)));
                    value.extend(percent_encode(&decoded, RESERVED));
                }
            }
        }
        value
    }
}
