//! Regular expressions in Java's syntax, which are matched in linear time.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use regex_automata::{PatternID, meta};
use regex_syntax::hir::Hir;

/// The memory limit for one compiled expression.
const MAX_BYTES: usize = 1 << 20;

/// The memory limit for all expressions of a configuration. During a reload there are two configurations.
const MAX_TOTAL_BYTES: usize = 128 << 20;

/// The memory for each expression that `memory_usage` does not count.
const OVERHEAD_BYTES: usize = 4 << 10;

/// The limit for the cache that each thread keeps for each expression.
const MAX_CACHE_BYTES: usize = 256 << 10;

/// A compiled expression. `Debug` hides it, because a pattern for a header often holds a credential.
#[derive(Clone)]
pub struct Regex(Arc<meta::Regex>);

impl Regex {
    pub(crate) fn group_number(&self, name: &str) -> Option<usize> {
        self.group_info().to_index(PatternID::ZERO, name)
    }
}

impl Deref for Regex {
    type Target = meta::Regex;

    fn deref(&self) -> &meta::Regex {
        &self.0
    }
}

impl fmt::Debug for Regex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<hidden>")
    }
}

/// Translates the escapes that differ between Java and the `regex` crate. Java's `\d`, `\w` and
/// `\s` are ASCII only.
pub(crate) fn translate(java: &str) -> String {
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
        let is_negated = letter.is_some_and(char::is_uppercase);
        let negation = if is_negated { "^" } else { "" };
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
                rust += &regex_syntax::escape(quoted);
                rest = after;
            }
            (Some(bracket @ ('<' | '>')), _) => rust.push(bracket),
            _ => rust.extend(['\\'].into_iter().chain(letter)),
        }
    }
    rust + rest
}

fn unusable(reason: impl fmt::Display) -> String {
    format!("is not a usable regular expression ({reason}); correct it or write it another way")
}

/// Parses an expression that is already in the `regex` crate's syntax.
pub(crate) fn parse(expression: &str) -> Result<Hir, String> {
    regex_syntax::parse(expression).map_err(|error| {
        // The lines before the last repeat the expression.
        let error = error.to_string();
        let reason = error.lines().last().unwrap_or_default();
        unusable(reason.trim_start_matches("error: "))
    })
}

/// Compiles the expressions of one configuration, each once and all within [`MAX_TOTAL_BYTES`].
#[derive(Default)]
pub(crate) struct Regexes {
    compiled: RefCell<HashMap<String, Regex>>,
    bytes: Cell<usize>,
}

impl Regexes {
    pub(crate) fn is_over_budget(&self) -> bool {
        self.bytes.get() > MAX_TOTAL_BYTES
    }

    pub(crate) fn compile(&self, expression: &str) -> Result<Regex, String> {
        if let Some(known) = self.compiled.borrow().get(expression) {
            return Ok(known.clone());
        }
        if !self.is_over_budget() {
            let config = meta::Config::new()
                .nfa_size_limit(Some(MAX_BYTES))
                .hybrid_cache_capacity(MAX_CACHE_BYTES);
            let built =
                (meta::Builder::new().configure(config)).build_from_hir(&parse(expression)?);
            // An oversized expression is charged at the limit, since compiling it took that much work.
            let bytes = built.as_ref().map_or(MAX_BYTES, meta::Regex::memory_usage);
            self.bytes.update(|total| total + bytes + OVERHEAD_BYTES);
            if !self.is_over_budget() {
                let too_large =
                    |_| unusable(format!("over the size limit of {} MB", MAX_BYTES >> 20));
                let regex = Regex(Arc::new(built.map_err(too_large)?));
                (self.compiled.borrow_mut()).insert(expression.to_owned(), regex.clone());
                return Ok(regex);
            }
        }
        Err(format!(
            "takes the compiled patterns of all routes over their limit of {} MB; use fewer, or \
             smaller ones, such as [a-z]+ for \\p{{L}}{{1,16}}",
            MAX_TOTAL_BYTES >> 20
        ))
    }

    /// Compiles a Java expression so that it matches only a whole text.
    pub(crate) fn compile_whole(&self, java: &str) -> Result<Regex, String> {
        let expression = translate(java);
        // Parse without the anchors first: `a)|(b` is invalid, but would become valid between them.
        parse(&expression)?;
        self.compile(&format!("^(?:{expression})$"))
    }
}
