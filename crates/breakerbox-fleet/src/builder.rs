//! A fleet's settings.

use std::fmt;
use std::time::Duration;

use crate::Error;
use crate::store::StoreAddress;

const MAX_NAMESPACE_BYTES: usize = 200;
const MAX_RATE_LIMIT_TIMEOUT: Duration = Duration::from_secs(10);

/// Sets up a [`Fleet`](crate::Fleet).
#[derive(Clone)]
#[must_use]
pub struct FleetBuilder {
    url: String,
    pub(crate) namespace: String,
    pub(crate) quorum: f64,
    pub(crate) rate_limit_timeout: Duration,
    ca_certificates: Vec<Vec<u8>>,
}

impl FleetBuilder {
    pub(crate) fn new(url: String) -> Self {
        Self {
            url,
            namespace: "default".into(),
            quorum: 0.5,
            rate_limit_timeout: Duration::from_millis(50),
            ca_certificates: Vec::new(),
        }
    }

    /// Names the fleet, to keep it apart from other fleets in the same store. The name is any text
    /// of 1 to 200 bytes, and is `default` if not set.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.namespace = namespace.into();
        self
    }

    /// Sets how many nodes must open a breaker before this node opens the breaker too: more than
    /// this share of the nodes that have the breaker, and at least two. The share is in (0, 1],
    /// where 1 means all nodes, and is 0.5 if not set.
    pub fn quorum(mut self, share: f64) -> Self {
        self.quorum = share;
        self
    }

    /// Sets how long a [`FleetRateLimiter`](crate::FleetRateLimiter) waits for the store before it
    /// decides locally: 50 ms by default, and up to 10 s.
    pub fn rate_limit_timeout(mut self, timeout: Duration) -> Self {
        self.rate_limit_timeout = timeout;
        self
    }

    /// Trusts the certificate authorities in this PEM text for a `rediss://` store, in place of the
    /// system's authorities. Each call adds to the authorities of earlier calls.
    pub fn ca_certificates(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.ca_certificates.push(pem.into());
        self
    }

    /// Checks the settings as [`attach`](Self::attach) does, but starts no thread and opens no
    /// connection.
    #[doc(hidden)]
    pub fn check(&self) -> Result<(), Error> {
        self.checked_address().map(drop)
    }

    pub(crate) fn checked_address(&self) -> Result<StoreAddress, Error> {
        self.validate().map_err(Error::new)?;
        StoreAddress::parse(&self.url, &self.ca_certificates)
    }

    fn validate(&self) -> Result<(), String> {
        let (length, quorum, timeout) =
            (self.namespace.len(), self.quorum, self.rate_limit_timeout);
        if !(1..=MAX_NAMESPACE_BYTES).contains(&length) {
            return Err(format!(
                "namespace has {length} bytes, but must have from 1 to {MAX_NAMESPACE_BYTES}"
            ));
        }
        if !(quorum > 0.0 && quorum <= 1.0) {
            return Err(format!("quorum is {quorum}, but must be in (0, 1]"));
        }
        if timeout.is_zero() || timeout > MAX_RATE_LIMIT_TIMEOUT {
            return Err(format!(
                "rate_limit_timeout is {timeout:?}, but must be longer than 0 and at most {MAX_RATE_LIMIT_TIMEOUT:?}"
            ));
        }
        Ok(())
    }
}

/// Leaves out the URL, which may hold a password.
impl fmt::Debug for FleetBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FleetBuilder")
            .field("namespace", &self.namespace)
            .field("quorum", &self.quorum)
            .field("rate_limit_timeout", &self.rate_limit_timeout)
            .finish_non_exhaustive()
    }
}
