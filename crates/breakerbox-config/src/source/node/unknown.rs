//! The keys that nobody asked for.

use std::collections::HashSet;
use std::rc::Rc;

use super::Node;
use crate::Severity;
use crate::source::key::{self, Segment, similarity};
use crate::source::shorten;

impl Node<'_> {
    /// Reports an error for each key below this one that nobody asked for.
    pub fn reject_unknown_keys(&self) {
        self.report_unknown_keys(Severity::Error);
    }

    /// Reports each key below this one that nobody asked for, with the nearest that somebody did.
    pub fn report_unknown_keys(&self, severity: Severity) {
        let asked = self.asked.borrow();
        // Only ever a warning, since the environment is shared with other programs.
        for o in self.overrides.iter().filter(|o| !o.is_at_root()) {
            if asked.iter().all(|path| o.below(path.split('.')).is_none()) {
                o.mark_unmatched();
            }
        }
        if self.entries.is_empty() {
            return;
        }
        let known: Vec<_> = asked.iter().map(|path| self.steps(path)).collect();
        let mut reported = HashSet::new();
        for &entry in &self.entries {
            let rest = self.rest(entry);
            if known
                .iter()
                .any(|steps| self.shared_steps(rest, steps) == steps.len())
            {
                continue;
            }
            let shared = known
                .iter()
                .map(|steps| self.shared_steps(rest, steps))
                .max()
                .unwrap_or(0);
            if shared == rest.len() {
                if !entry.text.trim().is_empty() {
                    let advice =
                        "takes keys, not a plain value; indent them under it, as `key: value`";
                    self.below(shared, vec![entry]).report(severity, advice);
                }
                continue;
            }
            let unknown = self.below(shared + 1, vec![entry]);
            // In `token:abc`, with no space, the "key" holds the value.
            if let Some((key, _)) = rest[shared].text.split_once([':', '=', '\u{ff1a}']) {
                let message = format!(
                    "{}: \"{}\" runs into its value; put \": \" between them",
                    self.key(),
                    shorten(key)
                );
                self.source.report(
                    severity,
                    unknown.place(),
                    message.trim_start_matches(": ").to_owned(),
                );
            } else if !self.source.is_full_of(severity)
                && reported.insert((entry.file, unknown.key()))
            {
                let advice = match nearest_path(rest, shared + 1, &asked) {
                    Some(path) => format!("the nearest known key is {path}"),
                    None => "remove it".to_owned(),
                };
                let effect = if severity == Severity::Error {
                    ""
                } else {
                    ", ignored"
                };
                unknown.report(severity, format!("unknown key{effect}; {advice}"));
            }
        }
    }
}

/// The known path most like the key `rest`, taken whole or up to its first unknown segment.
fn nearest_path(
    rest: &[Rc<Segment>],
    unknown: usize,
    known: &[&'static str],
) -> Option<&'static str> {
    let spellings = [key::join(rest), key::join(&rest[..unknown])];
    let score = |path: &str| {
        spellings
            .iter()
            .map(|key| similarity(key, path))
            .fold(0.0, f64::max)
    };
    let scored = known.iter().map(|path| (score(path), *path));
    scored
        .min_by(|a, b| b.0.total_cmp(&a.0))
        .map(|(_, path)| path)
}
