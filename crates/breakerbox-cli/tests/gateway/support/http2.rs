//! hyper as client and upstream, for what cannot be written by hand: HTTP/2 and TLS.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};

use http_body_util::channel::{Channel, Sender};
use hyper::body::{Bytes, Incoming};
use hyper::client::conn::http2::{SendRequest, handshake};
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio_rustls::TlsAcceptor;

use super::PATIENCE;

pub(crate) type Body = Channel<Bytes, std::io::Error>;
pub(crate) type Client = SendRequest<Body>;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

pub(crate) fn run<T>(test: impl Future<Output = T>) -> T {
    RUNTIME.block_on(async {
        tokio::time::timeout(PATIENCE, test)
            .await
            .expect("the test hangs")
    })
}

pub(crate) fn stream() -> (Sender<Bytes, std::io::Error>, Body) {
    Channel::new(4)
}

pub(crate) fn body(text: impl Into<Bytes>) -> Body {
    let (mut sender, body) = stream();
    assert!(
        sender
            .try_send(hyper::body::Frame::data(text.into()))
            .is_ok()
    );
    body
}

pub(crate) async fn text(response: Response<Incoming>) -> String {
    let bytes = http_body_util::BodyExt::collect(response)
        .await
        .unwrap()
        .to_bytes();
    String::from_utf8(bytes.into()).unwrap()
}

pub(crate) async fn client_over(
    io: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
) -> Client {
    let (sender, connection) = handshake(TokioExecutor::new(), TokioIo::new(io))
        .await
        .unwrap();
    tokio::spawn(connection);
    sender
}

pub(crate) async fn client(address: SocketAddr) -> Client {
    client_over(TcpStream::connect(address).await.unwrap()).await
}

/// An upstream that speaks both versions.
pub(crate) fn serve<F>(
    tls: Option<TlsAcceptor>,
    respond: impl Fn(Request<Incoming>) -> F + Send + Sync + 'static,
) -> SocketAddr
where
    F: Future<Output = Response<Body>> + Send + 'static,
{
    let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let (address, respond) = (listener.local_addr().unwrap(), Arc::new(respond));
    RUNTIME.spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let (tls, respond) = (tls.clone(), Arc::clone(&respond));
            let service = service_fn(move |request| {
                let response = respond(request);
                async { Ok::<_, Infallible>(response.await) }
            });
            tokio::spawn(async move {
                let server = auto::Builder::new(TokioExecutor::new());
                match tls {
                    Some(tls) => {
                        server
                            .serve_connection(TokioIo::new(tls.accept(socket).await?), service)
                            .await
                    }
                    None => server.serve_connection(TokioIo::new(socket), service).await,
                }
            });
        }
    });
    address
}

/// Answers with the request's version, URI and body.
pub(crate) async fn describe(request: Request<Incoming>) -> Response<Body> {
    let head = format!("{:?} {}", request.version(), request.uri());
    Response::new(body(format!(
        "{head} {}",
        text(Response::new(request.into_body())).await
    )))
}
