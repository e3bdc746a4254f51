//! Reports keys that should restrict access, but are misspelt or wrongly indented, so that nothing
//! reads them.

use breakerbox_config::Severity::Error;
use breakerbox_config::source::{Node, relaxed, similarity};

use super::unsupported::{GATEWAY_PREFIXES, MISPLACED};
use crate::config::keys::GatewayKeys;

/// The words in the gateway's prefixes.
#[rustfmt::skip]
const PREFIX_WORDS: &[&str] =
    &["breakerbox", "spring", "cloud", "gateway", "server", "webflux", "webmvc", "mvc"];

/// Whether `key` is read elsewhere, where unknown keys below it are already errors.
fn is_read(key: &str) -> bool {
    let mut below_prefixes = GATEWAY_PREFIXES
        .iter()
        .filter_map(|it| key.strip_prefix('.')?.strip_prefix(it));
    below_prefixes.any(|rest| matches!(rest, ".defaultfilters" | ".routes"))
        || matches!(key, ".breakerbox" | ".server.address")
}

pub(super) fn report(keys: &GatewayKeys<'_>) {
    search(&keys.root, "", true, keys);
}

pub(super) fn report_in_metadata(metadata: &Node<'_>, keys: &GatewayKeys<'_>) {
    search(metadata, ".metadata", true, keys);
}

/// `is_prefix` tells whether `parent` resembles one of the gateway's prefixes, or is a route's metadata.
fn search(node: &Node<'_>, parent: &str, is_prefix: bool, keys: &GatewayKeys<'_>) {
    for (name, child) in node.without_value().named() {
        let key = format!("{parent}.{}", relaxed(name));
        if is_read(&key) {
            continue;
        }
        let is_like = |words: &[&str]| words.iter().any(|word| similarity(name, word) >= 0.8);
        // Other programs also have a `filters` key, but theirs holds a map and not a list.
        let is_list = || is_prefix && child.without_named_children().is_set();
        if is_like(&["default-filters", "global-filters"])
            || (is_list() && is_like(&["filters", "predicates"]))
            || (parent == ".server" && similarity(name, "address") >= 0.7)
        {
            keys.unsupported(&child, Error, MISPLACED);
        } else if is_prefix && is_like(PREFIX_WORDS) {
            search(&child, &key, true, keys);
        } else if !parent.is_empty() {
            search(&child, &key, false, keys);
        }
    }
}
