//! One `GET` of a small document, on a connection of its own.

use std::error::Error;
use std::fmt;

use bytes::Bytes;
use http::StatusCode;
use http::header::{ACCEPT, HOST, USER_AGENT};
use http_body_util::{BodyExt, Empty, Limited};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::config::{Scheme, Url};

const MAX_BYTES: usize = 1 << 20;

pub(crate) enum FetchError {
    Status(StatusCode),
    Other(Box<dyn Error + Send + Sync>),
}

impl<E: Into<Box<dyn Error + Send + Sync>>> From<E> for FetchError {
    fn from(error: E) -> Self {
        Self::Other(error.into())
    }
}

impl fmt::Display for FetchError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status(status) => write!(f, "the reply is {status}"),
            Self::Other(error) => error.fmt(f),
        }
    }
}

/// The body of a 200. `tls` must offer HTTP/1.1 alone.
pub(crate) async fn fetch(url: &Url, tls: &TlsConnector) -> Result<Bytes, FetchError> {
    let address = &url.address;
    let socket = TcpStream::connect((address.host.as_str(), address.port)).await?;
    match address.scheme {
        Scheme::Https => {
            get(
                url,
                tls.connect(address.host.clone().try_into()?, socket)
                    .await?,
            )
            .await
        }
        Scheme::Http | Scheme::H2c => get(url, socket).await,
    }
}

async fn get(url: &Url, stream: impl AsyncRead + AsyncWrite + Unpin) -> Result<Bytes, FetchError> {
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    let request = http::Request::get(url.target.clone())
        .header(HOST, url.address.authority.as_str())
        .header(ACCEPT, "application/json, application/jwk-set+json")
        .header(USER_AGENT, "breakerbox")
        .body(Empty::<Bytes>::new())?;
    // The connection ends when this has dropped the sender and the body.
    let exchange = async move {
        let reply = sender.send_request(request).await?;
        if reply.status() != StatusCode::OK {
            return Err(FetchError::Status(reply.status()));
        }
        let body = Limited::new(reply.into_body(), MAX_BYTES);
        Ok(body.collect().await?.to_bytes())
    };
    tokio::join!(exchange, connection).0
}
