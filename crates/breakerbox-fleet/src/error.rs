//! Why a fleet could not be attached.

use std::fmt;

/// A setting is invalid, the registry has a fleet already, or no thread could be started.
///
/// A store that cannot be reached does not cause this error. The message never quotes the URL.
///
/// ```
/// use breakerbox::Registry;
/// use breakerbox_fleet::Fleet;
///
/// let error = Fleet::builder("redis://store").quorum(50.0).attach(&Registry::new()).unwrap_err();
/// assert_eq!(error.to_string(), "quorum is 50, but must be in (0, 1]");
/// ```
#[derive(Debug)]
pub struct Error(String);

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}
