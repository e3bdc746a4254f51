//! `SetPath` replaces the path.

use super::prelude::*;
use crate::config::PathTemplate;

struct SetPath(PathTemplate);

pub(super) const SYNTAX: &[Syntax] = &[Syntax("SetPath", &["template"], |args, reader| {
    let path = reader.path(args, "template")?;
    let settings = fields!["template": Field::text(&path)];
    Some(Filter::edit(Access::NONE, settings, SetPath(path)))
})];

impl Edit for SetPath {
    fn request(&self, request: &mut Request, context: &Context<'_>) -> Edited {
        request.set_path(&context.variables.path(&self.0)?)?;
        Ok(None)
    }
}
