//! Certificates and keys, from PEM files.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::pem::{self, PemObject};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ClientConfig, RootCertStore, ServerConfig, version};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::config::{Tls, TlsVersion, UpstreamSettings};
use crate::error::Error;

const HTTP1: &[u8] = b"http/1.1";
const HTTP2: &[u8] = b"h2";

#[allow(
    deprecated,
    reason = "it lacks post-quantum key exchange, but builds with a C compiler alone"
)]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

pub(crate) fn acceptor(tls: &Tls) -> Result<TlsAcceptor, Error> {
    let chain = certificates(&tls.certificate)?;
    let key = PrivateKeyDer::from_pem_file(&tls.key)
        .map_err(|error| unreadable(&tls.key, "an unencrypted private key", error))?;
    let versions = Vec::from_iter(tls.versions.iter().map(|version| match version {
        TlsVersion::V1_2 => &version::TLS12,
        TlsVersion::V1_3 => &version::TLS13,
    }));
    let mut config = ServerConfig::builder_with_provider(provider())
        .with_protocol_versions(&versions)
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
        .map_err(|error| {
            let (certificate, key) = (tls.certificate.display(), tls.key.display());
            Error::new(format!(
                "cannot serve the certificate {certificate} with the key {key}: {error}"
            ))
        })?;
    config.alpn_protocols = vec![HTTP2.into(), HTTP1.into()];
    Ok(Arc::new(config).into())
}

/// Connectors that verify upstreams against the system's and the configured certificate authorities.
#[derive(Clone)]
pub(crate) struct Connectors {
    pub(crate) http1: TlsConnector,
    pub(crate) either_version: TlsConnector,
    /// Whether requests that could use either HTTP version connect with `either_version`.
    pub(crate) offers_http2: bool,
    /// How long an unused connection is kept.
    pub(crate) idle_timeout: Duration,
}

impl Connectors {
    /// The system's certificate authorities take time and memory to load. They are loaded only if the gateway
    /// `uses_tls`, or `may_use_tls` for a URL that it does not know yet.
    pub(crate) fn new(
        upstream: &UpstreamSettings,
        uses_tls: bool,
        may_use_tls: bool,
    ) -> Result<Self, Error> {
        let config = client_config(&upstream.ca_certificates, uses_tls, may_use_tls)?;
        let offering = |protocols: &[&[u8]]| {
            let mut config = config.clone();
            config.alpn_protocols = protocols.iter().map(|name| name.to_vec()).collect();
            TlsConnector::from(Arc::new(config))
        };
        Ok(Self {
            http1: offering(&[HTTP1]),
            either_version: offering(&[HTTP2, HTTP1]),
            offers_http2: upstream.http2,
            idle_timeout: upstream.idle_timeout,
        })
    }
}

pub(super) fn client_config(
    trusted: &[PathBuf],
    uses_tls: bool,
    may_use_tls: bool,
) -> Result<ClientConfig, Error> {
    let mut roots = RootCertStore::empty();
    for path in trusted {
        for certificate in certificates(path)? {
            roots.add(certificate).map_err(|error| {
                Error::new(format!(
                    "cannot trust the certificate in {}: {error}",
                    path.display()
                ))
            })?;
        }
    }
    if uses_tls || may_use_tls {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        if uses_tls && roots.is_empty() {
            return Err(Error::new(
                "an upstream uses https, but this system has no certificate authorities; \
                     install them, or set breakerbox.upstream.ca-certificates",
            ));
        }
    }
    Ok(ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .map_err(|error| Error::new(format!("cannot set up TLS: {error}")))?
        .with_root_certificates(roots)
        .with_no_client_auth())
}

pub(crate) fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    let explain = |error| unreadable(path, "a certificate", error);
    let found =
        CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    match found.map_err(explain)? {
        found if found.is_empty() => Err(explain(pem::Error::NoItemsFound)),
        found => Ok(found),
    }
}

/// The error for a bad PEM file. It never quotes the file, which may hold a private key.
pub(crate) fn unreadable(path: &Path, wanted: &str, error: pem::Error) -> Error {
    let path = path.display();
    Error::new(match error {
        pem::Error::Io(error) => format!("cannot read {path}: {error}"),
        _ => format!("{path} does not hold {wanted} in PEM form, from -----BEGIN to -----END"),
    })
}
