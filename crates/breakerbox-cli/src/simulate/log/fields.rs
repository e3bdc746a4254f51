//! The named fields of one line of a server's log.

use serde::Deserializer;
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;

/// Each level is parsed anew, so deeper keys are not looked at.
const MAX_DEPTH: usize = 8;

type Visit<'a> = &'a mut dyn FnMut(&str, &str);

/// Shows each key and value, and returns whether the line is in that format. Nested keys are joined
/// by dots, in `key`. What a container's runtime puts before an object is left out.
pub(super) fn fields(is_json: bool, line: &str, key: &mut String, visit: Visit<'_>) -> bool {
    let line = line.trim_end().trim_end_matches(',');
    key.clear();
    match is_json {
        true => (line.find('{')).is_some_and(|at| Object(key, visit, MAX_DEPTH).read(&line[at..])),
        false => common(line, visit).is_some(),
    }
}

struct Object<'a>(&'a mut String, Visit<'a>, usize);

impl Object<'_> {
    fn read(self, text: &str) -> bool {
        let mut json = serde_json::Deserializer::from_str(text);
        json.deserialize_map(self).and_then(|()| json.end()).is_ok()
    }
}

impl<'de> Visitor<'de> for Object<'_> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let Self(key, visit, depth) = self;
        let outer = key.len();
        while let Some((name, value)) = map.next_entry::<&RawValue, &RawValue>()? {
            key.truncate(outer);
            key.push_str(name.get().trim_matches('"'));
            let value = value.get();
            if value.starts_with('{') && depth > 1 {
                key.push('.');
                Object(key, visit, depth - 1).read(value);
            } else if value.contains('\\') {
                visit(key, &serde_json::from_str(value).unwrap_or(String::new()));
            } else {
                visit(key, value.trim_matches('"'));
            }
        }
        Ok(())
    }
}

/// The common or combined format. Of what is appended, `key=value` names itself, and the duration is
/// the first number with nginx's three decimals, or else a number at the very end.
fn common(line: &str, visit: Visit<'_>) -> Option<()> {
    let (before, rest) = line.split_at(line.find("] \"")?);
    let time = before.rsplit_once('[').filter(|it| it.1.contains('/'))?.1;
    let (mut is_quoted, mut is_escaped) = (false, false);
    let mut words = rest[2..].split(|c| {
        is_quoted ^= c == '"' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        matches!(c, ' ' | '\t') && !is_quoted
    });
    let mut words = words.by_ref().filter(|word| !word.is_empty()).peekable();
    let (request, status, _size) = (words.next()?, words.next()?, words.next()?);
    visit("timestamp", time);
    visit("request", request.trim_matches('"'));
    visit("status", status);
    for _referer_and_agent in 0..2 {
        words.next_if(|word| word.starts_with('"'));
    }
    let is_number = |text: &str| text.parse::<f64>().is_ok();
    let (mut seconds, mut last) = (None, "");
    for word in words {
        last = word.trim_matches('"');
        let has_millis = last.split_once('.').is_some_and(|it| it.1.len() == 3);
        match last.split_once(['=', ':']) {
            Some(("rt" | "request_time", value)) => seconds = Some(value),
            Some((key, value)) => visit(key, value.trim_matches('"')),
            None => seconds = seconds.or((has_millis && is_number(last)).then_some(last)),
        }
    }
    match seconds {
        Some(seconds) => visit("request_time", seconds.trim_matches('"')),
        None if is_number(last.trim_end_matches(char::is_alphabetic)) => visit("duration", last),
        None => {}
    }
    Some(())
}
