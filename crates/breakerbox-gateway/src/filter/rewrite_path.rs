//! `RewritePath` replaces the matches of a regular expression in the path.

use percent_encoding::utf8_percent_encode;

use super::prelude::*;
use super::replacement::{ReplacementPart, pieces, replace_all};
use crate::config::has_dot_segment;
use crate::config::regex::{Regex, translate};
use crate::config::template::NOT_IN_PATH;
use crate::exchange::path::{join, respell};

pub(super) const SYNTAX: &[Syntax] = &[Syntax("RewritePath", &["regexp", "replacement"], read)];

fn read(args: &Definition<'_>, reader: &mut Reader<'_>) -> Option<Filter> {
    let source = args.required("regexp")?;
    let regex = source.parse(|java| reader.keys.regexes.compile(&translate(java)))?;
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
        let mut rewritten = String::from("/");
        replace_all(&regex, &replacement, &*path, |part: &str| {
            join(&mut rewritten, part);
            Some(())
        });
        if has_dot_segment(&rewritten) {
            return Err(Failure::unsafe_path());
        }
        request.set_path(&rewritten)?;
        Ok(None)
    };
    Some(Filter::edit(Role::Other, settings, edit))
}

fn replacement(java: &str, regex: &Regex) -> Result<Vec<ReplacementPart>, String> {
    if java.contains(['?', '#']) {
        return Err("is more than a path; add a query with AddRequestParameter".into());
    }
    let mut pieces = pieces(java, regex)?;
    for piece in &mut pieces {
        if let ReplacementPart::Text(text) = piece {
            *text = utf8_percent_encode(text, NOT_IN_PATH).to_string();
        }
    }
    Ok(pieces)
}
