//! Paths and values with `{variables}` in them, parsed.

use std::borrow::Cow;
use std::fmt;

use breakerbox_config::Problem;
use breakerbox_config::source::Value;
use http::HeaderValue;
use percent_encoding::{
    AsciiSet, CONTROLS, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode,
};

/// Everything but RFC 3986's unreserved characters.
pub(crate) const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// The characters that must be encoded in a path. `%` is not listed, so encoded text stays as it is.
pub(crate) const NOT_IN_PATH: &AsciiSet = &CONTROLS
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

#[derive(Clone, Debug)]
pub enum TemplatePart {
    Text(String),
    Variable(String),
}

pub(crate) fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && name
            .chars()
            .all(|c| c.is_alphanumeric() || c == '_' || c == '-')
}

/// Braces around anything but a name are text, as in a JSON header value.
fn split_template(template: &str) -> Vec<TemplatePart> {
    let mut pieces = template.split('{');
    let mut parts = vec![TemplatePart::Text(
        pieces.next().unwrap_or_default().to_owned(),
    )];
    for piece in pieces {
        match piece.split_once('}') {
            Some((name, text)) if is_variable_name(name) => {
                parts.extend([
                    TemplatePart::Variable(name.to_owned()),
                    TemplatePart::Text(text.to_owned()),
                ]);
            }
            _ => parts.push(TemplatePart::Text(format!("{{{piece}"))),
        }
    }
    parts
}

pub(crate) fn variable_names(parts: &[TemplatePart]) -> impl Iterator<Item = &str> {
    parts.iter().filter_map(|part| match part {
        TemplatePart::Variable(name) => Some(name.as_str()),
        TemplatePart::Text(_) => None,
    })
}

/// Whether an upstream could read a segment of `path` as `.` or `..`. Some servers also end a
/// segment at an encoded slash, a backslash, a `;` or a zero byte.
pub fn has_dot_segment(path: &str) -> bool {
    let decoded = Cow::from(percent_decode_str(path));
    let mut segments = decoded.split(|byte| matches!(byte, b'/' | b'\\'));
    segments.any(|segment| {
        let value = segment.split(|byte| matches!(byte, b';' | 0)).next();
        matches!(value, Some(b"." | b".."))
    })
}

/// A path with `{variables}` in it.
#[derive(Clone, Debug)]
pub struct PathTemplate {
    /// The text is percent-encoded, and starts with `/`.
    pub parts: Vec<TemplatePart>,
}

impl PathTemplate {
    pub(crate) fn parse(template: &str) -> Result<Self, String> {
        if template.contains(['?', '#']) {
            return Err("is more than a path; remove the ? or # and what follows it".into());
        }
        if has_dot_segment(template) {
            return Err("has a . or .. segment; write the path without it".into());
        }
        let slash = if template.starts_with('/') { "" } else { "/" };
        let mut parts = split_template(&format!("{slash}{template}"));
        for part in &mut parts {
            if let TemplatePart::Text(text) = part {
                *text = utf8_percent_encode(text, NOT_IN_PATH).to_string();
            }
        }
        Ok(Self { parts })
    }
}

impl fmt::Display for PathTemplate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.parts.iter().try_for_each(|part| match part {
            TemplatePart::Text(text) => f.write_str(text),
            TemplatePart::Variable(name) => write!(f, "{{{name}}}"),
        })
    }
}

/// A `forward:` path that a route uses, with the warning to give if nothing serves the path.
#[derive(Clone, Debug)]
pub struct ForwardPath {
    pub path: PathTemplate,
    pub if_unserved: Problem,
}

const NO_FORWARD_PATH: &str = "is not a path in this gateway; write forward:/PATH, \
                               and add a route or a fallback for that path";

/// The path of `forward:/path`, or of a bare `/path`.
pub(crate) fn forward_path(value: &Value<'_>) -> Option<PathTemplate> {
    value.parse(|text| {
        let target = match text.split_once(':') {
            Some((scheme, path)) if scheme.eq_ignore_ascii_case("forward") => path,
            _ if text.starts_with('/') => text,
            _ => return Err(NO_FORWARD_PATH.into()),
        };
        let (path, query) = target.trim().split_once('?').unwrap_or((target.trim(), ""));
        if !query.is_empty() {
            value.warn("has a query, which is dropped, as in Spring; remove it");
        }
        // `forward:///path` has an empty authority.
        PathTemplate::parse(path.trim_start_matches('/'))
    })
}

pub(crate) fn header_text(text: &str) -> Result<HeaderValue, String> {
    HeaderValue::from_bytes(text.as_bytes())
        .map_err(|_| "has a line break or another control character; remove it".into())
}

/// The value of a header or query parameter, with `{variables}` in it. Such values are often
/// credentials, so the type has no `Debug`.
pub(crate) struct ValueTemplate {
    pub(crate) parts: Vec<TemplatePart>,
    /// The whole value, if it has no variable.
    pub(crate) constant: Option<HeaderValue>,
}

impl ValueTemplate {
    pub(crate) fn parse(template: &str) -> Result<Self, String> {
        let value = header_text(template)?;
        let parts = split_template(template);
        let constant = variable_names(&parts).next().is_none().then_some(value);
        Ok(Self { parts, constant })
    }
}
