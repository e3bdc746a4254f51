//! Environment variables as overrides of keys.
//!
//! In `BREAKERBOX_ADMIN_READ_ONLY_TOKEN`, each `_` may stand for `.` or for `-`. So a variable
//! cannot be turned into a key. Instead, its name is matched, step by step, against the keys that
//! readers ask for.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};

/// The top-level keys that environment variables reach. Keys under the roots on the second line are
/// only reported, and never applied.
#[rustfmt::skip]
const ROOTS: &[&str] = &[
    "breakerbox", "hystrix", "resilience4j", "server", "spring",
    "azure", "keycloak", "okta", "security", "eureka", "logging", "management",
];

const SEPARATORS: [char; 4] = ['_', '.', '[', ']'];

/// A variable that may name a key.
#[derive(Default)]
pub(super) struct Variable {
    pub(super) name: String,
    pub(super) text: String,
    /// The name in lower case. A breaker or pipeline that only this variable declares gets its name
    /// in this spelling.
    key: String,
    /// Whether a placeholder names the variable, which then has a use even if it names no key.
    in_placeholder: Cell<bool>,
    was_read: Cell<bool>,
    was_unmatched: Cell<bool>,
}

impl Variable {
    /// Returns the variables that start with one of [`ROOTS`] and are not blank, sorted by name.
    pub(super) fn overriding(environment: &HashMap<String, String>) -> Vec<Self> {
        let is_below = |name: &str| {
            let mut rests = ROOTS.iter().filter_map(|root| strip_step(name, root));
            rests.any(|rest| !rest.is_empty())
        };
        let mut variables: Vec<_> = environment
            .iter()
            .filter(|(name, text)| {
                is_below(name) && !text.trim().is_empty() && !is_service_link(name, text)
            })
            .map(|(name, text)| Self {
                name: name.clone(),
                text: text.clone(),
                key: name.to_ascii_lowercase(),
                ..Self::default()
            })
            .collect();
        variables.sort_by(|a, b| a.name.cmp(&b.name));
        variables
    }

    /// Whether the variable is under a block that was read, but no key or placeholder used the
    /// variable.
    pub(super) fn is_unknown(&self) -> bool {
        self.was_unmatched.get() && !self.was_read.get() && !self.in_placeholder.get()
    }
}

/// Notes which of `variables` the placeholders in `texts` name.
pub(super) fn find_in_placeholders<'t>(
    variables: &[Variable],
    texts: impl Iterator<Item = &'t str>,
) {
    if variables.is_empty() {
        return;
    }
    let names: HashSet<String> = texts
        .flat_map(|text| text.split("${").skip(1))
        .filter_map(|body| body.split([':', '}']).next())
        .map(|name| letters(name).collect())
        .collect();
    for variable in variables {
        let name: String = letters(&variable.name).collect();
        variable.in_placeholder.set(names.contains(&name));
    }
}

/// A variable whose name starts with some key.
#[derive(Clone, Copy)]
pub(super) struct Override<'a> {
    pub(super) variable: &'a Variable,
    /// The rest of the variable's name after that key.
    rest: &'a str,
}

impl<'a> Override<'a> {
    pub(super) fn new(variable: &'a Variable) -> Self {
        Self {
            variable,
            rest: &variable.key,
        }
    }

    /// Matches `steps` against the rest of the name. Returns `None` if the name does not continue
    /// with those steps.
    pub(super) fn below<'s>(self, steps: impl IntoIterator<Item = &'s str>) -> Option<Self> {
        let rest = steps.into_iter().try_fold(self.rest, strip_step)?;
        Some(Self { rest, ..self })
    }

    /// The words of the variable's name that are not matched yet.
    pub(super) fn words(self) -> impl Iterator<Item = &'a str> {
        self.rest.split(SEPARATORS).filter(|word| !word.is_empty())
    }

    /// Whether no part of the name is matched yet. A variable never adds a top-level key, and is
    /// never reported as an unknown top-level key.
    pub(super) fn is_at_root(self) -> bool {
        self.rest.len() == self.variable.key.len()
    }

    /// Whether the variable names the matched key itself, and not a key below it.
    pub(super) fn is_exact(self) -> bool {
        self.rest.is_empty()
    }

    /// Whether the variable makes the matched key count as set. A variable that a placeholder uses
    /// must not create a block only because its name starts with the block's key.
    pub(super) fn counts_as_set(self) -> bool {
        self.is_exact() || !self.variable.in_placeholder.get()
    }

    pub(super) fn mark_read(self) {
        self.variable.was_read.set(true);
    }

    /// Notes that one key had no use for the variable. Another key may still read it, since
    /// `certificate-private-key` starts like `certificate`.
    pub(super) fn mark_unmatched(self) {
        self.variable.was_unmatched.set(true);
    }
}

/// Spells a key as a variable: `orders.url` becomes `ORDERS_URL`. Any `-` is left for the caller to
/// replace.
pub(super) fn variable_spelling(name: &str) -> String {
    name.to_ascii_uppercase()
        .replace(['.', '['], "_")
        .replace(']', "")
}

fn letters(name: &str) -> impl Iterator<Item = char> {
    let letters = name.chars().filter(|c| c.is_alphanumeric());
    letters.map(|c| c.to_ascii_lowercase())
}

/// Returns the rest of `name` after the whole words that spell `step`, or `None` if `name` does not
/// start with such words.
fn strip_step<'n>(name: &'n str, step: &str) -> Option<&'n str> {
    let rest = match name.split_at_checked(step.len()) {
        // Try the exact spelling first, because punctuation matters in a name such as `/api/**`.
        Some((start, rest)) if start.eq_ignore_ascii_case(step) => rest,
        _ => {
            let mut chars = name.chars();
            for wanted in letters(step) {
                let found = chars.find(|c| c.is_alphanumeric())?;
                if found.to_ascii_lowercase() != wanted {
                    return None;
                }
            }
            chars.as_str()
        }
    };
    (rest.is_empty() || rest.starts_with(SEPARATORS)).then(|| rest.trim_start_matches(SEPARATORS))
}

/// Whether Kubernetes made the variable for a service, which may well be named `server` or
/// `breakerbox-admin`: `X_SERVICE_HOST`, `X_SERVICE_PORT*`, `X_PORT=tcp://…` or `X_PORT_80_TCP*`.
fn is_service_link(name: &str, text: &str) -> bool {
    let is_protocol = |word: &str| matches!(&*word.to_ascii_lowercase(), "tcp" | "udp" | "sctp");
    let words: Vec<_> = name.split('_').collect();
    (1..words.len()).any(|start| match words[start..] {
        ["SERVICE", "HOST"] | ["SERVICE", "PORT", ..] => true,
        ["PORT"] => text
            .split_once("://")
            .is_some_and(|(scheme, _)| is_protocol(scheme)),
        ["PORT", port, protocol, ..] => port.parse::<u16>().is_ok() && is_protocol(protocol),
        _ => false,
    })
}
