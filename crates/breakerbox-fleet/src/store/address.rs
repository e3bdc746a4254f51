//! Where the store is, how to connect to it, and how to speak of it without its password.

use std::fmt;
use std::time::Duration;

use redis::cluster::ClusterClient;
use redis::{AsyncConnectionConfig, Client, ConnectionAddr, RedisResult, TlsCertificates, Value};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::{Connection, Trouble, within};
use crate::Error;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// Enough to follow a slot that is moving. Other failures are retried by rejoining.
const CLUSTER_RETRIES: u32 = 3;

pub(crate) struct Address {
    client: Client,
    certificates: Option<TlsCertificates>,
}

impl Address {
    pub(crate) fn parse(url: &str, authorities: &[Vec<u8>]) -> Result<Self, Error> {
        let invalid = |what: &str| {
            Error::new(format!(
                "url {what}; write redis://[[user]:password@]host[:port][/database], or rediss:// for TLS, \
                 and percent-encode any / ? # or % in the password"
            ))
        };
        let parsed =
            redis::parse_redis_url(url).ok_or_else(|| invalid("is not the URL of a store"))?;
        // The password's first part would be taken for the address, and be logged as that.
        let rest = [Some(parsed.path()), parsed.query(), parsed.fragment()];
        if !parsed.scheme().ends_with("unix")
            && rest.iter().flatten().any(|part| part.contains('@'))
        {
            return Err(invalid("has an @ after its host"));
        }
        if parsed.fragment().is_some() {
            return Err(invalid("has a # part, which means nothing here"));
        }
        let client =
            Client::open(parsed).map_err(|_| invalid("has no usable host, database or options"))?;
        let info = client.get_connection_info().clone();
        let is_tls = matches!(info.addr(), ConnectionAddr::TcpTls { .. });
        if is_tls {
            // The client takes the process's provider, and panics if rustls cannot pick one. An error
            // means that the program has chosen already.
            #[allow(deprecated, reason = "ring builds with a C compiler alone")]
            let _ = rustls::crypto::ring::default_provider().install_default();
        }
        if authorities.is_empty() {
            return Ok(Self {
                client,
                certificates: None,
            });
        }
        if !is_tls {
            return Err(Error::new(
                "ca_certificates are set, but the url is not rediss://",
            ));
        }
        let unusable = || Error::new("ca_certificates must be certificates in PEM format");
        if authorities
            .iter()
            .any(|pem| CertificateDer::from_pem_slice(pem).is_err())
        {
            return Err(unusable());
        }
        let certificates = TlsCertificates {
            client_tls: None,
            root_cert: Some(authorities.join(&b'\n')),
        };
        let client = Client::build_with_tls(info, certificates.clone()).map_err(|_| unusable())?;
        Ok(Self {
            client,
            certificates: Some(certificates),
        })
    }

    pub(crate) async fn connect(&self) -> Result<Connection, Trouble> {
        within(CONNECT_TIMEOUT, self.connect_to_either()).await
    }

    async fn connect_to_either(&self) -> RedisResult<Connection> {
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(None)
            .set_response_timeout(None);
        let mut single = self
            .client
            .get_multiplexed_async_connection_with_config(&config)
            .await?;
        // A server that is no cluster answers with an error.
        let slots = single
            .send_packed_command(redis::cmd("CLUSTER").arg("SLOTS"))
            .await?;
        if !matches!(slots, Value::Array(_)) {
            return Ok(Connection::Single(single));
        }
        let mut cluster = ClusterClient::builder([self.client.get_connection_info().clone()])
            .retries(CLUSTER_RETRIES);
        if let Some(certificates) = &self.certificates {
            cluster = cluster.certs(certificates.clone());
        }
        Ok(Connection::Cluster(
            cluster.build()?.get_async_connection().await?,
        ))
    }

    pub(crate) fn describe(&self, trouble: &Trouble) -> String {
        let password = self
            .client
            .get_connection_info()
            .redis_settings()
            .password();
        match trouble {
            // A server that does not know a command quotes its arguments, and cuts long ones short.
            Trouble::Failed(error) => {
                let text = error.to_string();
                let text = text.split(", with args").next().unwrap_or_default();
                password.map_or(text.into(), |password| text.replace(password, "***"))
            }
            Trouble::NoAnswer(limit) => format!("no answer within {limit:?}"),
            Trouble::Forgotten => {
                "the store has forgotten this node, as after a flush or restart".into()
            }
            Trouble::Garbage => "the fleet's keys were damaged, and have been cleared".into(),
        }
    }
}

/// Host and port only.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.client.get_connection_info().addr().fmt(f)
    }
}
