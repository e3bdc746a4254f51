//! `${name:default}`, from the environment and from other keys.

use super::environment::variable_spelling;
use super::key::looks_secret;
use super::{Source, shorten};

const MAX_NESTING: usize = 32;
const MAX_VALUE_BYTES: usize = 1 << 20;
/// How many bytes all placeholders together may scan and produce.
const BUDGET_BYTES: usize = 64 << 20;
/// Each look-up counts as this many bytes, so that a cascade of empty values also reaches the
/// limit.
const LOOKUP_BYTES: usize = 256;

/// Resolves the placeholders of one value.
pub(super) struct PlaceholderResolver<'a> {
    source: &'a Source,
    /// Picks the placeholders to leave unresolved.
    keep: &'a dyn Fn(&str) -> bool,
    /// The names being resolved, outermost first.
    resolving: Vec<String>,
    /// Whether a placeholder is named like a secret.
    pub(super) saw_secret: bool,
    /// Whether a placeholder resolved to blank text.
    pub(super) saw_blank: bool,
}

impl<'a> PlaceholderResolver<'a> {
    pub(super) fn new(source: &'a Source, keep: &'a dyn Fn(&str) -> bool) -> Self {
        Self {
            source,
            keep,
            resolving: Vec::new(),
            saw_secret: false,
            saw_blank: false,
        }
    }

    pub(super) fn resolve(&mut self, text: &str, nesting: usize) -> Result<String, String> {
        if nesting > MAX_NESTING {
            return Err(format!(
                "placeholders nest deeper than {MAX_NESTING}; shorten the chain of placeholders"
            ));
        }
        let mut resolved = String::new();
        let mut rest = text;
        while let Some((before, opened)) = rest.split_once("${") {
            if let Some(before) = before.strip_suffix('\\') {
                resolved.extend([before, "${"]);
                rest = opened;
                continue;
            }
            let Some((body, after)) = split_outside_braces(opened, '}') else {
                return Err(
                    "a ${ is never closed; add the }, or write \\${ for a literal ${".into(),
                );
            };
            let value = self.look_up(body, nesting + 1)?;
            self.charge(LOOKUP_BYTES + body.len() + value.len())?;
            self.saw_blank |= value.trim().is_empty();
            resolved.extend([before, &value]);
            if resolved.len() > MAX_VALUE_BYTES {
                return Err("placeholders make the value longer than 1 MB; shorten it".into());
            }
            rest = after;
        }
        Ok(resolved + rest)
    }

    fn charge(&self, bytes: usize) -> Result<(), String> {
        let spent = &self.source.placeholder_bytes;
        spent.update(|spent| spent.saturating_add(bytes));
        if spent.get() >= BUDGET_BYTES {
            let limit = BUDGET_BYTES >> 20;
            return Err(format!(
                "placeholders expand past {limit} MB in all; use fewer of them"
            ));
        }
        Ok(())
    }

    fn look_up(&mut self, body: &str, nesting: usize) -> Result<String, String> {
        if (self.keep)(body) {
            return Ok(format!("${{{body}}}"));
        }
        self.charge(body.len())?;
        let (name, default) = match split_outside_braces(body, ':') {
            Some((name, default)) => (name, Some(default)),
            None => (body, None),
        };
        let name = self.resolve(name, nesting)?.trim().to_owned();
        self.saw_secret |= looks_secret(&name);
        if let Some(value) = self.source.variable(&name) {
            return Ok(value.to_owned());
        }
        let is_circular = self.resolving.contains(&name);
        let property = self.source.property(&name).filter(|_| !is_circular);
        match (property, default) {
            (Some(text), _) => {
                self.charge(text.len())?;
                self.resolving.push(name);
                let value = self.resolve(text, nesting);
                self.resolving.pop();
                value
            }
            (None, Some(default)) => self.resolve(default, nesting),
            (None, None) if is_circular => Err(format!(
                "${{{}}} refers back to itself; give it a value",
                shorten(&name)
            )),
            (None, None) => {
                let name = shorten(&name);
                Err(format!(
                    "${{{name}}} is not set; set the environment variable {}, \
                     or give a default as ${{{name}:VALUE}}",
                    variable_spelling(&name).replace('-', "_")
                ))
            }
        }
    }
}

/// Splits at the first `separator` that is outside `{braces}`.
fn split_outside_braces(text: &str, separator: char) -> Option<(&str, &str)> {
    let mut depth = 0_usize;
    text.split_once(|c| {
        let is_separator = c == separator && depth == 0;
        depth = (depth + usize::from(c == '{')).saturating_sub(usize::from(c == '}'));
        is_separator
    })
}
