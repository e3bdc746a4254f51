//! Spring's path and host patterns.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use regex::Regex;

use super::Variables;
use super::java_regex::{compile, translate};
use super::template::is_variable_name;

/// What patterns compare a path segment by: its decoded text, up to any `;parameters`.
pub fn segment_value(segment: &str) -> Cow<'_, str> {
    if segment.bytes().any(|byte| byte == b'%' || byte == b';') {
        percent_decode_str(without_parameters(segment)).decode_utf8_lossy()
    } else {
        Cow::Borrowed(segment)
    }
}

fn without_parameters(segment: &str) -> &str {
    segment.split_once(';').map_or(segment, |(value, _)| value)
}

/// Splits at each `separator` that is outside `{braces}`. `None` if they do not balance.
pub(super) fn split_outside_braces(text: &str, separator: char) -> Option<Vec<&str>> {
    let (mut pieces, mut start, mut depth) = (Vec::new(), 0, 0_usize);
    for (at, c) in text.char_indices() {
        match c {
            '{' => depth += 1,
            '}' => depth = depth.checked_sub(1)?,
            _ if c == separator && depth == 0 => {
                pieces.push(&text[start..at]);
                start = at + 1;
            }
            _ => {}
        }
    }
    pieces.push(&text[start..]);
    (depth == 0).then_some(pieces)
}

const UNBALANCED: &str = "has a { or } without its partner; write variables as {name}";

/// A regular expression under construction, made of `?`, `*`, `{name}`, `{name:regex}` and text.
#[derive(Default)]
struct GlobBuilder {
    expression: String,
    names: Vec<Arc<str>>,
}

impl GlobBuilder {
    /// `any` is the expression for one character of a segment.
    fn push(&mut self, glob: &str, any: &str) -> Result<(), String> {
        let mut chars = glob.chars();
        while let Some(c) = chars.next() {
            match c {
                '?' => self.expression += any,
                '*' => self.expression += &format!("{any}*"),
                '{' => {
                    let mut depth = 1;
                    let body: String = (chars.by_ref())
                        .take_while(|c| {
                            depth += i32::from(*c == '{') - i32::from(*c == '}');
                            depth > 0
                        })
                        .collect();
                    let (name, expression) = match body.split_once(':') {
                        Some((name, java)) => (name, translate(java)),
                        None => (body.as_str(), format!("{any}*")),
                    };
                    compile(&expression)?;
                    self.expression += &format!("(?<_{}>{expression})", self.names.len());
                    self.names.push(variable_name(name)?);
                }
                _ => self.expression += &regex::escape(&c.to_string()),
            }
        }
        Ok(())
    }

    fn build(self, flags: &str) -> Result<Glob, String> {
        let regex = compile(&format!("(?{flags})^{}$", self.expression))?;
        let groups = (0..).map(|number| format!("_{number}"));
        Ok(Glob {
            regex,
            groups: self.names.into_iter().zip(groups).collect(),
        })
    }
}

fn variable_name(name: &str) -> Result<Arc<str>, String> {
    if is_variable_name(name) {
        Ok(name.into())
    } else {
        Err(
            "has a variable without a proper name; write {name} or {name:regex}, \
             and {*name} only as the last segment"
                .into(),
        )
    }
}

#[derive(Clone, Debug)]
struct Glob {
    regex: Regex,
    /// Each variable's name, and that of its group.
    groups: Vec<(Arc<str>, String)>,
}

impl Glob {
    fn matches(&self, text: &str, variables: &mut Variables) -> bool {
        if self.groups.is_empty() {
            return self.regex.is_match(text);
        }
        let Some(captures) = self.regex.captures(text) else {
            return false;
        };
        for (name, group) in &self.groups {
            variables.push_decoded(
                name,
                captures.name(group).map_or("", |found| found.as_str()),
            );
        }
        true
    }

