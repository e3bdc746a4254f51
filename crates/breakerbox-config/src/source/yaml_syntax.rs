//! Handles YAML syntax errors. A Maven token is replaced, and any other error is explained.

use granit_parser::{ErrorKind, ScanError};

use super::document::ParseError;

/// If the error is about a Maven `@token@`, returns the text with `${token}` in its place.
pub(super) fn replace_token(text: &str, error: &ScanError) -> Option<String> {
    let (before, rest) = text.split_at_checked(error.marker().byte_offset()?)?;
    let (name, after) = rest.strip_prefix('@')?.split_once('@')?;
    let is_token = matches!(error.kind(), ErrorKind::UnexpectedCharacter { .. })
        && !name.is_empty()
        && (name.chars()).all(|c| c.is_alphanumeric() || "-_.".contains(c));
    is_token.then(|| format!("{before}${{{name}}}{after}"))
}

/// Whether `c` is a non-ASCII space, as is common in text that was copied from a web page.
pub(super) fn is_unicode_space(c: char) -> bool {
    c.is_whitespace() && !c.is_ascii()
}

pub(super) const UNICODE_SPACE_ADVICE: &str =
    "a non-breaking or wide space stands here or just above; replace it with a plain space";

pub(super) fn explain(text: &str, error: &ScanError) -> ParseError {
    let number = error.marker().line();
    // Look at the line before too, since the parser may notice an error one line late.
    let lines = text.lines().take(number).skip(number.saturating_sub(2));
    let lines = Vec::from_iter(lines.filter_map(|line| line.split('#').next()));
    let code = || lines.iter();
    let has_placeholder_in_brackets = code().any(|line| {
        line.split_once("${")
            .is_some_and(|(before, _)| before.contains(['[', '{']))
    });
    let advice = match error.kind() {
        ErrorKind::RecursionLimitExceeded => return ParseError::too_deep(number),
        ErrorKind::TabNotAllowed
        | ErrorKind::TabInBlockIndentation
        | ErrorKind::TabInIndentation
        | ErrorKind::TabInPlainScalar => "indent with spaces, not tabs",
        ErrorKind::UnknownQuotedScalarEscape => "use single quotes around text with backslashes",
        ErrorKind::UnknownAnchor | ErrorKind::MissingAnchorOrAliasName => {
            "quote a value that starts with * or &"
        }
        ErrorKind::UnexpectedCharacter { character } if character.is_control() => {
            "remove that character"
        }
        _ if code().any(|line| line.starts_with("```")) => "remove the lines of Markdown's ```",
        ErrorKind::UnexpectedCharacter { .. } => "quote a value that starts with that character",
        _ if code().any(|line| line.contains(is_unicode_space)) => UNICODE_SPACE_ADVICE,
        _ if code().any(|line| line.contains('\u{ff1a}')) => "write the full-width colon as \": \"",
        _ if has_placeholder_in_brackets => "quote a ${placeholder} that stands inside [ ] or { }",
        _ => "check the indentation and quotes here and just above, and the space after each colon",
    };
    let (column, cause) = (error.marker().col() + 1, error.info());
    let message = format!("not valid YAML at column {column} ({cause}); {advice}");
    ParseError::new(number, message)
}
