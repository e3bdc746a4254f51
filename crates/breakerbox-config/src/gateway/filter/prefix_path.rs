//! `PrefixPath` puts a prefix before the path.

use std::fmt;

use super::{Filter, Syntax};
use crate::gateway::PathTemplate;

#[derive(Clone, Debug)]
pub struct PrefixPath(pub PathTemplate);

pub(super) const SYNTAX: &[Syntax] = &[Syntax("PrefixPath", &["prefix"], |args, reader| {
    Some(Filter::PrefixPath(PrefixPath(reader.path(args, "prefix")?)))
})];

impl fmt::Display for PrefixPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PrefixPath {}", self.0)
    }
}