    fn variables(&self) -> impl Iterator<Item = &str> {
        self.groups.iter().map(|(name, _)| &**name)
    }
}

#[derive(Clone, Debug)]
enum Segment {
    Literal(String),
    /// `*`
    Any,
    /// `{name}`
    Variable(Arc<str>),
    Glob(Glob),
}

impl Segment {
    fn parse(text: &str) -> Result<Self, String> {
        let braced = text
            .strip_prefix('{')
            .and_then(|text| text.strip_suffix('}'));
        Ok(match (text, braced) {
            ("**", _) => {
                return Err("has ** before its end; use * for one segment, or end it at **".into());
            }
            ("*", _) => Self::Any,
            (_, Some(name)) if is_variable_name(name) => Self::Variable(name.into()),
            _ if text.contains(['*', '?', '{']) => {
                let mut glob = GlobBuilder::default();
                glob.push(text, ".")?;
                Self::Glob(glob.build("s")?)
            }
            _ => Self::Literal(percent_decode_str(text).decode_utf8_lossy().into_owned()),
        })
    }

    fn matches(&self, segment: &str, variables: &mut Variables) -> bool {
        match self {
            Self::Literal(text) => segment_value(segment) == text.as_str(),
            Self::Any => !segment.is_empty(),
            Self::Variable(name) => {
                let value = without_parameters(segment);
                variables.push_encoded(name, value);
                !value.is_empty()
            }
            Self::Glob(glob) => {
                !segment.is_empty() && glob.matches(&segment_value(segment), variables)
            }
        }
    }
}

#[derive(Clone, Debug)]
enum Ending {
    Exact,
    OptionalSlash,
    /// `**` or `{*name}`
    Rest(Option<Arc<str>>),
}

/// A `Path` pattern, such as `/orders/{id}/**`. Displays as it was written.
#[derive(Clone, Debug)]
pub struct PathPattern {
    source: String,
    segments: Vec<Segment>,
    ending: Ending,
}

impl PathPattern {
    pub(super) fn parse(source: &str, match_trailing_slash: bool) -> Result<Self, String> {
        let relative = source.strip_prefix('/').unwrap_or(source);
        let mut texts = split_outside_braces(relative, '/').ok_or(UNBALANCED)?;
        let last = texts.last().copied().unwrap_or_default();
        let ending = match last
            .strip_prefix("{*")
            .and_then(|name| name.strip_suffix('}'))
        {
            Some(name) => Ending::Rest(Some(variable_name(name)?)),
            None if last == "**" => Ending::Rest(None),
            None if match_trailing_slash && !last.is_empty() => Ending::OptionalSlash,
            None => Ending::Exact,
        };
        if let Ending::Rest(_) = ending {
            texts.pop();
        }
        let segments = texts
            .into_iter()
            .map(Segment::parse)
            .collect::<Result<_, _>>()?;
        Ok(Self {
            source: source.to_owned(),
            segments,
            ending,
        })
    }

    pub(super) fn variables(&self) -> Vec<&str> {
        let mut names = Vec::new();
        for segment in &self.segments {
            match segment {
                Segment::Variable(name) => names.push(&**name),
                Segment::Glob(glob) => names.extend(glob.variables()),
                Segment::Literal(_) | Segment::Any => {}
            }
        }
        if let Ending::Rest(Some(name)) = &self.ending {
            names.push(name);
        }
        names
    }

    /// The segments that every matching path starts with, each as [`segment_value`] gives it:
    /// `api` and `v1` for `/api/v1/{id}/items`. For indexing routes.
    pub fn literal_prefix(&self) -> impl Iterator<Item = &str> {
        self.segments.iter().map_while(|segment| match segment {
            Segment::Literal(text) if !text.is_empty() => Some(text.as_str()),
            _ => None,
        })
    }

    /// Whether the percent-encoded `path` fits. If so, what was captured is added to `variables`.
    pub fn matches(&self, path: &str, variables: &mut Variables) -> bool {
        variables.keep_if(|variables| self.capture(path, variables))
    }

