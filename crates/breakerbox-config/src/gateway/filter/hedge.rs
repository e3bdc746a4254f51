//! `Hedge` sends a slow request again without waiting for it to fail.

use std::fmt;
use std::time::Duration;

use http::Method;

use super::{Filter, Syntax};
use crate::gateway::web::{join, methods};
use crate::source::scalar::{positive_duration, spell, whole};

const MAX_BACKUPS: u32 = 10;

#[derive(Clone, Debug)]
pub struct Hedge {
    /// Time without response headers before each further copy is sent.
    pub delay: Duration,
    /// Copies after the first; at least 1.
    pub backups: u32,
    /// Only requests with these methods are hedged.
    pub methods: Vec<Method>,
}

pub(super) const SYNTAX: &[Syntax] = &[Syntax("Hedge", &["delay", "backups"], |args, _| {
    Some(Filter::Hedge(Hedge {
        backups: args.parse("backups", whole(1, MAX_BACKUPS)).unwrap_or(1),
        methods: methods(args, &[Method::GET, Method::HEAD]),
        delay: args.required("delay")?.parse(positive_duration)?,
    }))
})];

impl fmt::Display for Hedge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (delay, backups, methods) = (spell(self.delay), self.backups, join(&self.methods));
        write!(
            f,
            "Hedge after {delay}; backups {backups}; methods {methods}"
        )
    }
}
