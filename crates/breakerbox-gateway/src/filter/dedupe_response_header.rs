//! `DedupeResponseHeader` drops repeats of response headers.

use std::collections::HashSet;

use breakerbox_config::source::scalar::choice;

use super::prelude::*;
use crate::config::web::header_name;
use crate::exchange::hop_by_hop::set_all;

#[derive(Clone, Copy, Debug)]
enum Retain {
    First,
    Last,
    /// One of each value, in order.
    Unique,
}

pub(super) const SYNTAX: &[Syntax] = &[Syntax("DedupeResponseHeader", &["name", "strategy"], read)];

fn read(args: &Definition<'_>, _: &mut Reader<'_>) -> Option<Filter> {
    let strategies = [
        ("RETAIN_FIRST", Retain::First),
        ("RETAIN_LAST", Retain::Last),
        ("RETAIN_UNIQUE", Retain::Unique),
    ];
    let retain = args.parse("strategy", choice(&strategies));
    let names = args.required("name")?;
    let names = names.parts(names.text().split([' ', '\t', '\n', ',']));
    let names = Vec::from_iter(names.iter().filter_map(|name| name.parse(header_name)));
    let retain = retain.unwrap_or(Retain::First);
    let settings =
        fields!["headers": Field::list(&names), "retain": format!("{retain:?}").to_lowercase()];
    let edit = move |answer: &mut Answer| {
        let headers = headers_of(answer);
        for name in &names {
            if headers.get_all(name).iter().nth(1).is_none() {
                continue;
            }
            let mut values = Vec::from_iter(headers.get_all(name).iter().cloned());
            let mut seen = HashSet::new();
            match retain {
                Retain::First => values.truncate(1),
                Retain::Last => drop(values.drain(..values.len() - 1)),
                Retain::Unique => values.retain(|value| seen.insert(value.clone())),
            }
            set_all(headers, name, values);
        }
    };
    Some(Filter::edit(Role::Other, settings, OnReply(edit)))
}
