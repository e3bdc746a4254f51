//! `AddRequestHeadersIfNotPresent` gives a request the headers that it lacks.

use breakerbox_config::source::{Node, Value};
use http::{HeaderName, HeaderValue};

use super::prelude::*;
use super::request_header::add;
use crate::config::web::settable_header_name;

const MAX_VALUES: usize = 100;

pub(super) const SYNTAX: &[Syntax] = &[Syntax(
    "AddRequestHeadersIfNotPresent",
    &["keyValues"],
    read,
)];

const ADVICE: &str = "write NAME:VALUE with no space, or under args.keyValues a list of `key:` and \
                    `value:`, where values may also hold commas";

fn read(args: &Definition<'_>, reader: &mut Reader<'_>) -> Option<Filter> {
    let items = args.named("keyValues").items();
    let pairs: Vec<_> = match items.iter().all(Node::is_scalar) {
        true => args.gathered("keyValues").into_iter().map(split).collect(),
        false => items.iter().map(key_and_value).collect(),
    };
    if !(1..=MAX_VALUES).contains(&pairs.len()) {
        args.node
            .error(format!("takes from 1 to {MAX_VALUES} headers; {ADVICE}"));
        return None;
    }
    // Each name is listed once, with all its values.
    let mut headers: Vec<(HeaderName, Vec<_>)> = Vec::new();
    for (name, value) in pairs.into_iter().flatten() {
        let name = name.parse(settable_header_name)?;
        let value = reader.template(value, &args.node)?;
        match headers.iter_mut().find(|(known, _)| *known == name) {
            Some((_, values)) => values.push(value),
            None => headers.push((name, vec![value])),
        }
    }
    let settings = fields!["headers": Field::list(headers.iter().map(|(name, _)| name))];
    let edit = move |request: &mut Request, context: &Context<'_>| {
        let is_blank = |line: &HeaderValue| line.as_bytes().trim_ascii().is_empty();
        for (name, values) in &headers {
            if request.headers.get_all(name).iter().all(is_blank) {
                // Many servers read only the first line.
                request.headers.remove(name);
                for value in values {
                    add(request, name, context.variables.header_value(value)?)?;
                }
            }
        }
        Ok(None)
    };
    Some(Filter::edit(Role::Other, settings, edit))
}

fn split(pair: Value<'_>) -> Option<(Value<'_>, Value<'_>)> {
    let pair = pair.secret();
    let parts = <[_; 2]>::try_from(pair.parts(pair.text().splitn(2, ':')));
    if parts.is_err() {
        pair.error(format!("is not a header with its value; {ADVICE}"));
    }
    parts.ok().map(Into::into)
}

fn key_and_value<'a>(item: &Node<'a>) -> Option<(Value<'a>, Value<'a>)> {
    if item.is_scalar() {
        return split(item.value()?);
    }
    let pair = item.get("key").value().zip(item.get("value").value());
    match pair {
        Some(_) => item.reject_unknown_keys(),
        None => item.error(format!("is not a header with its value; {ADVICE}")),
    }
    pair
}
