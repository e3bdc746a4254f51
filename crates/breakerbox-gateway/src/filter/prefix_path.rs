//! `PrefixPath` puts a prefix before the path.

use super::prelude::*;
use crate::config::PathTemplate;
use crate::config::keys::Grammar;

pub(super) const SYNTAX: &[Syntax] = &[Syntax("PrefixPath", &["prefix"], read)];

fn read(args: &Definition<'_>, reader: &mut Reader<'_>) -> Option<Filter> {
    // An empty prefix, as a placeholder often gives, changes nothing.
    let is_written = args.named("prefix").exists()
        || (args.node.is_scalar() && args.node.unresolved_texts().any(|it| it.contains('=')));
    let prefix = match is_written && args.value("prefix").is_none() {
        true => PathTemplate::parse("").ok()?,
        false => reader.path(args, "prefix")?,
    };
    // Spring's WebFlux gateway applies only the first `PrefixPath` that a request meets.
    let is_once = reader.grammar == Grammar::WebFlux;
    let settings = fields!["prefix": Field::text(&prefix)];
    let edit = move |request: &mut Request, context: &Context<'_>| {
        if is_once && std::mem::replace(&mut request.is_prefixed, true) {
            return Ok(None);
        }
        let prefix = context.variables.path(&prefix)?;
        request.set_path(&[prefix.trim_end_matches('/'), request.path()].concat())?;
        Ok(None)
    };
    Some(Filter::edit(Role::Other, settings, edit))
}
