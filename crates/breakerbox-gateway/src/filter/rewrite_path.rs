//! `RewritePath` replaces the matches of a regular expression in the path.

use percent_encoding::utf8_percent_encode;

use super::prelude::*;
use crate::config::has_dot_segment;
use crate::config::regex::{Regex, translate};
use crate::config::template::NOT_IN_PATH;
use crate::exchange::path::{join, respell};

pub(super) enum Piece {
    /// The text is percent-encoded if it is for a path.
    Text(String),
    /// The number of a group.
    Group(usize),
}

pub(super) const SYNTAX: &[Syntax] = &[Syntax("RewritePath", &["regexp", "replacement"], read)];

fn read(args: &Args<'_, '_>, reader: &mut Reader<'_, '_>) -> Option<Filter> {
    let source = args.required("regexp")?;
    let regex = source.parse(|java| reader.regexes.compile(&translate(java)))?;
    // An empty replacement removes the match.
    let is_empty = args.named("replacement").exists() && args.value("replacement").is_none();
    let (written, replacement) = match is_empty {
        true => (String::new(), Vec::new()),
        false => (args.required("replacement")?)
            .parse(|java| Ok((java.into(), replacement(java, &regex)?)))?,
    };
    let settings = fields!["regexp": source.text(), "replacement": written];
    let literal_segments = reader.route.get().literal_segments;
    let edit = move |request: &mut Request, _: &Context<'_>| {
        let path = respell(request.path(), literal_segments);
        let (mut rewritten, mut done) = (String::from("/"), 0);
        for groups in regex.captures_iter(&path) {
            let found = groups.get_match().expect("only matches are listed");
            join(&mut rewritten, &path[done..found.start()]);
            for piece in &replacement {
                let text = match piece {
                    Piece::Text(text) => text,
                    Piece::Group(number) => {
                        groups.get_group(*number).map_or("", |at| &path[at.range()])
                    }
                };
                join(&mut rewritten, text);
            }
            done = found.end();
        }
        join(&mut rewritten, &path[done..]);
        if has_dot_segment(&rewritten) {
            return Err(Failure::unsafe_path());
        }
        request.set_path(&rewritten)?;
        Ok(None)
    };
    Some(Filter::edit(Access::NONE, settings, edit))
}

fn replacement(java: &str, regex: &Regex) -> Result<Vec<Piece>, String> {
    if java.contains(['?', '#']) {
        return Err("is more than a path; add a query with AddRequestParameter".into());
    }
    let mut pieces = pieces(java, regex)?;
    for piece in &mut pieces {
        if let Piece::Text(text) = piece {
            *text = utf8_percent_encode(text, NOT_IN_PATH).to_string();
        }
    }
    Ok(pieces)
}

/// Parses a replacement, with Java's `$1`, `${name}` and `\$`, and Spring's `$\{name}`.
pub(super) fn pieces(java: &str, regex: &Regex) -> Result<Vec<Piece>, String> {
    let java = java.replace("$\\", "$");
    let (mut pieces, mut text, mut chars) = (Vec::new(), String::new(), java.chars());
    while let Some(mut c) = chars.next() {
        if c == '$' {
            let (group, rest) = split_group(chars.as_str(), regex).ok_or(
                "has a $ that names no group of the expression; \
                 capture with (?<name>...) and refer to it as $\\{name}",
            )?;
            pieces.extend([Piece::Text(std::mem::take(&mut text)), group]);
            chars = rest.chars();
            continue;
        }
        if c == '\\' {
            c = chars.next().unwrap_or(c);
        }
        text.push(c);
    }
    pieces.push(Piece::Text(text));
    Ok(pieces)
}

/// Splits the text after a `$` into the group that it names and the rest.
fn split_group<'a>(text: &'a str, regex: &Regex) -> Option<(Piece, &'a str)> {
    let number = |group: &str| match group.parse::<usize>() {
        Ok(number) => (number < regex.group_info().all_group_len()).then_some(number),
        Err(_) => regex.group_number(group),
    };
    let digits = text.bytes().take_while(u8::is_ascii_digit).count().min(3);
    let braced = text.strip_prefix('{').and_then(|text| text.split_once('}'));
    // Java reads as many digits as still name a group.
    let numbered = (1..=digits).rev().map(|length| text.split_at(length));
    (braced.into_iter().chain(numbered))
        .find_map(|(group, rest)| Some((Piece::Group(number(group)?), rest)))
}
