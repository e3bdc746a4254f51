//! `breakerbox.admin` and `breakerbox.fleet`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use breakerbox_config::source::Node;
use breakerbox_config::source::scalar::{positive_duration, rate};

use super::secret::Secret;
use super::web::{pem_paths, socket_address};

/// The admin port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AdminSettings {
    /// The address must be on loopback unless there is a `token`.
    pub listen: SocketAddr,
    /// The bearer token for reading and for controlling breakers. It is never empty.
    pub token: Option<Secret>,
    /// A bearer token for reading only, which requires `token`.
    pub read_only_token: Option<Secret>,
}

/// The store through which gateways share breaker state and rate limits.
#[derive(Clone, Debug, PartialEq)]
pub struct FleetSettings {
    /// The store's URL, which may hold a password.
    pub url: Secret,
    /// Keeps this fleet's keys apart from those of others.
    pub namespace: String,
    /// More than this share of the nodes must open a breaker for the rest to follow; in (0, 1].
    pub quorum: f64,
    /// How long a request waits for the store to decide on its rate limit.
    pub rate_limit_timeout: Duration,
    /// PEM files with certificate authorities to trust for the store.
    pub ca_certificates: Vec<PathBuf>,
}

const STORE_SCHEMES: [&str; 5] = ["redis", "rediss", "valkey", "valkeys", "redis+unix"];

pub(crate) fn admin(own: &Node<'_>, traffic: SocketAddr) -> Option<AdminSettings> {
    let [listen, token, read_only] = ["listen", "token", "read-only-token"].map(|key| own.get(key));
    own.reject_unknown_keys();
    let address = listen.value()?;
    let secret = |node: &Node<'_>| {
        node.value()?.secret().parse(|text| {
            match text.bytes().all(|byte| byte.is_ascii_graphic()) {
                true => Ok(Secret(text.to_owned())),
                false => Err("cannot be sent as a bearer token; use ASCII without spaces".into()),
            }
        })
    };
    let read = || {
        (
            secret(&token),
            secret(&read_only),
            address.parse(socket_address),
        )
    };
    let (token, read_only_token, listen) = own.unless_errors(read)?;
    let admin = AdminSettings {
        listen: listen?,
        token,
        read_only_token,
    };
    let (ip, port) = (admin.listen.ip(), admin.listen.port());
    if admin.token.is_none() && !ip.is_loopback() {
        address.error(
            "is open to other machines; set breakerbox.admin.token (BREAKERBOX_ADMIN_TOKEN), \
             or listen on 127.0.0.1",
        );
    }
    let overlaps = ip == traffic.ip() || ip.is_unspecified() || traffic.ip().is_unspecified();
    if port != 0 && port == traffic.port() && overlaps {
        address.error("is the traffic port too; choose another port");
    }
    match (&admin.token, &admin.read_only_token) {
        (None, Some(_)) => {
            read_only.error("protects nothing without a token; set breakerbox.admin.token too")
        }
        (Some(token), Some(other)) if token == other => {
            read_only
                .error("is the same as the token, so it would not be read-only; choose another");
        }
        _ => {}
    }
    Some(admin)
}

pub(crate) fn fleet(own: &Node<'_>) -> Option<FleetSettings> {
    let url = own.get("url");
    let namespace = own.get("namespace").parse(|text| match text.len() {
        ..=200 => Ok(text.to_owned()),
        _ => Err("is longer than the limit of 200 bytes; shorten it".into()),
    });
    let quorum = own.get("quorum").parse(rate);
    let rate_limit_timeout =
        own.get("rate-limit-timeout")
            .duration(|text| match positive_duration(text)? {
                timeout if timeout <= Duration::from_secs(10) => Ok(timeout),
                _ => Err("is longer than the limit of 10s; shorten it".into()),
            });
    let authorities = pem_paths(&own.get("ca-certificates"));
    own.reject_unknown_keys();
    // An empty url, which `${REDIS_URL:}` can give, turns the fleet off and is not an error.
    if own.is_set() && !url.exists() {
        own.error("has no url; add one, such as redis://127.0.0.1:6379");
    }
    Some(FleetSettings {
        url: url.value()?.secret().parse(store_url)?,
        namespace: namespace.unwrap_or_else(|| "default".to_owned()),
        quorum: quorum.unwrap_or(0.5),
        rate_limit_timeout: rate_limit_timeout.unwrap_or(Duration::from_millis(50)),
        ca_certificates: authorities,
    })
}

fn store_url(text: &str) -> Result<Secret, String> {
    let (scheme, rest) = text.split_once("://").unwrap_or_default();
    if !STORE_SCHEMES.contains(&scheme) || rest.is_empty() {
        return Err(
            "is not a store's URL; write redis://HOST:PORT, or rediss://HOST:PORT for TLS".into(),
        );
    }
    Ok(Secret(text.to_owned()))
}
