//! `SetPath` replaces the path.

use std::fmt;

use super::{Filter, Syntax};
use crate::gateway::PathTemplate;

#[derive(Clone, Debug)]
pub struct SetPath(pub PathTemplate);

pub(super) const SYNTAX: &[Syntax] = &[Syntax("SetPath", &["template"], |args, reader| {
    Some(Filter::SetPath(SetPath(reader.path(args, "template")?)))
})];

impl fmt::Display for SetPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SetPath {}", self.0)
    }
}
