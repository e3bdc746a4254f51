//! `PrefixPath` puts a prefix before the path.

use std::fmt;

use super::{Filter, Reader, Syntax};
use crate::gateway::PathTemplate;
use crate::gateway::args::Args;
use crate::gateway::spring::Grammar;

#[derive(Clone, Debug)]
pub struct PrefixPath {
    pub prefix: PathTemplate,
    /// Of those that have this set, only the first that a request meets applies, as in Spring's
    /// WebFlux gateway.
    pub is_once: bool,
}

pub(super) const SYNTAX: &[Syntax] = &[Syntax("PrefixPath", &["prefix"], read)];

fn read(args: &Args<'_, '_>, reader: &mut Reader<'_, '_>) -> Option<Filter> {
    // An empty prefix, as a placeholder often gives, changes nothing.
    let is_written = args.named("prefix").exists()
        || (args.node().is_scalar() && args.node().unresolved_texts().any(|it| it.contains('=')));
    let prefix = match is_written && args.value("prefix").is_none() {
        true => PathTemplate::parse("").ok()?,
        false => reader.path(args, "prefix")?,
    };
    let is_once = reader.grammar == Grammar::WebFlux;
    Some(Filter::PrefixPath(PrefixPath { prefix, is_once }))
}

impl fmt::Display for PrefixPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PrefixPath {}", self.prefix)
    }
}
