//! Further files that Spring would read. They are not followed, so they may restrict anything.

use std::path::PathBuf;

use super::unsupported::Unsupported;
use crate::Severity::{Error, Warning};
use crate::source::{Node, Value};

pub(super) fn report(root: &Node<'_>, unsupported: &Unsupported, has_routes: bool) {
    let config = root.get("spring.config");
    let files = root.source().files.iter();
    let read: Vec<_> = files.filter_map(|file| file.canonicalize().ok()).collect();
    for key in ["import", "location", "additional-location"] {
        // Each document's imports count, not only the last one's.
        for import in unsupported.heeded(&config.get(key)).leaves() {
            let hides_nothing = |value: Value<'_>| {
                let locations = value.parts(value.text().split([',', ';']));
                locations.iter().all(|it| is_absent_or_read(it, &read))
            };
            if has_routes && (!import.is_set() || import.value().is_none_or(hides_nothing)) {
                continue;
            }
            let instead = "imports are not followed, and one may hold routes or restrict access; \
                           name it as a further file";
            unsupported.report(&import, if has_routes { Error } else { Warning }, instead);
        }
    }
}

fn is_absent_or_read(location: &Value<'_>, read: &[PathBuf]) -> bool {
    let optional = location.text().strip_prefix("optional:");
    let text = optional.unwrap_or(location.text());
    let (scheme, path) = text.split_once(':').unwrap_or(("file", text));
    let (is_local, path) = match scheme {
        "file" | "configtree" => (true, path),
        "classpath" => (false, path.trim_start_matches('/')),
        _ => return false,
    };
    // In `.env[.properties]`, the brackets give the format.
    let path = path.split_once("[.").map_or(path, |(path, _)| path);
    // Spring looks beside the importing file or in the working directory.
    let beside = location.parts([path]).into_iter().map(|it| it.path());
    let mut found: Vec<_> = beside.chain([path.into()]).collect();
    found.retain(|path| !matches!(path.try_exists(), Ok(false)));
    match found.is_empty() {
        true => optional.is_some() && is_local && !path.contains('*'),
        false => (found.iter()).all(|it| it.canonicalize().is_ok_and(|it| read.contains(&it))),
    }
}
