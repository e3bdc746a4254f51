//! `DedupeResponseHeader`.

use std::collections::HashSet;

use breakerbox_config::gateway::filter::dedupe_response_header::{DedupeResponseHeader, Retain};

use super::chain::{Context, Edit};
use crate::exchange::{Answer, headers_of};

impl Edit for DedupeResponseHeader {
    fn reply(&self, answer: &mut Answer, _: &Context<'_>) {
        let headers = headers_of(answer);
        for name in &self.names {
            if headers.get_all(name).iter().nth(1).is_none() {
                continue;
            }
            let mut values = Vec::from_iter(headers.get_all(name).iter().cloned());
            let mut seen = HashSet::new();
            match self.retain {
                Retain::First => values.truncate(1),
                Retain::Last => drop(values.drain(..values.len() - 1)),
                Retain::Unique => values.retain(|value| seen.insert(value.clone())),
            }
            headers.remove(name);
            for value in values {
                headers.append(name, value);
            }
        }
    }
}
