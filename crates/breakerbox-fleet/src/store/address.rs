//! Parses the store's URL, connects to the store, and describes errors without the password.

use std::fmt;
use std::time::Duration;

use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::cluster_routing::{Route, RoutingInfo, SingleNodeRoutingInfo, SlotAddr};
use redis::{
    AsyncConnectionConfig, Client, ConnectionAddr, ConnectionInfo, RedisResult, TlsCertificates,
};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::connection::StoreConnection;
use super::error::{StoreError, with_timeout};
use super::layout::Layout;
use crate::Error;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const LAYOUT_TIMEOUT: Duration = Duration::from_secs(1);
/// Enough retries to follow a slot that is moving. Other failures are retried by rejoining.
const CLUSTER_RETRIES: u32 = 3;

pub(crate) struct StoreAddress {
    client: Client,
    certificates: Option<TlsCertificates>,
    /// The cluster's layout when it was last read. The layout is empty for a single server.
    layout: Layout,
}

impl StoreAddress {
    pub(crate) fn parse(url: &str, authorities: &[Vec<u8>]) -> Result<Self, Error> {
        let invalid = |what: &str| {
            Error::new(format!(
                "url {what}; write redis://[[user]:password@]host[:port][/database], or rediss:// for TLS, \
                 and percent-encode any / ? # or % in the password"
            ))
        };
        let parsed =
            redis::parse_redis_url(url).ok_or_else(|| invalid("is not the URL of a store"))?;
        // A later `@` means that the password has an unescaped `/`, `?` or `#`. The start of the
        // password would then be taken for the host, and be logged.
        let rest = [Some(parsed.path()), parsed.query(), parsed.fragment()];
        if !parsed.scheme().ends_with("unix")
            && rest.iter().flatten().any(|part| part.contains('@'))
        {
            return Err(invalid("has an @ after its host"));
        }
        if parsed.fragment().is_some() {
            return Err(invalid("has a # part, which a store's URL cannot have"));
        }
        let client =
            Client::open(parsed).map_err(|_| invalid("has no usable host, database or options"))?;
        let info = client.get_connection_info().clone();
        let is_tls = matches!(info.addr(), ConnectionAddr::TcpTls { .. });
        if is_tls {
            // The Redis client uses the process's crypto provider, and panics if rustls cannot pick
            // a provider. An error here means that the program has installed its own.
            #[allow(deprecated, reason = "ring builds with a C compiler alone")]
            let _ = rustls::crypto::ring::default_provider().install_default();
        }
        let mut address = Self {
            client,
            certificates: None,
            layout: Layout::default(),
        };
        if authorities.is_empty() {
            return Ok(address);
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
        address.client =
            Client::build_with_tls(info, certificates.clone()).map_err(|_| unusable())?;
        address.certificates = Some(certificates);
        Ok(address)
    }

    /// Connects to the URL's host. If that host is down, connects to any other known server of its
    /// cluster. `response_timeout` is the longest time that any caller waits for an answer.
    pub(crate) async fn connect(
        &mut self,
        response_timeout: Duration,
    ) -> Result<StoreConnection, StoreError> {
        match with_timeout(CONNECT_TIMEOUT, self.connect_by_url(response_timeout)).await {
            Err(cause) if !self.layout.servers.is_empty() => self
                .connect_by_layout(response_timeout)
                .await
                .map_err(|_| cause),
            connected => connected,
        }
    }

    /// Returns a new connection if `connection` is to a cluster whose primaries have changed. The
    /// Redis client learns of a failover only when a server redirects or hangs up, which a frozen
    /// server never does. The layout is read from the server that has `key`, so pass a key whose
    /// server is known to answer.
    pub(crate) async fn follow_failover(
        &mut self,
        connection: &mut StoreConnection,
        key: &str,
        response_timeout: Duration,
    ) -> Result<Option<StoreConnection>, StoreError> {
        let StoreConnection::Cluster(cluster) = connection else {
            return Ok(None);
        };
        let route = SingleNodeRoutingInfo::SpecificNode(Route::with_key(key, SlotAddr::Master));
        match with_timeout(LAYOUT_TIMEOUT, ask_layout(cluster, route)).await? {
            Some(layout) if layout.primaries != self.layout.primaries => {
                self.layout = layout;
                self.connect_by_layout(response_timeout).await.map(Some)
            }
            _ => Ok(None),
        }
    }

    async fn connect_by_url(&mut self, response_timeout: Duration) -> RedisResult<StoreConnection> {
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(None)
            .set_response_timeout(None);
        let mut single = self
            .client
            .get_multiplexed_async_connection_with_config(&config)
            .await?;
        let layout = Layout::read(&single.send_packed_command(&cluster_slots()).await?);
        let is_cluster = layout.is_some();
        self.layout = layout.unwrap_or_default();
        if !is_cluster {
            return Ok(StoreConnection::Single(single));
        }
        let first = vec![self.client.get_connection_info().clone()];
        self.connect_to_cluster(first, response_timeout)
            .await
            .map(StoreConnection::Cluster)
    }

    async fn connect_by_layout(
        &mut self,
        response_timeout: Duration,
    ) -> Result<StoreConnection, StoreError> {
        let servers = self.layout.servers.iter().map(|server| {
            let info = self.client.get_connection_info();
            let mut address = info.addr().clone();
            if let ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } =
                &mut address
            {
                (*host, *port) = server.clone();
            }
            info.clone().set_addr(address)
        });
        let servers = servers.collect();
        with_timeout(CONNECT_TIMEOUT, async {
            let mut cluster = self.connect_to_cluster(servers, response_timeout).await?;
            let layout = ask_layout(&mut cluster, SingleNodeRoutingInfo::Random).await?;
            self.layout = layout.unwrap_or_default();
            Ok(StoreConnection::Cluster(cluster))
        })
        .await
    }

