//! `{variables}`: what patterns capture, and the templates that use it.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use http::HeaderValue;
use percent_encoding::{
    AsciiSet, CONTROLS, NON_ALPHANUMERIC, percent_decode_str, percent_encode, utf8_percent_encode,
};

/// Everything but RFC 3986's unreserved characters.
pub(super) const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// What cannot stand in a path. `%` can, so that encoded text stays as it is.
pub(super) const NOT_IN_PATH: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'#')
    .add(b'<')
    .add(b'>')
    .add(b'?')
    .add(b'\\')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

/// The values that `Path` and `Host` patterns captured. Allocates nothing while empty.
#[derive(Clone, Debug, Default)]
pub struct Variables {
    /// Percent-encoded, so that an encoded slash stays apart from a real one.
    captured: Vec<(Arc<str>, String)>,
}

impl Variables {
    /// No variables.
    pub fn new() -> Self {
        Self::default()
    }

    /// The decoded value of `name`; the latest, if it was captured twice.
    pub fn get(&self, name: &str) -> Option<Cow<'_, str>> {
        Some(percent_decode_str(self.encoded(name)?).decode_utf8_lossy())
    }

    fn encoded(&self, name: &str) -> Option<&str> {
        let (_, value) = self.captured.iter().rfind(|(key, _)| **key == *name)?;
        Some(value)
    }

    pub(super) fn push_encoded(&mut self, name: &Arc<str>, value: &str) {
        let value = utf8_percent_encode(value, NOT_IN_PATH).to_string();
        self.captured.push((Arc::clone(name), value));
    }

    pub(super) fn push_decoded(&mut self, name: &Arc<str>, value: &str) {
        let value = utf8_percent_encode(value, RESERVED).to_string();
        self.captured.push((Arc::clone(name), value));
    }

    /// Runs a match, and forgets what it captured if it fails.
    pub(super) fn keep_if(&mut self, matches: impl FnOnce(&mut Self) -> bool) -> bool {
        let before = self.captured.len();
        let matched = matches(self);
        if !matched {
            self.captured.truncate(before);
        }
        matched
    }
}

#[derive(Clone, Debug)]
enum Part {
    Text(String),
    Variable(String),
}

pub(super) fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && name
            .chars()
            .all(|c| c.is_alphanumeric() || c == '_' || c == '-')
}

/// Braces around anything but a name are text, as in a JSON header value.
fn split_template(template: &str) -> Vec<Part> {
    let mut pieces = template.split('{');
    let mut parts = vec![Part::Text(pieces.next().unwrap_or_default().to_owned())];
    for piece in pieces {
        match piece.split_once('}') {
            Some((name, text)) if is_variable_name(name) => {
                parts.extend([Part::Variable(name.to_owned()), Part::Text(text.to_owned())]);
            }
            _ => parts.push(Part::Text(format!("{{{piece}"))),
        }
    }
    parts
}

fn variable_names(parts: &[Part]) -> impl Iterator<Item = &str> {
    parts.iter().filter_map(|part| match part {
        Part::Variable(name) => Some(name.as_str()),
        Part::Text(_) => None,
    })
}

/// Whether an upstream could read a segment of `path` as `.` or `..`: also behind an encoded slash
/// or a backslash, or before a `;` or a zero byte.
pub fn has_dot_segment(path: &str) -> bool {
    let decoded = Cow::from(percent_decode_str(path));
    let mut segments = decoded.split(|byte| matches!(byte, b'/' | b'\\'));
    segments.any(|segment| {
        let value = segment.split(|byte| matches!(byte, b';' | 0)).next();
        matches!(value, Some(b"." | b".."))
    })
}

/// A path with `{variables}` in it. Displays as it was written.
#[derive(Clone, Debug)]
pub struct PathTemplate {
    parts: Vec<Part>,
}

impl PathTemplate {
    pub(super) fn parse(template: &str) -> Result<Self, String> {
        if template.contains(['?', '#']) {
            return Err("is more than a path; remove the ? or # and what follows it".into());
        }
        if has_dot_segment(template) {
            return Err("has a . or .. segment; write the path without it".into());
        }
        let slash = if template.starts_with('/') { "" } else { "/" };
        let mut parts = split_template(&format!("{slash}{template}"));
        for part in &mut parts {
            if let Part::Text(text) = part {
                *text = utf8_percent_encode(text, NOT_IN_PATH).to_string();
            }
        }
        Ok(Self { parts })
    }

    pub(super) fn variables(&self) -> impl Iterator<Item = &str> {
        variable_names(&self.parts)
    }

    /// The percent-encoded path, which starts with `/`. `None` if a variable would put a dot
    /// segment in it: the request is then to be refused.
    pub fn expand(&self, variables: &Variables) -> Option<Cow<'_, str>> {
        if let [Part::Text(path)] = self.parts.as_slice() {
            return Some(Cow::Borrowed(path));
        }
        let mut path = String::new();
        for part in &self.parts {
            match part {
                Part::Text(text) => path.push_str(text),
                Part::Variable(name) => {
                    let value = variables.encoded(name).unwrap_or_default();
                    // `{*rest}` captures its leading slash.
                    let doubled = path.ends_with('/') && value.starts_with('/');
                    path.push_str(&value[usize::from(doubled)..]);
                }
            }
        }
        (!has_dot_segment(&path)).then_some(Cow::Owned(path))
    }
}

impl fmt::Display for PathTemplate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.parts.iter().try_for_each(|part| match part {
            Part::Text(text) => f.write_str(text),
            Part::Variable(name) => write!(f, "{{{name}}}"),
        })
    }
}

/// The value of a header or query parameter, with `{variables}` in it.
///
/// Such values are often credentials, so `Debug` hides it.
#[derive(Clone)]
pub struct ValueTemplate {
    parts: Vec<Part>,
    constant: Option<HeaderValue>,
}

impl ValueTemplate {
    pub(super) fn parse(template: &str) -> Result<Self, String> {
        let value = HeaderValue::from_bytes(template.as_bytes())
            .map_err(|_| "has a line break or another control character; remove it")?;
        let parts = split_template(template);
        let constant = variable_names(&parts).next().is_none().then_some(value);
        Ok(Self { parts, constant })
    }

    pub(super) fn variables(&self) -> impl Iterator<Item = &str> {
        variable_names(&self.parts)
    }

    fn expand(&self, variables: &Variables) -> Vec<u8> {
        let mut bytes = Vec::new();
        for part in &self.parts {
            match part {
                Part::Text(text) => bytes.extend(text.bytes()),
                Part::Variable(name) => {
                    bytes.extend(percent_decode_str(
                        variables.encoded(name).unwrap_or_default(),
                    ));
                }
            }
        }
        bytes
    }

    /// The value for a header. `None` if a variable holds a line break or another control
    /// character: the request is then to be refused.
    pub fn header_value(&self, variables: &Variables) -> Option<HeaderValue> {
        (self.constant.clone()).or_else(|| HeaderValue::from_bytes(&self.expand(variables)).ok())
    }

    /// The value for a query parameter, percent-encoded.
    pub fn query_value(&self, variables: &Variables) -> String {
        percent_encode(&self.expand(variables), RESERVED).to_string()
    }
}

impl fmt::Debug for ValueTemplate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<hidden>")
    }
}
