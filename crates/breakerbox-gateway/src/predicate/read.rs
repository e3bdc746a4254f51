//! Reads a route's predicates.

use std::collections::HashMap;

use breakerbox_config::source::scalar::whole;
use breakerbox_config::source::{Node, Value, nearest};
use ipnet::IpNet;
use jiff::civil::date;
use jiff::fmt::temporal::Pieces;

use super::condition::{Predicate, Weight};
use crate::config::base_path::BasePath;
use crate::config::definition::{Definition, definitions, within_limit};
use crate::config::web::{header_name, method, network};
use crate::config::{HostPattern, PathPattern, PathSegment};
use crate::filter::reader::Reader;

#[rustfmt::skip]
const NAMES: [&str; 12] = [
    "Path", "Host", "Method", "Header", "Query", "Cookie", "After", "Before", "Between",
    "RemoteAddr", "XForwardedRemoteAddr", "Weight",
];

const MAX_NETWORKS: usize = 10_000;

pub(crate) fn read(list: &Node<'_>, base: &BasePath, reader: &Reader<'_>) -> Vec<Predicate> {
    let errors_before = list.error_count();
    let definitions = definitions(list, false, |_| false);
    let read = |definition| predicate(definition, base, reader);
    let mut predicates: Vec<_> = definitions.iter().filter_map(read).collect();
    // Spring serves nothing outside the base path.
    if list.error_count() == errors_before
        && predicates.iter().all(|it| it.paths().is_none())
        && let Some(pattern) = base.everything(&reader.keys.regexes)
    {
        predicates.push(Predicate::Path(vec![pattern]));
    }
    predicates
}

/// The names of the variables that `predicates` capture.
pub(crate) fn variables(predicates: &[Predicate]) -> impl Iterator<Item = &str> {
    predicates.iter().flat_map(|predicate| match predicate {
        Predicate::Path(patterns) => patterns.iter().flat_map(PathPattern::variables).collect(),
        Predicate::Host(patterns) => patterns.iter().flat_map(HostPattern::variables).collect(),
        _ => Vec::new(),
    })
}

/// The largest number of leading literal segments in any of the `Path` patterns.
pub(crate) fn literal_segments(predicates: &[Predicate]) -> usize {
    let is_literal =
        |it: &&PathSegment| matches!(it, PathSegment::Literal(text) if !text.is_empty());
    let patterns = predicates.iter().filter_map(Predicate::paths).flatten();
    let counts = patterns.map(|it| it.segments.iter().take_while(is_literal).count());
    counts.max().unwrap_or(0)
}

/// Gives the routes of each `Weight` group adjacent ranges: weights 8 and 2 become `0..8` and `8..10`.
pub(crate) fn assign_weight_ranges<'r>(predicates: impl Iterator<Item = &'r mut Predicate>) {
    let mut groups: HashMap<&str, Vec<_>> = HashMap::new();
    for predicate in predicates {
        if let Predicate::Weight(it) = predicate {
            let members = groups.entry(&it.group).or_default();
            members.push((&mut it.share, &mut it.total));
        }
    }
    for members in groups.into_values() {
        let (sum, mut start) = (members.iter().map(|(share, _)| share.end).sum(), 0);
        for (share, total) in members {
            (*share, *total) = (start..start + share.end, sum);
            start = share.end;
        }
    }
}

fn predicate(
    definition: &Definition<'_>,
    base: &BasePath,
    reader: &Reader<'_>,
) -> Option<Predicate> {
    let regexes = &reader.keys.regexes;
    let regex = |args: &Definition<'_>| {
        args.forbid_extra_arguments();
        (args.unless_blank("regexp")?.secret()).parse(|java| regexes.compile_whole(java))
    };
    match definition.name.to_ascii_lowercase().as_str() {
        "path" => {
            let flag = |value: &Value<'_>| value.text().to_ascii_lowercase().parse::<bool>().ok();
            let mut patterns = definition.all_values();
            let trailing_slash = patterns.iter().rev().find_map(flag).unwrap_or(true);
            patterns.retain(|value| flag(value).is_none());
            let read = |value: &Value<'_>| base.pattern(value, trailing_slash, regexes);
            at_least_one(definition, &patterns, "/orders/**", read).map(Predicate::Path)
        }
        "host" => {
            let parse = |text: &str| HostPattern::parse(text, reader.keys.host_has_port, regexes);
            let values = definition.all_values();
            at_least_one(definition, &values, "**.example.org", |it| it.parse(parse))
                .map(Predicate::Host)
        }
        "method" => {
            let values = definition.all_values();
            at_least_one(definition, &values, "GET,POST", |it| it.parse(method))
                .map(Predicate::Method)
        }
        "header" => definition.read(&["header", "regexp"], |args| {
            let (regex, name) = (regex(args), args.required("header")?);
            let name = name.secret_if_joined().parse(header_name)?;
            reader.check_arrives(&name, &args.node);
            Some(Predicate::Header(name, regex))
        }),
        "query" => definition.read(&["param", "regexp"], |args| {
            let (regex, name) = (regex(args), args.required("param")?);
            Some(Predicate::Query(name.text().to_owned(), regex))
        }),
        "cookie" => definition.read(&["name", "regexp"], |args| {
            let (regex, name) = (regex(args), args.required("name")?);
            let name = name.secret_if_joined().parse(cookie_name)?;
            Some(Predicate::Cookie(name, regex))
        }),
        "after" => definition.read(&["datetime"], |args| {
            Some(Predicate::Time(epoch_millis(args, "datetime")?..i64::MAX))
        }),
        "before" => definition.read(&["datetime"], |args| {
            Some(Predicate::Time(i64::MIN..epoch_millis(args, "datetime")?))
        }),
        "between" => definition.read(&["datetime1", "datetime2"], |args| {
            let (start, end) =
                epoch_millis(args, "datetime1").zip(epoch_millis(args, "datetime2"))?;
            if start >= end {
                args.node
                    .error("Between can never match; put the earlier time first");
            }
            Some(Predicate::Time(start..end))
        }),
        "remoteaddr" => definition.read(&["sources"], |args| {
            let networks = networks(args)?;
            if !reader.keys.follows_forwarding_headers() {
                return Some(Predicate::RemoteAddr(networks));
            }
            let what = "RemoteAddr with server.forward-headers-strategy";
            require_proxies(what, args, reader);
            Some(Predicate::ClientAddr(networks))
        }),
        "xforwardedremoteaddr" => definition.read(&["sources"], |args| {
            let place = args.parse("maxTrustedIndex", whole(1, i32::MAX as usize));
            require_proxies("XForwardedRemoteAddr", args, reader);
            let networks = networks(args)?;
            Some(Predicate::XForwardedRemoteAddr(
                networks,
                place.unwrap_or(1),
            ))
        }),
        "weight" => definition.read(&["group", "weight"], weight),
        _ => {
            let name = definition.shown_name();
            definition.node.error(format!(
                "breakerbox has no predicate \"{name}\"; use another, such as {}, \
                 or take the route out",
                nearest(&name, NAMES).unwrap_or_default()
            ));
            None
        }
    }
}

