//! `StripPrefix` and `StripContextPath` drop leading path segments.

use std::fmt;

use super::{Filter, Syntax};
use crate::source::scalar::whole;

#[derive(Clone, Debug)]
pub struct StripPrefix(pub usize);

pub(super) const SYNTAX: &[Syntax] = &[
    Syntax("StripPrefix", &["parts"], |args, _| {
        let parts = args.parse("parts", whole(0, 1_000)).unwrap_or(1);
        Some(Filter::StripPrefix(StripPrefix(parts)))
    }),
    Syntax("StripContextPath", &[], |_, reader| {
        let parts = reader.route.get().base_segments;
        Some(Filter::StripPrefix(StripPrefix(parts)))
    }),
];

impl fmt::Display for StripPrefix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "StripPrefix {}", self.0)
    }
}
