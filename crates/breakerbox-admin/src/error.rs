//! Why the service could not be built or bound.

use derive_more::Display;

/// Why an [`Admin`](crate::Admin) could not be built or bound. The message says what to change, and
/// never holds a token.
#[derive(Debug, Display)]
pub struct Error(pub(crate) String);

impl std::error::Error for Error {}
