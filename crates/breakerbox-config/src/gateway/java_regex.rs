//! Regular expressions as Java spells them, run in linear time.

use std::borrow::Cow;
use std::fmt;

use percent_encoding::utf8_percent_encode;
use regex::{Regex, RegexBuilder};

use super::template::{NOT_IN_PATH, has_dot_segment};

const MAX_COMPILED_BYTES: usize = 1 << 20;

/// Respells the escapes that mean something else to the `regex` crate. Java's classes are ASCII.
pub(super) fn translate(java: &str) -> String {
    const POSIX_CLASSES: [&str; 12] = [
        "Alnum", "Alpha", "ASCII", "Blank", "Cntrl", "Digit", "Graph", "Lower", "Print", "Punct",
        "Space", "Upper",
    ];
    let mut rust = String::new();
    let mut rest = java;
    while let Some((text, escape)) = rest.split_once('\\') {
        rust.push_str(text);
        let mut chars = escape.chars();
        let letter = chars.next();
        rest = chars.as_str();
        let negation = if letter.is_some_and(char::is_uppercase) {
            "^"
        } else {
            ""
        };
        let braced = rest.strip_prefix('{').and_then(|rest| rest.split_once('}'));
        match (letter, braced) {
            (Some('d' | 'D'), _) => rust += &format!("[[:{negation}digit:]]"),
            (Some('w' | 'W'), _) => rust += &format!("[[:{negation}word:]]"),
            (Some('s' | 'S'), _) => rust += &format!("[[:{negation}space:]]"),
            (Some('p' | 'P'), Some((class, after))) if POSIX_CLASSES.contains(&class) => {
                rust += &format!("[[:{negation}{}:]]", class.to_lowercase());
                rest = after;
            }
            (Some('Q'), _) => {
                let (quoted, after) = rest.split_once("\\E").unwrap_or((rest, ""));
                rust += &regex::escape(quoted);
                rest = after;
            }
            (Some(bracket @ ('<' | '>')), _) => rust.push(bracket),
            _ => rust.extend(['\\'].into_iter().chain(letter)),
        }
    }
    rust + rest
}

/// Compiles an expression that is already in the `regex` crate's spelling.
pub(super) fn compile(expression: &str) -> Result<Regex, String> {
    let built = RegexBuilder::new(expression)
        .size_limit(MAX_COMPILED_BYTES)
        .build();
    built.map_err(|error| {
        // The lines before the last repeat the expression.
        let error = error.to_string();
        let reason = error
            .lines()
            .last()
            .unwrap_or_default()
            .trim_start_matches("error: ");
        format!("is not a usable regular expression ({reason}); correct it or write it another way")
    })
}

/// A regular expression that must match a whole text.
///
/// The text that a header must have is often a credential, so `Debug` hides it.
#[derive(Clone)]
pub struct TextPattern {
    whole: Regex,
}

impl TextPattern {
    pub(super) fn parse(source: &str) -> Result<Self, String> {
        let expression = translate(source);
        // Alone first: `a)|(b` is no expression, but would become one between the anchors.
        compile(&expression)?;
        let whole = compile(&format!("^(?:{expression})$"))?;
        Ok(Self { whole })
    }

    /// Whether all of `text` matches.
    pub fn matches(&self, text: &str) -> bool {
        self.whole.is_match(text)
    }
}

impl fmt::Debug for TextPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<hidden>")
    }
}

/// The expression and replacement of `RewritePath`. Displays as `expression -> replacement`.
#[derive(Clone, Debug)]
pub struct Rewrite {
    source: String,
    regex: Regex,
    replacement: String,
}

impl Rewrite {
    /// A rewrite that removes what `expression` matches.
    pub(super) fn parse(expression: &str) -> Result<Self, String> {
        let regex = compile(&translate(expression))?;
        Ok(Self {
            source: expression.to_owned(),
            regex,
            replacement: String::new(),
        })
    }

    /// Takes Java's `$1`, `${name}` and `\$`, and Spring's `$\{name}`.
    pub(super) fn with_replacement(mut self, java: &str) -> Result<Self, String> {
        let java = java.replace("$\\", "$");
        if java.contains(['?', '#']) {
            return Err("is more than a path; add a query with AddRequestParameter".into());
        }
        let mut chars = java.chars();
        while let Some(c) = chars.next() {
            if c == '$' {
                let (group, rest) = self.split_group(chars.as_str())?;
                self.replacement += &format!("${{{group}}}");
                chars = rest.chars();
                continue;
            }
            match if c == '\\' {
                chars.next().unwrap_or(c)
            } else {
                c
            } {
                '$' => self.replacement.push_str("$$"),
                c => (self.replacement).extend(utf8_percent_encode(&c.to_string(), NOT_IN_PATH)),
            }
        }
        Ok(self)
    }

    /// Splits the text after a `$` into the group that it names and the rest.
    fn split_group<'a>(&self, text: &'a str) -> Result<(&'a str, &'a str), String> {
        let exists = |group: &str| match group.parse::<usize>() {
            Ok(number) => number < self.regex.captures_len(),
            Err(_) => self.regex.capture_names().any(|name| name == Some(group)),
        };
        let digits = text.bytes().take_while(u8::is_ascii_digit).count().min(3);
        let braced = text.strip_prefix('{').and_then(|text| text.split_once('}'));
        // Java reads as many digits as still name a group.
        let numbered = (1..=digits).rev().map(|length| text.split_at(length));
        braced
            .into_iter()
            .chain(numbered)
            .find(|(group, _)| exists(group))
            .ok_or_else(|| {
                "has a $ that names no group of the expression; \
             capture with (?<name>...) and refer to it as $\\{name}"
                    .into()
            })
    }

    /// Replaces every match in the percent-encoded `path`. The result starts with `/`. `None` if
    /// it would have a dot segment: the request is then to be refused.
    pub fn apply<'a>(&self, path: &'a str) -> Option<Cow<'a, str>> {
        let mut rewritten = self.regex.replace_all(path, self.replacement.as_str());
        if !rewritten.starts_with('/') {
            rewritten.to_mut().insert(0, '/');
        }
        (!has_dot_segment(&rewritten)).then_some(rewritten)
    }
}

impl fmt::Display for Rewrite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} -> {}", self.source, self.replacement)
    }
}
