//! `.properties` files, with Spring's `#---` between documents.

use super::document::{Documents, ParseError};
use super::key::KeySegment;

pub(super) fn parse(text: &str, documents: &mut Documents) -> Result<(), ParseError> {
    let text = text.replace("\r\n", "\n");
    let mut lines = text.split(['\n', '\r']).zip(1..);
    while let Some((line, number)) = lines.next() {
        if matches!(line.trim_end(), "#---" | "!---") {
            documents.end_document();
        }
        let mut part = line.trim_start();
        if part.is_empty() || part.starts_with(['#', '!']) {
            continue;
        }
        let mut whole = String::new();
        while is_continued(part) {
            whole.push_str(&part[..part.len() - 1]);
            part = lines.next().map_or("", |(next, _)| next.trim_start());
        }
        whole.push_str(part);

        let (name, value) = split_at_separator(&whole);
        let name = unescape(name).unwrap_or_else(|| name.to_owned());
        let Some(value) = unescape(value) else {
            let message = "\\u is not followed by four hex digits; write a backslash as \\\\";
            documents.errors.push(ParseError::new(number, message));
            continue;
        };
        documents.add(KeySegment::all_of(&name, number), value.into())?;
    }
    Ok(())
}

fn is_continued(line: &str) -> bool {
    line.bytes().rev().take_while(|byte| *byte == b'\\').count() % 2 == 1
}

fn split_at_separator(line: &str) -> (&str, &str) {
    let mut escaped = false;
    let end = line.find(|c: char| {
        let ends_key = !escaped && (c == '=' || c == ':' || c.is_whitespace());
        escaped = !escaped && c == '\\';
        ends_key
    });
    let (name, rest) = line.split_at(end.unwrap_or(line.len()));
    let rest = rest.trim_start();
    (
        name,
        rest.strip_prefix(['=', ':']).unwrap_or(rest).trim_start(),
    )
}

/// Works in UTF-16, as Java does, so that two `\u` escapes can make one character.
fn unescape(text: &str) -> Option<String> {
    let mut units = Vec::new();
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        let c = match (c, if c == '\\' { chars.next() } else { None }) {
            (_, Some('u')) => {
                let mut digit = || chars.next()?.to_digit(16);
                let unit = (0..4).try_fold(0, |unit, _| Some(unit * 16 + digit()?))?;
                units.push(u16::try_from(unit).ok()?);
                continue;
            }
            (_, Some('t')) => '\t',
            (_, Some('n')) => '\n',
            (_, Some('r')) => '\r',
            (_, Some('f')) => '\x0c',
            (_, Some(c)) | (c, None) => c,
        };
        units.extend_from_slice(c.encode_utf16(&mut [0; 2]));
    }
    Some(String::from_utf16_lossy(&units))
}
