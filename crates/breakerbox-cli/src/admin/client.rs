//! The connection to a gateway's admin port.

use std::time::Duration;

use breakerbox_admin::internals::json::StatusReport;
use breakerbox_gateway::internals::{BlockingClient, Url};
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use hyper::{Request, StatusCode};
use serde::Deserialize;
use serde_json::Value;

use crate::output::CommandError;
use crate::text::shortened;

const DEFAULT_ADDRESS: &str = "127.0.0.1:9090";
const TOKEN: &str = "BREAKERBOX_ADMIN_TOKEN";
const READ_ONLY_TOKEN: &str = "BREAKERBOX_ADMIN_READ_ONLY_TOKEN";

const TIME_LIMIT: Duration = Duration::from_secs(10);

/// How much of a message from the port is shown.
const MAX_MESSAGE: usize = 500;

#[derive(clap::Args)]
pub(super) struct AdminAddress {
    /// The admin port, as HOST:PORT or a URL [default: BREAKERBOX_ADMIN_LISTEN, or 127.0.0.1:9090]
    #[arg(long, value_name = "ADDR")]
    admin: Option<String>,
}

pub(super) struct AdminClient {
    url: Url,
    client: BlockingClient,
    /// The variable that holds the token, and the value for `Authorization`.
    token: Option<(&'static str, HeaderValue)>,
}

impl AdminClient {
    pub(super) fn at(target: &AdminAddress) -> Result<Self, CommandError> {
        let address = target
            .admin
            .clone()
            .or_else(|| variable("BREAKERBOX_ADMIN_LISTEN"));
        let url = Url::parse(&as_url(address.as_deref().unwrap_or(DEFAULT_ADDRESS)));
        let url = url.map_err(|_| {
            CommandError::Usage("the admin port's address must be HOST:PORT, or an http or https URL with no password".into())
        })?;
        let token = [TOKEN, READ_ONLY_TOKEN].into_iter().find_map(|name| {
            let value = HeaderValue::try_from(format!("Bearer {}", variable(name)?));
            let unusable =
                |_| CommandError::Input(format!("{name} has a character that no token has"));
            Some(value.map(|value| (name, value)).map_err(unusable))
        });
        let client = BlockingClient::new(url.address.clone(), &[], TIME_LIMIT);
        Ok(Self {
            url,
            client: client.map_err(|error| CommandError::Input(error.to_string()))?,
            token: token.transpose()?,
        })
    }

    /// Fetches the status, and returns it both parsed and as JSON.
    pub(super) fn status(&self) -> Result<(StatusReport, Value), CommandError> {
        let json = self.ask("/status", None)?;
        let json = json.ok_or_else(|| self.wrong_server(StatusCode::NOT_FOUND))?;
        let report = StatusReport::deserialize(&json);
        Ok((report.map_err(|_| self.wrong_server(StatusCode::OK))?, json))
    }

    /// Gets `path`, or posts `body` to it. Returns `None` if the admin API answers 404.
    pub(super) fn ask(
        &self,
        path: &str,
        body: Option<Value>,
    ) -> Result<Option<Value>, CommandError> {
        let uri = format!("{}{path}", self.url.target.path().trim_end_matches('/'));
        let mut request = match body {
            Some(_) => Request::post(uri).header(CONTENT_TYPE, "application/json"),
            None => Request::get(uri),
        };
        if let Some((_, token)) = &self.token {
            request = request.header(AUTHORIZATION, token);
        }
        let request = request.body(body.map(|it| it.to_string()).unwrap_or_default().into());
        let reply = self.client.send(request.expect("its parts are valid"));
        let reply = reply.map_err(|error| {
            let (address, error) = (&self.url.address, shortened(&error, MAX_MESSAGE));
            CommandError::Input(format!(
                "cannot reach the admin port at {address}: {error}; \
                 see that the gateway runs with an admin port, and give that port with --admin"
            ))
        })?;
        let status = reply.status();
        match serde_json::from_slice::<Value>(reply.body()) {
            Ok(value) if status.is_success() => Ok(Some(value)),
            // The errors of a gateway's traffic port have the same fields, and a `requestId`.
            Ok(error) if error["message"].is_string() && error["requestId"].is_null() => {
                let message = shortened(error["message"].as_str().unwrap_or_default(), MAX_MESSAGE);
                match status {
                    StatusCode::NOT_FOUND => Ok(None),
                    _ => Err(self.refusal(status, message)),
                }
            }
            _ => Err(self.wrong_server(status)),
        }
    }

    pub(super) fn wrong_server(&self, status: StatusCode) -> CommandError {
        CommandError::Input(format!(
            "{} answered {status}, but not as the admin port of breakerbox {} does; give that port with --admin",
            self.url,
            env!("CARGO_PKG_VERSION"),
        ))
    }

    fn refusal(&self, status: StatusCode, message: String) -> CommandError {
        let why = match (status, &self.token) {
            (StatusCode::UNAUTHORIZED, None) => format!("it needs a token; set {TOKEN}"),
            (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, Some((name, _))) => {
                format!("{message} (the token is from {name})")
            }
            _ => message,
        };
        let address = &self.url.address;
        CommandError::Input(format!(
            "the admin port at {address} refused with {status}: {why}"
        ))
    }
}

/// A blank variable counts as unset, as in the gateway.
fn variable(name: &str) -> Option<String> {
    let value = std::env::var_os(name)?;
    Some(value.to_string_lossy().trim().to_owned()).filter(|it| !it.is_empty())
}

/// Accepts the same addresses as the gateway's `--admin`. A port on every interface is reached on loopback.
fn as_url(address: &str) -> String {
    match address.rsplit_once(':') {
        _ if address.contains("://") => address.to_owned(),
        Some(("" | "0.0.0.0" | "[::]", port)) => format!("http://127.0.0.1:{port}"),
        Some(_) => format!("http://{address}"),
        None => format!("http://127.0.0.1:{address}"),
    }
}
