//! Why a gateway did not start or reload.

use std::fmt;

/// Why a gateway did not start, or kept its old configuration. It displays as a message for the operator, with one
/// line for each cause.
#[derive(Debug)]
pub struct Error {
    message: String,
}

impl Error {
    pub(crate) fn no_thread(cause: std::io::Error) -> Self {
        Self::new(format!("cannot start the gateway's threads: {cause}"))
    }

    pub(crate) fn new(message: impl fmt::Display) -> Self {
        Self {
            message: message.to_string(),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// An error's message, followed by those of its causes.
pub(crate) fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    Vec::from_iter(chain.map(ToString::to_string)).join(": ")
}
