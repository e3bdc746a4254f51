//! Spring's path and host patterns, parsed.

use std::fmt;
use std::sync::Arc;

use percent_encoding::percent_decode_str;

use super::regex::{self, Regex, Regexes, translate};
use super::template::is_variable_name;

/// Splits at each `separator` that is outside `{braces}`. Returns `None` if the braces do not balance.
pub(crate) fn split_outside_braces(text: &str, separator: char) -> Option<Vec<&str>> {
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

const UNBALANCED: &str = "has an unmatched { or }; write variables as {name}";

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
                    regex::parse(&expression)?;
                    self.expression += &format!("(?<_{}>{expression})", self.names.len());
                    self.names.push(variable_name(name)?);
                }
                _ => self.expression += &regex_syntax::escape(&c.to_string()),
            }
        }
        Ok(())
    }

    fn build(self, flags: &str, regexes: &Regexes) -> Result<Glob, String> {
        let regex = regexes.compile(&format!("(?{flags})^{}$", self.expression))?;
        let groups = (0..).map_while(|number| regex.group_number(&format!("_{number}")));
        let variables = self.names.into_iter().zip(groups).collect();
        Ok(Glob { regex, variables })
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
pub struct Glob {
    pub regex: Regex,
    /// Each variable's name, and the number of its group.
    pub variables: Vec<(Arc<str>, usize)>,
}

impl Glob {
    fn names(&self) -> impl Iterator<Item = &str> {
        self.variables.iter().map(|(name, _)| &**name)
    }
}

#[derive(Clone, Debug)]
pub enum PathSegment {
    /// The text is percent-decoded.
    Literal(String),
    /// `*`
    Any,
    /// `{name}`
    Variable(Arc<str>),
    Glob(Glob),
}

impl PathSegment {
    fn parse(text: &str, regexes: &Regexes) -> Result<Self, String> {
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
                Self::Glob(glob.build("s", regexes)?)
            }
            _ => Self::Literal(percent_decode_str(text).decode_utf8_lossy().into_owned()),
        })
    }
}

#[derive(Clone, Debug)]
pub enum PathEnd {
    Exact,
    OptionalSlash,
    /// `**` or `{*name}`
    Rest(Option<Arc<str>>),
}

/// A `Path` pattern, such as `/orders/{id}/**`. Displays as it was written.
#[derive(Clone, Debug)]
pub struct PathPattern {
    source: String,
    pub segments: Vec<PathSegment>,
    pub ending: PathEnd,
}

impl PathPattern {
    pub(crate) fn parse(
        source: &str,
        match_trailing_slash: bool,
        regexes: &Regexes,
    ) -> Result<Self, String> {
        let relative = source.strip_prefix('/').unwrap_or(source);
        let mut texts = split_outside_braces(relative, '/').ok_or(UNBALANCED)?;
        let last = texts.last().copied().unwrap_or_default();
        let rest_name = last.strip_prefix("{*").and_then(|it| it.strip_suffix('}'));
        let ending = match rest_name {
            Some(name) => PathEnd::Rest(Some(variable_name(name)?)),
            None if last == "**" => PathEnd::Rest(None),
            None if match_trailing_slash && !last.is_empty() => PathEnd::OptionalSlash,
            None => PathEnd::Exact,
        };
        if let PathEnd::Rest(_) = ending {
            texts.pop();
        }
        let segments = texts
            .into_iter()
            .map(|text| PathSegment::parse(text, regexes));
        Ok(Self {
            source: source.to_owned(),
            segments: segments.collect::<Result<_, _>>()?,
            ending,
        })
    }

    pub(crate) fn variables(&self) -> Vec<&str> {
        let mut names = Vec::new();
        for segment in &self.segments {
            match segment {
                PathSegment::Variable(name) => names.push(&**name),
                PathSegment::Glob(glob) => names.extend(glob.names()),
                PathSegment::Literal(_) | PathSegment::Any => {}
            }
        }
        if let PathEnd::Rest(Some(name)) = &self.ending {
            names.push(name);
        }
        names
    }
}

/// The command line parses `--path` with this.
impl std::str::FromStr for PathPattern {
    type Err = String;

    fn from_str(source: &str) -> Result<Self, String> {
        Self::parse(source, true, &Regexes::default())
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
    pub source: String,
    /// `None` when the pattern is plain text.
    pub glob: Option<Glob>,
    pub include_port: bool,
}

impl HostPattern {
    pub(crate) fn parse(
        source: &str,
        include_port: bool,
        regexes: &Regexes,
    ) -> Result<Self, String> {
        let labels = split_outside_braces(source, '.').ok_or(UNBALANCED)?;
        let has_path = |label: &&str| label.contains('/') && !label.contains('{');
        if labels.iter().any(has_path) {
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
            pattern.glob = Some(glob.build("i", regexes)?);
        }
        Ok(pattern)
    }

    pub(crate) fn variables(&self) -> impl Iterator<Item = &str> {
        self.glob.iter().flat_map(Glob::names)
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source)
    }
}
