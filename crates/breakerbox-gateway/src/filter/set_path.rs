//! `SetPath` replaces the path.

use breakerbox::fields;
use breakerbox::internals::describe::Field;

use super::chain::{Context, Edit, Edited};
use super::definition::{Access, Filter};
use super::reader::Syntax;
use crate::config::PathTemplate;
use crate::exchange::Request;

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
