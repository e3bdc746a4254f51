//! The replacements for a regular expression's matches, as Java writes them.

use std::ops::{Index, Range};

use crate::config::Regex;

pub(super) enum ReplacementPart {
    /// The text is percent-encoded if it is for a path.
    Text(String),
    /// The number of a group.
    Group(usize),
}

/// Gives `write` the parts of `text` in turn, with `pieces` in place of each match. Stops if `write`
/// returns `None`. `T` is `str` or `[u8]`.
pub(super) fn replace_all<T>(
    regex: &Regex,
    pieces: &[ReplacementPart],
    text: &T,
    mut write: impl FnMut(&T) -> Option<()>,
) -> Option<()>
where
    T: AsRef<[u8]> + Index<Range<usize>, Output = T> + ?Sized,
    str: AsRef<T>,
{
    let mut done = 0;
    for groups in regex.captures_iter(text.as_ref()) {
        let found = groups.get_match().expect("only matches are listed");
        write(&text[done..found.start()])?;
        for piece in pieces {
            write(match piece {
                ReplacementPart::Text(text) => text.as_str().as_ref(),
                ReplacementPart::Group(group) => {
                    &text[groups.get_group(*group).map_or(0..0, Into::into)]
                }
            })?;
        }
        done = found.end();
    }
    write(&text[done..text.as_ref().len()])
}

/// Parses a replacement, with Java's `$1`, `${name}` and `\$`, and Spring's `$\{name}`.
pub(super) fn pieces(java: &str, regex: &Regex) -> Result<Vec<ReplacementPart>, String> {
    let java = java.replace("$\\", "$");
    let (mut pieces, mut text, mut chars) = (Vec::new(), String::new(), java.chars());
    while let Some(mut c) = chars.next() {
        if c == '$' {
            let (group, rest) = split_group(chars.as_str(), regex).ok_or(
                "has a $ that names no group of the expression; \
                 capture with (?<name>...) and refer to it as $\\{name}",
            )?;
            pieces.extend([ReplacementPart::Text(std::mem::take(&mut text)), group]);
            chars = rest.chars();
            continue;
        }
        if c == '\\' {
            c = chars.next().unwrap_or(c);
        }
        text.push(c);
    }
    pieces.push(ReplacementPart::Text(text));
    Ok(pieces)
}

/// Splits the text after a `$` into the group that it names and the rest.
fn split_group<'a>(text: &'a str, regex: &Regex) -> Option<(ReplacementPart, &'a str)> {
    let number = |group: &str| match group.parse::<usize>() {
        Ok(number) => (number < regex.group_info().all_group_len()).then_some(number),
        Err(_) => regex.group_number(group),
    };
    let digits = text.bytes().take_while(u8::is_ascii_digit).count().min(3);
    let braced = text.strip_prefix('{').and_then(|text| text.split_once('}'));
    // Java reads as many digits as still name a group.
    let numbered = (1..=digits).rev().map(|length| text.split_at(length));
    (braced.into_iter().chain(numbered))
        .find_map(|(group, rest)| Some((ReplacementPart::Group(number(group)?), rest)))
}
