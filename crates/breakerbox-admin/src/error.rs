//! Why the service could not be built or bound.

use std::fmt;

/// Why an [`Admin`](crate::Admin) could not be built or bound. The message says what to change, and
/// never holds a token.
#[derive(Debug)]
pub struct Error(pub(crate) String);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}