    /// Whether `template`, a path that may hold `{variables}`, fits for some of their values.
    pub(super) fn could_match(&self, template: &str) -> bool {
        match template.split_once('{') {
            None => self.matches(template, &mut Variables::new()),
            Some((fixed, _)) => {
                let whole_segments = fixed.rsplit_once('/').map_or("", |(whole, _)| whole);
                let mut pairs = whole_segments.split('/').skip(1).zip(&self.segments);
                pairs.all(|(text, segment)| segment.matches(text, &mut Variables::new()))
            }
        }
    }

    fn capture(&self, mut rest: &str, variables: &mut Variables) -> bool {
        for (index, segment) in self.segments.iter().enumerate() {
            let Some(after_slash) = rest.strip_prefix('/') else {
                return false;
            };
            let end = after_slash.bytes().position(|byte| byte == b'/');
            let text;
            (text, rest) = after_slash.split_at(end.unwrap_or(after_slash.len()));
            // As in Spring, `/a/*` fits `/a/`.
            let is_final_star = matches!(segment, Segment::Any)
                && rest.is_empty()
                && index + 1 == self.segments.len();
            if !is_final_star && !segment.matches(text, variables) {
                return false;
            }
        }
        match &self.ending {
            Ending::Exact => rest.is_empty(),
            Ending::OptionalSlash => rest.is_empty() || rest == "/",
            Ending::Rest(name) => {
                if let Some(name) = name {
                    variables.push_encoded(name, rest);
                }
                rest.is_empty() || rest.starts_with('/')
            }
        }
    }
}

impl fmt::Display for PathPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source)
    }
}

/// A `Host` pattern, such as `**.example.org`. Displays as it was written.
#[derive(Clone, Debug)]
pub struct HostPattern {
    source: String,
    /// `None` when the pattern is plain text.
    glob: Option<Glob>,
    include_port: bool,
}

impl HostPattern {
    pub(super) fn parse(source: &str, include_port: bool) -> Result<Self, String> {
        let labels = split_outside_braces(source, '.').ok_or(UNBALANCED)?;
        if labels
            .iter()
            .any(|label| label.contains('/') && !label.contains('{'))
        {
            return Err("is more than a host; leave out the scheme and the path".into());
        }
        let mut pattern = Self {
            source: source.to_owned(),
            glob: None,
            include_port,
        };
        if source.contains(['*', '?', '{']) {
            let mut glob = GlobBuilder::default();
            let mut separator = "";
            for (index, label) in labels.iter().enumerate() {
                match (*label, separator) {
                    ("**", "") if index + 1 == labels.len() => glob.expression += ".*",
                    ("**", "") => glob.expression += r"(?:[^.]*\.)*",
                    ("**", _) => glob.expression += r"(?:\.[^.]*)*",
                    _ => {
                        glob.expression += separator;
                        glob.push(label, "[^.]")?;
                        separator = r"\.";
                    }
                }
            }
            pattern.glob = Some(glob.build("i")?);
        }
        Ok(pattern)
    }

    pub(super) fn variables(&self) -> impl Iterator<Item = &str> {
        self.glob.iter().flat_map(Glob::variables)
    }

    /// The host as it was written, if the pattern is plain text. For indexing routes.
    pub fn literal(&self) -> Option<&str> {
        self.glob.is_none().then_some(&self.source)
    }

    /// Whether `host` fits, in any case. If so, what was captured is added to `variables`.
    pub fn matches(&self, host: &str, variables: &mut Variables) -> bool {
        let host = match host.rsplit_once(':') {
            Some((name, port)) if !self.include_port && !port.ends_with(']') => name,
            _ => host,
        };
        match &self.glob {
            Some(glob) => glob.matches(host, variables),
            None => host.eq_ignore_ascii_case(&self.source),
        }
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source)
    }
}
