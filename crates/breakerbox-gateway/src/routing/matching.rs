//! Whether a request meets a predicate, and what that captures.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use crate::config::web::split_port;
use crate::config::{Glob, HostPattern, PathEnd, PathPattern, Predicate, Segment};
use crate::exchange::Request;
use crate::exchange::client_info::listed_ip;
use crate::exchange::path::{segment_value, without_parameters};
use crate::filter::Variables;

/// Whether `request` would meet `predicate` if it were for `path`.
pub(super) fn holds(
    predicate: &Predicate,
    request: &Request,
    path: &str,
    variables: &mut Variables,
) -> bool {
    let peer = || request.exchange.client.address.ip().to_canonical();
    match predicate {
        Predicate::Path(patterns) => {
            (patterns.iter()).any(|pattern| variables.keep_if(|it| path_fits(pattern, path, it)))
        }
        Predicate::Host(patterns) => {
            (patterns.iter()).any(|pattern| host_fits(pattern, request.host(), variables))
        }
        Predicate::Method(methods) => methods.contains(&request.method),
        Predicate::Header(name, None) => request.headers.contains_key(name),
        Predicate::Header(name, Some(regex)) => request.headers.get_all(name).iter().any(|line| {
            let line = String::from_utf8_lossy(line.as_bytes());
            regex.is_match(&*line) || line.split(',').any(|value| regex.is_match(value.trim()))
        }),
        Predicate::Query(name, regex) => (request.query_values(name))
            .any(|value| regex.as_ref().is_none_or(|regex| regex.is_match(&value))),
        Predicate::Cookie(name, regex) => request.cookie_values(name).any(|value| {
            (regex.as_ref()).is_none_or(|regex| regex.is_match(&*String::from_utf8_lossy(value)))
        }),
        Predicate::Time(span) => span.contains(&request.time()),
        Predicate::RemoteAddr(networks) => networks.iter().any(|it| it.contains(&peer())),
        Predicate::ClientAddr(networks) => {
            let client = request.exchange.client_info.address;
            networks.iter().any(|it| it.contains(&client))
        }
        Predicate::XForwardedRemoteAddr(networks, place) => {
            // Only a trusted proxy's header is still there.
            let client = listed_ip(&request.headers, peer(), *place);
            client.is_some_and(|client| networks.iter().any(|it| it.contains(&client)))
        }
        Predicate::Weight {
            group,
            share,
            total,
        } => (draw(request, group).checked_rem(*total)).is_some_and(|it| share.contains(&it)),
    }
}

/// A random number that is the same whenever it is asked for, so that just one route of a group holds.
fn draw(request: &Request, group: &str) -> u64 {
    static KEYS: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    // Not the request's id, which a client may choose.
    KEYS.hash_one((
        request.exchange.started,
        request.exchange.client.address,
        group,
    ))
}

pub(crate) fn path_fits(pattern: &PathPattern, mut rest: &str, variables: &mut Variables) -> bool {
    for (index, segment) in pattern.segments.iter().enumerate() {
        let Some(after_slash) = rest.strip_prefix('/') else {
            return false;
        };
        let end = after_slash.bytes().position(|byte| byte == b'/');
        let text;
        (text, rest) = after_slash.split_at(end.unwrap_or(after_slash.len()));
        // As in Spring, `/a/*` fits `/a/`.
        let is_final_star = matches!(segment, Segment::Any)
            && rest.is_empty()
            && index + 1 == pattern.segments.len();
        if !is_final_star && !segment_fits(segment, text, variables) {
            return false;
        }
    }
    match &pattern.ending {
        PathEnd::Exact => rest.is_empty(),
        PathEnd::OptionalSlash => rest.is_empty() || rest == "/",
        PathEnd::Rest(name) => {
            if let Some(name) = name {
                variables.push_encoded(name, rest);
            }
            rest.is_empty() || rest.starts_with('/')
        }
    }
}

pub(super) fn segment_fits(segment: &Segment, text: &str, variables: &mut Variables) -> bool {
    match segment {
        Segment::Literal(literal) => segment_value(text) == literal.as_str(),
        Segment::Any => !text.is_empty(),
        Segment::Variable(name) => {
            let value = without_parameters(text);
            variables.push_encoded(name, value);
            !value.is_empty()
        }
        Segment::Glob(glob) => !text.is_empty() && glob_fits(glob, &segment_value(text), variables),
    }
}

fn host_fits(pattern: &HostPattern, mut host: &str, variables: &mut Variables) -> bool {
    if !pattern.include_port {
        host = split_port(host).0;
    }
    match &pattern.glob {
        Some(glob) => glob_fits(glob, host, variables),
        None => host.eq_ignore_ascii_case(&pattern.source),
    }
}

fn glob_fits(glob: &Glob, text: &str, variables: &mut Variables) -> bool {
    if glob.variables.is_empty() {
        return glob.regex.is_match(text);
    }
    let mut groups = glob.regex.create_captures();
    glob.regex.captures(text, &mut groups);
    for (name, group) in glob.variables.iter().filter(|_| groups.is_match()) {
        variables.push_decoded(name, groups.get_group(*group).map_or("", |it| &text[it]));
    }
    groups.is_match()
}
