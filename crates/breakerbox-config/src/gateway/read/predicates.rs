//! The predicates of a route.

use super::args::{Args, Definition, definitions};
use super::web::{header_name, method};
use crate::Severity;
use crate::gateway::{HostPattern, PathPattern, Predicate, TextPattern};
use crate::source::{Node, Value};

pub(super) fn read(list: &Node<'_>, unknown_keys: Severity, host_has_port: bool) -> Vec<Predicate> {
    let starts_next = |piece: &str| {
        let name = piece.split_once('=').map_or("", |(name, _)| name);
        name.starts_with(char::is_uppercase) && name.chars().all(char::is_alphanumeric)
    };
    let definitions = definitions(list, unknown_keys, starts_next, |_| false);
    definitions
        .iter()
        .filter_map(|definition| predicate(definition, host_has_port))
        .collect()
}

fn predicate(definition: &Definition<'_>, host_has_port: bool) -> Option<Predicate> {
    match definition.name.to_ascii_lowercase().as_str() {
        "path" => {
            let is_flag = |value: &Value<'_>| {
                ["true", "false"]
                    .iter()
                    .any(|flag| value.text().eq_ignore_ascii_case(flag))
            };
            let (flags, patterns): (Vec<_>, _) =
                definition.all_values().into_iter().partition(is_flag);
            let trailing_slash = flags
                .last()
                .is_none_or(|flag| flag.text().eq_ignore_ascii_case("true"));
            let parse = |text: &str| PathPattern::parse(text, trailing_slash);
            at_least_one(definition, &patterns, "/orders/**", parse).map(Predicate::Path)
        }
        "host" => {
            let parse = |text: &str| HostPattern::parse(text, host_has_port);
            at_least_one(
                definition,
                &definition.all_values(),
                "**.example.org",
                parse,
            )
            .map(Predicate::Host)
        }
        "method" => at_least_one(definition, &definition.all_values(), "GET,POST", method)
            .map(Predicate::Method),
        "header" => definition.read(&["header", "regexp"], |args| {
            let pattern = text_pattern(args);
            Some(Predicate::Header(
                args.required("header")?
                    .secret_if_joined()
                    .parse(header_name)?,
                pattern,
            ))
        }),
        "query" => definition.read(&["param", "regexp"], |args| {
            let pattern = text_pattern(args);
            Some(Predicate::Query(
                args.required("param")?.text().to_owned(),
                pattern,
            ))
        }),
        _ => {
            definition.node.error(format!(
                "breakerbox has no predicate \"{}\"; use Path, Host, Method, Header or Query, \
                 or take the route out",
                definition.shown_name()
            ));
            None
        }
    }
}

fn text_pattern(args: &Args<'_, '_>) -> Option<TextPattern> {
    args.value("regexp")?.secret().parse(TextPattern::parse)
}

fn at_least_one<T>(
    definition: &Definition<'_>,
    values: &[Value<'_>],
    example: &str,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Option<Vec<T>> {
    if values.is_empty() {
        let name = &definition.name;
        definition.node.error(format!(
            "{name} has nothing to match; write it as {name}={example}"
        ));
        return None;
    }
    Some(
        values
            .iter()
            .filter_map(|value| value.parse(&parse))
            .collect(),
    )
}
