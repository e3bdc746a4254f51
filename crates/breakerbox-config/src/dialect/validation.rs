//! Has the library check settings, and reports the library's errors at a key.

use breakerbox::{Breaker, ConfigError, Settings};

use crate::source::Node;

/// Returns the value that the library built, or reports the library's error at `node`.
pub fn accepted<T>(built: Result<T, ConfigError>, node: &Node<'_>) -> Option<T> {
    let reason = |error: ConfigError| error.to_string().replace('_', "-");
    let report = |error| node.error(reason(error) + "; change the key that sets it");
    built.map_err(report).ok()
}

pub(super) fn validated(settings: Settings, node: &Node<'_>) -> Option<Settings> {
    accepted(settings.validate(), node).map(|()| settings)
}

/// Reports an error if the library does not accept `name` as a breaker's name.
pub fn check_name(name: &str, node: &Node<'_>) {
    if let Err(error) = Breaker::builder().name(name).build() {
        node.error(format!("the breaker's {error}; rename it"));
    }
}
