//! Dotted and indexed keys, and Spring's relaxed way of comparing them.

use std::rc::Rc;

use crate::problem::shorten;

pub(super) const MAX_DEPTH: usize = 64;

/// One step of a key: a name, or a list index.
#[derive(Debug)]
pub(super) struct KeySegment {
    pub(super) text: String,
    pub(super) relaxed: String,
    pub(super) line: usize,
}

impl KeySegment {
    pub(super) fn new(text: &str, line: usize) -> Rc<Self> {
        Rc::new(Self {
            text: text.to_owned(),
            relaxed: relaxed(text),
            line,
        })
    }

    /// Splits a written key into segments. It stops one past [`MAX_DEPTH`], so that the caller can
    /// tell that the key is too deep.
    pub(super) fn all_of(key: &str, line: usize) -> Vec<Rc<Self>> {
        let texts = split(key).take(MAX_DEPTH + 1);
        texts.map(|text| Self::new(text, line)).collect()
    }

    pub(super) fn index(&self) -> Option<usize> {
        let is_number = self.text.bytes().all(|byte| byte.is_ascii_digit());
        self.text.parse().ok().filter(|_| is_number)
    }
}

fn relaxed_chars(name: &str) -> impl Iterator<Item = char> {
    name.chars()
        .filter(|c| !matches!(c, '-' | '_'))
        .map(|c| c.to_ascii_lowercase())
}

/// `name` without case, `-` and `_`.
pub fn relaxed(name: &str) -> String {
    relaxed_chars(name).collect()
}

/// Whether two names differ only in case, `-` and `_`.
pub fn same_name(a: &str, b: &str) -> bool {
    relaxed_chars(a).eq(relaxed_chars(b))
}

/// The candidate that is spelled most like `name`.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    best(candidates, |candidate| similarity(name, candidate))
}

/// The first of the candidates with the highest score.
pub(super) fn best<'a>(
    candidates: impl IntoIterator<Item = &'a str>,
    score: impl Fn(&str) -> f64,
) -> Option<&'a str> {
    let scored = candidates.into_iter().map(|it| (score(it), it));
    Some(scored.min_by(|a, b| b.0.total_cmp(&a.0))?.1)
}

/// How alike two names are, from 0 for nothing in common to 1 for the same name.
pub fn similarity(a: &str, b: &str) -> f64 {
    let start = |name| relaxed_chars(name).take(100).collect::<String>();
    strsim::normalized_levenshtein(&start(a), &start(b))
}

/// Splits `a.b[0][c.d]` into `a`, `b`, `0` and `c.d`.
pub(super) fn split(key: &str) -> impl Iterator<Item = &str> {
    let mut rest = key;
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches('.');
        let first = rest.chars().next()?.len_utf8();
        let segment;
        (segment, rest) = match rest.strip_prefix('[') {
            Some(inside) => inside.split_once(']').unwrap_or((inside, "")),
            None => rest.split_at(
                rest[first..]
                    .find(['.', '['])
                    .map_or(rest.len(), |at| at + first),
            ),
        };
        Some(segment.trim())
    })
}

/// Joins segments into a key as a user would write it.
pub(super) fn join(segments: &[Rc<KeySegment>]) -> String {
    let mut key = String::new();
    for segment in segments {
        let text = shorten(&segment.text);
        if segment.index().is_some() || text.contains('.') {
            key += &format!("[{text}]");
        } else {
            key += if key.is_empty() { "" } else { "." };
            key += &text;
        }
    }
    key
}

/// Returns `, or VERB NAME` to end a message with, where `NAME` is the name in `known` that is
/// nearest to `name`. Returns empty text if `known` is empty.
pub(crate) fn suggest_nearest<'a>(
    verb: &str,
    name: &str,
    known: impl Iterator<Item = &'a str>,
) -> String {
    // Comparing every name with every other would take too long in a huge file.
    nearest(name, known.take(100)).map_or(String::new(), |near| format!(", or {verb} {near}"))
}

/// Whether a key or variable of this name is likely to hold a secret.
pub fn looks_secret(name: &str) -> bool {
    let name = relaxed(name);
    let words = ["pass", "pwd", "secret", "credential", "authorization"];
    words.iter().any(|word| name.contains(word)) || name.ends_with("token") || name.ends_with("key")
}
