//! Text that is never printed.

use std::fmt;

/// A token, or a URL that may hold a password. `Debug` prints `<hidden>`.
///
/// `==` only detects a changed config file, and does not run in constant time.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(pub(crate) String);

impl Secret {
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<hidden>")
    }
}