fn at_least_one<T>(
    definition: &Definition<'_>,
    values: &[Value<'_>],
    example: &str,
    read: impl Fn(&Value<'_>) -> Option<T>,
) -> Option<Vec<T>> {
    if values.is_empty() {
        let name = &definition.name;
        definition.node.error(format!(
            "{name} has nothing to match; write it as {name}={example}"
        ));
        return None;
    }
    Some(values.iter().filter_map(read).collect())
}

fn cookie_name(text: &str) -> Result<String, String> {
    match text.contains(|c: char| c.is_whitespace() || "=;\"".contains(c)) {
        true => Err("is not a cookie's name; write Cookie=NAME,REGEXP".into()),
        false => Ok(text.to_owned()),
    }
}

/// Reads milliseconds since 1970, written as a number or as Java's `ZonedDateTime`.
fn epoch_millis(args: &Definition<'_>, key: &'static str) -> Option<i64> {
    args.forbid_extra_arguments();
    let value = args.required(key)?;
    let Ok(millis) = value.text().parse() else {
        return value.parse(|text| {
            zoned_millis(text).ok_or_else(|| {
                "is not a time with its offset; write one such as 2030-01-20T17:42:47+01:00, \
                 or milliseconds since 1970"
                    .into()
            })
        });
    };
    if (1..100_000_000_000).contains(&millis) {
        value.warn(
            "is in milliseconds, and so before 1974; write a time such as 2030-01-20T17:42:47Z",
        );
    }
    Some(millis)
}

/// As in Java, the offset is required and decides, so no zone's rules are needed.
fn zoned_millis(text: &str) -> Option<i64> {
    let zoned = text.strip_suffix(']').and_then(|it| it.split_once('['));
    let pieces = Pieces::parse(zoned.map_or(text, |(time, _)| time)).ok()?;
    // A `Timestamp` cannot hold 9999-12-31, which files often use for "never".
    let local = pieces.date().to_datetime(pieces.time()?);
    let local = local.duration_since(date(1970, 1, 1).into()).as_millis();
    let offset = pieces.to_numeric_offset()?.seconds();
    Some(i64::try_from(local).ok()? - i64::from(offset) * 1_000)
}

fn networks(args: &Definition<'_>) -> Option<Vec<IpNet>> {
    let values = args.gathered("sources");
    let values = within_limit(&args.node, values, MAX_NETWORKS, "addresses");
    at_least_one(args, &values, "10.0.0.0/8", |it| it.parse(network))
}

/// Without trusted proxies, every client would have the proxy's address, which the networks often include.
fn require_proxies(what: &str, args: &Definition<'_>, reader: &Reader<'_>) {
    if !reader.trusts_proxies {
        args.node.error(format!(
            "{what} reads X-Forwarded-For, which any client can write; \
             list the proxies that send it under breakerbox.trusted-proxies"
        ));
    }
}

fn weight(args: &Definition<'_>) -> Option<Predicate> {
    let keys = match args.named("weight.group").exists() {
        true => ["weight.group", "weight.weight"],
        false => ["group", "weight"],
    };
    let [group, weight] = keys.map(|key| args.required(key));
    let weight = weight?.parse(whole(0, i32::MAX as u64))?;
    Some(Predicate::Weight(Weight {
        group: group?.text().to_owned(),
        share: 0..weight,
        total: weight,
    }))
}
