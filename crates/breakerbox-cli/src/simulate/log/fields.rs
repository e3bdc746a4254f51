//! The named fields of one line of a server's log.

use std::borrow::Cow;
use std::collections::BTreeMap;

use regex_automata::meta::Regex;
use regex_automata::util::syntax;
use regex_automata::{Anchored, Input};
use serde_json::value::RawValue;

/// Each level is parsed anew, so deeper keys are not looked at.
const MAX_DEPTH: usize = 8;
/// An outer key is copied for each key inside it, so what is inside a longer key is not looked at.
const MAX_KEY_BYTES: usize = 200;

type OnField<'a> = &'a mut dyn FnMut(&str, &str);

pub(super) fn is_like_entry(text: &[u8]) -> bool {
    text.windows(2).any(|it| it == b"{\"") || text.windows(3).any(|it| it == b"] \"")
}

/// The server's own line, without the JSON that Docker's files and `journalctl -o json` put around it.
/// Truncating a log that is open leaves zeros before its next line.
pub(super) fn unwrapped(line: &str) -> Cow<'_, str> {
    #[derive(serde::Deserialize)]
    struct Wrapper {
        #[serde(alias = "MESSAGE")]
        log: String,
    }
    let line = line.trim_start_matches('\0');
    let is_wrapped = line.starts_with('{')
        && (line.contains("\"__REALTIME_TIMESTAMP\"")
            || line.starts_with("{\"log\":") && line.contains("\"stream\":"));
    let wrapper = is_wrapped.then(|| serde_json::from_str::<Wrapper>(line).ok());
    wrapper.flatten().map_or(line.into(), |it| it.log.into())
}

/// Compiles a format's pattern. JSON formats have no pattern, and give `None`.
pub(super) fn compile(pattern: &[&str]) -> Option<Regex> {
    let bytewise = syntax::Config::new().unicode(false).utf8(false);
    (!pattern.is_empty()).then(|| {
        let built = Regex::builder().syntax(bytewise).build(&pattern.concat());
        built.expect("the formats' patterns are valid")
    })
}

/// Passes each key and value to `visit`, and returns whether the line fits the format. Nested keys are joined by
/// dots. Text that a container runtime puts before a JSON object is skipped.
pub(super) fn fields(pattern: Option<&Regex>, line: &str, visit: OnField<'_>) -> bool {
    let line = line.trim_end().trim_end_matches(',');
    // nginx lists a time for each attempt.
    let visit = &mut |key: &str, value: &str| {
        if key != "upstream_response_time" || !value.contains([',', ':']) {
            return visit(key, value);
        }
        let times = value.split([',', ' ']).flat_map(str::parse::<f64>);
        visit(key, &format!("{:.3}", times.sum::<f64>().abs()));
    };
    match pattern {
        None => (line.find('{')).and_then(|at| object("", &line[at..], MAX_DEPTH, visit)),
        Some(pattern) => groups(pattern, line, visit),
    }
    .is_some()
}

fn object(outer: &str, text: &str, depth: usize, visit: OnField<'_>) -> Option<()> {
    for (mut key, value) in serde_json::from_str::<BTreeMap<String, &RawValue>>(text).ok()? {
        key.insert_str(0, outer);
        let value = value.get();
        if value.starts_with('{') && depth > 1 && key.len() <= MAX_KEY_BYTES {
            object(&(key + "."), value, depth - 1, visit);
        } else if value.contains('\\') {
            visit(&key, &serde_json::from_str(value).unwrap_or(String::new()));
        } else {
            visit(&key, value.trim_matches('"'));
        }
    }
    Some(())
}

fn groups(pattern: &Regex, line: &str, visit: OnField<'_>) -> Option<()> {
    let mut found = pattern.create_captures();
    // The one-pass engine needs an anchored search. Only a line with a prefix, such as syslog's, needs the second search.
    pattern.search_captures(&Input::new(line).anchored(Anchored::Yes), &mut found);
    if !found.is_match() {
        pattern.captures(line, &mut found);
    }
    let names = pattern.group_info().pattern_names(found.pattern()?);
    for (name, span) in names.zip(found.iter()) {
        match (name, span) {
            (Some("more"), Some(span)) => appended(line.get(span.end..)?, visit),
            (Some(name), span) => visit(name, span.map_or(Some(""), |it| line.get(it.range()))?),
            (None, _) => {}
        }
    }
    Some(())
}

/// Reads the extra fields at the end of a text line. The largest bare number with three decimals is taken as nginx's
/// request time. Failing that, a number at the very end is taken as Apache's duration.
fn appended(text: &str, visit: OnField<'_>) {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let words = text.split(|c| {
        is_quoted ^= c == '"' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        matches!(c, ' ' | '\t') && !is_quoted
    });
    let mut words = words.filter(|word| !word.is_empty()).peekable();
    for _referer_and_agent in 0..2 {
        words.next_if(|word| word.starts_with('"'));
    }
    let is_number = |text: &str| text.parse::<f64>().is_ok();
    let has_millis = |it: &str| it.find('.').is_some_and(|at| at < 7 && it.len() == at + 4);
    let is_time = |it: &str| has_millis(it) && is_number(it);
    let (mut named, mut longest, mut last) = (None, None, "");
    for word in words {
        last = word.trim_matches(['"', ',', '[', ']']);
        let (key, value) =
            (last.split_once(['=', ':'])).unwrap_or(("", last.trim_end_matches('s')));
        match (key, value.trim_matches('"')) {
            ("rt" | "request_time", value) if !value.is_empty() => named = Some(value),
            ("" | "urt", it) if is_time(it) => longest = longest.max(Some((it.len(), it))),
            (key, value) => visit(key, value),
        }
    }
    match named.or(longest.map(|it| it.1)) {
        Some(seconds) => visit("request_time", seconds),
        None if is_number(last.trim_end_matches(char::is_alphabetic)) => visit("duration", last),
        None => {}
    }
}