    async fn connect_to_cluster(
        &self,
        servers: Vec<ConnectionInfo>,
        response_timeout: Duration,
    ) -> RedisResult<ClusterConnection> {
        // Without a timeout of its own, the client would keep requests to a frozen server for ever.
        let mut cluster = ClusterClient::builder(servers)
            .retries(CLUSTER_RETRIES)
            .response_timeout(response_timeout);
        if let Some(certificates) = &self.certificates {
            cluster = cluster.certs(certificates.clone());
        }
        cluster.build()?.get_async_connection().await
    }

    pub(crate) fn describe(&self, cause: &StoreError) -> String {
        let password = self
            .client
            .get_connection_info()
            .redis_settings()
            .password();
        match cause {
            // A server that does not know a command quotes its arguments, perhaps cut short.
            // Replacing the password would miss a part of it, so the arguments are dropped.
            StoreError::Failed(error) => {
                let text = error.to_string();
                let text = text.split(", with args").next().unwrap_or_default();
                password.map_or(text.into(), |password| text.replace(password, "***"))
            }
            StoreError::NoAnswer(limit) => format!("no answer within {limit:?}"),
            StoreError::UnknownNode => {
                "the store has forgotten this node, as after a flush or restart".into()
            }
            StoreError::CorruptKeys => {
                "the fleet's keys were damaged, and have been cleared".into()
            }
        }
    }
}

fn cluster_slots() -> redis::Cmd {
    redis::cmd("CLUSTER").arg("SLOTS").clone()
}

async fn ask_layout(
    cluster: &mut ClusterConnection,
    server: SingleNodeRoutingInfo,
) -> RedisResult<Option<Layout>> {
    let slots = cluster.route_command(cluster_slots(), RoutingInfo::SingleNode(server));
    Ok(Layout::read(&slots.await?))
}

/// Shows only the host and port, and never the password.
impl fmt::Display for StoreAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.client.get_connection_info().addr().fmt(f)
    }
}
