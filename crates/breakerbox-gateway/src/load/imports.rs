//! Imports that were not followed, and so may hold routes or restrict anything.

use breakerbox_config::Severity::{Error, Warning};
use breakerbox_config::source::Node;

use super::unsupported::Unsupported;

pub(super) fn report(root: &Node<'_>, unsupported: &Unsupported, has_routes: bool) {
    let severity = if has_routes { Error } else { Warning };
    for (import, unfollowed) in root.source().unfollowed_imports() {
        match unfollowed.is_missing {
            // To go without a config server is not to go without a file that was never mounted.
            true => import.report(severity, &unfollowed.why),
            false => unsupported.report_reason(&import, severity, &unfollowed.why),
        }
    }
    for key in [
        "spring.config.location",
        "spring.config.additional-location",
    ] {
        let instead = "this is read from the environment only; use spring.config.import";
        unsupported.report(&root.get(key).in_files(), severity, instead);
    }
}
