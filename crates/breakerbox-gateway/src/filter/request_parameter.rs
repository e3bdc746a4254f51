//! `AddRequestParameter`, `RemoveRequestParameter` and `RewriteRequestParameter`.

use std::borrow::Cow;

use percent_encoding::utf8_percent_encode;

use super::prelude::*;
use super::variables::encode_once;
use crate::config::template::RESERVED;
use crate::exchange::path::parameter_value;

pub(super) const SYNTAX: &[Syntax] = &[
    Syntax("AddRequestParameter", &["name", "value"], add),
    Syntax("RemoveRequestParameter", &["name"], |args, _| {
        args.forbid_extra_arguments();
        Some(filter(args.required("name")?.text().to_owned(), None))
    }),
    Syntax("RewriteRequestParameter", &["name", "replacement"], rewrite),
];

fn add(args: &Definition<'_>, reader: &mut Reader<'_>) -> Option<Filter> {
    let (name, value) = (args.required("name"), reader.value(args));
    let (name, value) = (encode_once([name?.text()]), value?);
    let settings = fields!["name": &*name];
    let edit = move |request: &mut Request, context: &Context<'_>| {
        let (path, query) = (request.path(), request.query());
        let is_separated = query.is_empty() || query.ends_with('&');
        let separator = if is_separated { "" } else { "&" };
        let value = encode_once(context.variables.fill(&value.parts));
        request.set_target(format!("{path}?{query}{separator}{name}={value}"))?;
        Ok(None)
    };
    Some(Filter::edit(Role::Other, settings, edit))
}

fn rewrite(args: &Definition<'_>, _: &mut Reader<'_>) -> Option<Filter> {
    let value = args.verbatim("replacement", |text| Ok(text.to_owned()));
    let name = args.required("name")?.text().to_owned();
    let pair = [&name, &value?].map(|text| utf8_percent_encode(text, RESERVED).to_string());
    Some(filter(name, Some(pair.join("="))))
}

/// `name` is decoded. `replacement` is the percent-encoded `name=value` that stands in for the removed pairs.
fn filter(name: String, replacement: Option<String>) -> Filter {
    let settings = fields!["name": &*name];
    // The other parameters stay as the client spelled them.
    let edit = move |request: &mut Request, _: &Context<'_>| {
        let is_named = |pair: &str| parameter_value(pair, &name).is_some();
        if !request.query().split(['&', ';']).any(is_named) {
            return Ok(None);
        }
        let (mut kept, mut is_found) = (Vec::new(), false);
        for pair in request.query().split('&') {
            if is_named(pair) {
                is_found = true;
            } else if pair.split(';').any(is_named) {
                // Some servers split a query there too, and would find the parameter.
                kept.push(Cow::from(pair.replace(';', "%3B")));
            } else if !pair.is_empty() {
                kept.push(pair.into());
            }
        }
        let replacement = replacement.as_ref().filter(|_| is_found);
        kept.extend(replacement.map(|pair| pair.into()));
        let separator = if kept.is_empty() { "" } else { "?" };
        request.set_target([request.path(), separator, &kept.join("&")].concat())?;
        Ok(None)
    };
    Filter::edit(Role::Other, settings, edit)
}
