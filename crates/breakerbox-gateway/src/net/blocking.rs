//! An HTTP/1.1 client for threads that may block: the exporter of traces, and the commands that ask the admin port.

use std::path::PathBuf;
use std::time::Duration;

use breakerbox_tower::BoxError;
use bytes::Bytes;
use http::header::HOST;
use http::{Request, Response};
use http_body_util::{BodyExt, Full, Limited};
use hyper::client::conn::http1::handshake;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::tls::client_config;
use crate::config::{Address, Scheme};
use crate::error::{Error, describe};

const MAX_REPLY_BYTES: usize = 64 << 20;

/// Sends each request to one address, on a new connection.
pub struct BlockingClient {
    address: Address,
    tls: Option<TlsConnector>,
    time_limit: Duration,
}

impl BlockingClient {
    /// For `https`, the client trusts the system's certificate authorities and the certificates in the files
    /// `trusted`.
    pub fn new(address: Address, trusted: &[PathBuf], time_limit: Duration) -> Result<Self, Error> {
        let config = (address.scheme == Scheme::Https).then(|| client_config(trusted, false, true));
        Ok(Self {
            tls: config.transpose()?.map(|it| std::sync::Arc::new(it).into()),
            address,
            time_limit,
        })
    }

    /// Uses only the path and query of the request's URI. An error names all its causes.
    pub fn send(&self, request: Request<Bytes>) -> Result<Response<Bytes>, String> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build();
        let runtime = runtime.map_err(|error| error.to_string())?;
        let limit = self.time_limit;
        let reply = runtime
            .block_on(async { tokio::time::timeout(limit, self.connect_and_send(request)).await });
        // A DNS look-up may hang, so the runtime does not wait for its blocking threads.
        runtime.shutdown_background();
        reply
            .map_err(|_| format!("no reply within {limit:?}"))?
            .map_err(|error| describe(&*error))
    }

    async fn connect_and_send(
        &self,
        mut request: Request<Bytes>,
    ) -> Result<Response<Bytes>, BoxError> {
        let Address {
            authority,
            host,
            port,
            ..
        } = &self.address;
        *request.uri_mut() =
            (request.uri().path_and_query().cloned()).map_or_else(Default::default, Into::into);
        request
            .headers_mut()
            .insert(HOST, authority.as_str().parse()?);
        let socket = TcpStream::connect((host.as_str(), *port)).await?;
        socket.set_nodelay(true)?;
        match &self.tls {
            Some(tls) => {
                exchange(
                    tls.connect(host.clone().try_into()?, socket).await?,
                    request,
                )
                .await
            }
            None => exchange(socket, request).await,
        }
    }
}

async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    request: Request<Bytes>,
) -> Result<Response<Bytes>, BoxError> {
    let (mut sender, connection) = handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let (head, body) = sender
        .send_request(request.map(Full::new))
        .await?
        .into_parts();
    let body = Limited::new(body, MAX_REPLY_BYTES).collect().await?;
    Ok(Response::from_parts(head, body.to_bytes()))
}

impl std::fmt::Debug for BlockingClient {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(&self.address, f)
    }
}
