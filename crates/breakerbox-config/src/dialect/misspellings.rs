//! Warns of names and keys that are probably misspelled or misplaced.

use std::collections::{BTreeMap, HashMap};

use crate::BreakerConfig;
use crate::source::{Node, relaxed, shorten, similarity};

/// Warns of each pipeline that has no breaker, but whose name looks like a misspelling of a
/// breaker's name.
pub(super) fn warn_of_missed_breakers(
    breakers: &BTreeMap<String, BreakerConfig>,
    pipelines: &BTreeMap<&str, Node<'_>>,
) {
    // Comparing every name with every other would take too long in a huge file.
    const MAX_COMPARISONS: usize = 100_000;
    let names = || breakers.keys().map(String::as_str);
    let spellings: HashMap<_, _> = names().map(|name| (relaxed(name), name)).collect();
    for (name, node) in pipelines {
        let mut candidates = names().take(MAX_COMPARISONS / pipelines.len());
        let meant = spellings.get(&relaxed(name)).copied();
        let meant = meant.or_else(|| candidates.find(|known| is_misspelt(name, known)));
        if let Some(meant) = meant.map(shorten) {
            let name = shorten(name);
            node.warn(format!(
                    "the pipeline \"{name}\" has no breaker; to use \"{meant}\", spell both names alike, \
                     or else set breakerbox.pipelines.{name}.breaker to off"
                ));
        }
    }
}

pub(super) fn warn_of_similar_names(declarations: &BTreeMap<String, Node<'_>>) {
    let mut spellings = HashMap::new();
    for (name, node) in declarations {
        if let Some(other) = spellings.insert(relaxed(name), name) {
            let other = shorten(other);
            node.warn(format!(
                "this is a separate breaker from \"{other}\"; to make them one breaker, \
                 spell both names alike"
            ));
        }
    }
}

/// Whether `name` differs from `known` by one typo, or by two if the name is long.
fn is_misspelt(name: &str, known: &str) -> bool {
    let start = |name| relaxed(name).chars().take(40).collect::<String>();
    let (name, known) = (start(name), start(known));
    let allowed = (known.len() / 4).min(1 + known.len() / 12).min(2);
    name.len().abs_diff(known.len()) <= allowed
        && (1..=allowed).contains(&strsim::osa_distance(&name, &known))
}

/// Warns of settings that are meant for breakerbox, but are misspelled or nested so that they look
/// like another program's keys.
pub(super) fn warn_of_misplaced_keys(root: &Node<'_>) {
    const ROOTS: [&str; 3] = ["breakerbox", "resilience4j", "hystrix"];
    let is_near = |name, known| (0.8..1.0).contains(&similarity(name, known));
    for (name, node) in root.named() {
        if let Some(known) = ROOTS.into_iter().find(|known| is_near(name, known)) {
            node.warn(format!(
                "unknown key, ignored; the nearest known key is {known}"
            ));
        }
    }
    let spring = root.get("spring");
    for parent in [spring.get("cloud"), spring.get("cloud.gateway"), spring] {
        for known in ROOTS {
            let misplaced = parent.get(known);
            if misplaced.is_set() {
                misplaced.warn(format!("ignored here; move {known} to the top level"));
            }
        }
    }
}
