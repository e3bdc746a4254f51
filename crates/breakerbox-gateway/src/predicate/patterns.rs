//! Matches paths and hosts against patterns, and captures the patterns' variables.

use crate::config::web::split_port;
use crate::config::{Glob, HostPattern, PathEnd, PathPattern, PathSegment};
use crate::exchange::path::{segment_value, without_blank_segments, without_parameters};
use crate::filter::Variables;

/// Like [`path_matches`], for a caller that needs no variables.
pub(crate) fn is_for_path(pattern: &PathPattern, path: &str) -> bool {
    let path = without_blank_segments(path);
    path_matches(pattern, &path, &mut Variables::default())
}

pub(crate) fn path_matches(
    pattern: &PathPattern,
    mut rest: &str,
    variables: &mut Variables,
) -> bool {
    for (index, segment) in pattern.segments.iter().enumerate() {
        let Some(after_slash) = rest.strip_prefix('/') else {
            return false;
        };
        let end = after_slash.bytes().position(|byte| byte == b'/');
        let text;
        (text, rest) = after_slash.split_at(end.unwrap_or(after_slash.len()));
        // As in Spring, `/a/*` matches `/a/`.
        let is_final_star = matches!(segment, PathSegment::Any)
            && rest.is_empty()
            && index + 1 == pattern.segments.len();
        if !is_final_star && !segment_matches(segment, text, variables) {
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

pub(crate) fn segment_matches(
    segment: &PathSegment,
    text: &str,
    variables: &mut Variables,
) -> bool {
    match segment {
        PathSegment::Literal(literal) => segment_value(text) == literal.as_str(),
        PathSegment::Any => !text.is_empty(),
        PathSegment::Variable(name) => {
            let value = without_parameters(text);
            variables.push_encoded(name, value);
            !value.is_empty()
        }
        PathSegment::Glob(glob) => {
            !text.is_empty() && glob_matches(glob, &segment_value(text), variables)
        }
    }
}

pub(super) fn host_matches(
    pattern: &HostPattern,
    mut host: &str,
    variables: &mut Variables,
) -> bool {
    if !pattern.include_port {
        host = split_port(host).0;
    }
    match &pattern.glob {
        Some(glob) => glob_matches(glob, host, variables),
        None => host.eq_ignore_ascii_case(&pattern.source),
    }
}

fn glob_matches(glob: &Glob, text: &str, variables: &mut Variables) -> bool {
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
