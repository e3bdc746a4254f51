//! What a request for data asks for, beside the figures that every viewer gets.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::history::Range;

/// The page asks for the charts of the cards that it shows.
const MAX_CHARTS: usize = 1000;

#[derive(Default)]
pub(crate) struct Query {
    /// The breaker whose details are open.
    pub(super) selected: Option<String>,
    /// A part of the names whose outages are listed.
    pub(super) filter: String,
    pub(super) range: Range,
    /// By [`key`].
    pub(super) charts: HashSet<u32>,
}

impl Query {
    pub(crate) fn parse(text: &str) -> Self {
        let mut query = Self::default();
        for (name, value) in form_urlencoded::parse(text.as_bytes()) {
            match (&*name, &*value) {
                ("selected", name) => query.selected = Some(name.to_owned()),
                ("filter", part) => query.filter = part.to_owned(),
                ("range", "hour") => query.range = Range::Hour,
                ("charts", keys) => {
                    let keys = keys.split('.').filter_map(|key| key.parse().ok());
                    query.charts = keys.take(MAX_CHARTS).collect();
                }
                _ => {}
            }
        }
        query
    }
}

/// Stands for a name in a query, where hundreds of names would not fit. Two that share a key only
/// cost a chart that was not needed.
pub(super) fn key(name: &str) -> u32 {
    let mut hasher = DefaultHasher::new();
    name.hash(&mut hasher);
    hasher.finish() as u32
}
