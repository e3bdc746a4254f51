//! `SetPath` replaces the path.

use super::prelude::*;

pub(super) const SYNTAX: &[Syntax] = &[Syntax("SetPath", &["template"], |args, reader| {
    let path = reader.path(args, "template")?;
    let settings = fields!["template": Field::text(&path)];
    let edit = move |request: &mut Request, context: &Context<'_>| {
        request.set_path(&context.variables.path(&path)?)?;
        Ok(None)
    };
    Some(Filter::edit(Role::Other, settings, edit))
})];
