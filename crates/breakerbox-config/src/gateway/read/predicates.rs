//! The predicates of a route.

use crate::gateway::args::{Args, Definition, definitions};
use crate::gateway::filter::reader::Reader;
use crate::gateway::web::{header_name, method};
use crate::gateway::{HostPattern, PathPattern, Predicate};
use crate::source::{Node, Value};

pub(super) fn read(list: &Node<'_>, reader: &Reader<'_, '_>) -> Vec<Predicate> {
    let definitions = definitions(list, false, |_| false);
    let read = |definition| predicate(definition, reader);
    definitions.iter().filter_map(read).collect()
}

/// The names of the variables that `predicates` capture.
pub(super) fn variables(predicates: &[Predicate]) -> impl Iterator<Item = &str> {
    predicates.iter().flat_map(|predicate| match predicate {
        Predicate::Path(patterns) => patterns.iter().flat_map(PathPattern::variables).collect(),
        Predicate::Host(patterns) => patterns.iter().flat_map(HostPattern::variables).collect(),
        Predicate::Method(_) | Predicate::Header(..) | Predicate::Query(..) => Vec::new(),
    })
}

fn predicate(definition: &Definition<'_>, reader: &Reader<'_, '_>) -> Option<Predicate> {
    let regexes = reader.regexes;
    let regex = |args: &Args<'_, '_>| {
        args.refuse_surplus();
        (args.unless_blank("regexp")?.secret()).parse(|java| regexes.compile_whole(java))
    };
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
            let parse = |text: &str| PathPattern::parse(text, trailing_slash, regexes);
            at_least_one(definition, &patterns, "/orders/**", parse).map(Predicate::Path)
        }
        "host" => {
            let parse = |text: &str| HostPattern::parse(text, reader.spring.host_has_port, regexes);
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
            let (regex, name) = (regex(args), args.required("header")?);
            let name = name.secret_if_joined().parse(header_name)?;
            reader.check_arrives(name.as_str(), args.node());
            Some(Predicate::Header(name, regex))
        }),
        "query" => definition.read(&["param", "regexp"], |args| {
            let (regex, name) = (regex(args), args.required("param")?);
            Some(Predicate::Query(name.text().to_owned(), regex))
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
