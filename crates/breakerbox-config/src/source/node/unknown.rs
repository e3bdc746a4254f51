//! Reports unknown keys. A key is unknown if no reader has asked for it.

use std::collections::HashSet;

use super::Node;
use crate::Severity;
use crate::source::key::{self, similarity};
use crate::source::shorten;

impl Node<'_> {
    /// Reports an error for each unknown key below this node.
    pub fn reject_unknown_keys(&self) {
        self.report_unknown_keys(Severity::Error);
    }

    /// Reports each unknown key below this node, and suggests the nearest known key.
    pub fn report_unknown_keys(&self, severity: Severity) {
        let asked = self.asked.borrow();
        // An unknown variable only ever gets a warning, since the environment is shared with other
        // programs.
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
            let shared = known.iter().map(|steps| self.shared_steps(rest, steps));
            if (shared.clone().zip(&known)).any(|(shared, steps)| shared == steps.len()) {
                continue;
            }
            let shared = shared.max().unwrap_or(0);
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
                    "{}: \"{}\" is joined to its value; put \": \" between them",
                    self.key(),
                    shorten(key)
                );
                let message = message.trim_start_matches(": ").to_owned();
                self.source.report(severity, unknown.place(), message);
            } else if !self.source.is_full_of(severity)
                && reported.insert((entry.file, unknown.key()))
            {
                // Compare the known keys with the whole key, and with the key up to its first
                // unknown segment.
                let [whole, start] = [rest, &rest[..=shared]].map(key::join);
                let score = |path: &str| similarity(&whole, path).max(similarity(&start, path));
                let advice = match key::best(asked.iter().copied(), score) {
                    Some(path) => format!("the nearest known key is {path}"),
                    None => "remove it".to_owned(),
                };
                let effect = match severity {
                    Severity::Error => "",
                    Severity::Warning => ", ignored",
                };
                unknown.report(severity, format!("unknown key{effect}; {advice}"));
            }
        }
    }
}
