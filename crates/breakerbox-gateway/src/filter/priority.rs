//! `Priority` sets the priority that bulkheads give to a route's requests.

use breakerbox::Priority;
use breakerbox_config::source::scalar::choice;

use super::prelude::*;

pub(super) const SYNTAX: &[Syntax] = &[Syntax("Priority", &["level"], |args, _| {
    let priority = args
        .required("level")?
        .parse(choice(&Priority::by_name()))?;
    let edit = move |request: &mut Request, _: &Context<'_>| {
        request.priority = priority;
        Ok(None)
    };
    let settings = fields!["level": priority.as_str()];
    Some(Filter::edit(Role::SetsPriority, settings, edit))
})];
