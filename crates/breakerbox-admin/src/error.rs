//! Why the service could not be built or bound.

use std::net::SocketAddr;
use std::{fmt, io};

/// Why an [`Admin`](crate::Admin) could not be built or bound. The message says what to change, and
/// never holds a token.
#[derive(Debug)]
pub struct Error(pub(crate) Cause);

#[derive(Debug)]
pub(crate) enum Cause {
    BlankToken(&'static str),
    UnsendableToken {
        which: &'static str,
        max_bytes: usize,
    },
    SameTokens,
    Unprotected(SocketAddr),
    Bind(SocketAddr, io::Error),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Cause::BlankToken(which) => write!(
                f,
                "the admin {which} is blank, and would protect nothing: \
                 check the file or variable that it comes from, or set none"
            ),
            Cause::UnsendableToken { which, max_bytes } => write!(
                f,
                "the admin {which} must be at most {max_bytes} visible ASCII characters, without spaces"
            ),
            Cause::SameTokens => f.write_str(
                "the admin read-only token must differ from the token, or its holders could control breakers",
            ),
            Cause::Unprotected(address) => write!(
                f,
                "the admin address {address} is reachable from other machines: \
                 set an admin token, or listen on 127.0.0.1:{}",
                address.port()
            ),
            Cause::Bind(address, error) => {
                write!(f, "cannot listen on the admin address {address}: {error}")
            }
        }
    }
}

impl std::error::Error for Error {}
