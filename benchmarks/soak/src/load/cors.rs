//! Requests from the pages of an allowed origin and of a foreign origin.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use hyper::Method;
use hyper::header::ACCESS_CONTROL_ALLOW_ORIGIN;
use hyper::http::response::Parts;
use tokio::time::sleep;

use super::Stage;
use super::tokens::PRIVATE;
use crate::Result;
use crate::client::{Client, Protocol};
use crate::verdict::{Check, ensure};

pub const ALLOWED: &str = "https://shop.soak.test";
pub const FOREIGN: &str = "https://other.soak.test";

const PAUSE: Duration = Duration::from_millis(100);

pub async fn run(stage: Arc<Stage>) -> Result<()> {
    let mut client = Client::new(stage.gateway.port, Protocol::KeepAlive);
    let mut flaky_statuses = BTreeSet::new();
    while stage.is_running() {
        for (origin, method, path, status) in [
            (ALLOWED, Method::OPTIONS, PRIVATE, 200),
            (ALLOWED, Method::GET, PRIVATE, 401),
            (ALLOWED, Method::GET, "/steady", 200),
            (FOREIGN, Method::OPTIONS, PRIVATE, 403),
            (FOREIGN, Method::GET, "/steady", 403),
        ] {
            let what = format!("{method} {path} from {origin}");
            let mut headers = vec![("origin", origin)];
            if method == Method::OPTIONS {
                headers.push(("access-control-request-method", "GET"));
                headers.push(("access-control-request-headers", "authorization"));
            }
            let reply = client.ask(method, path, &headers).await?;
            ensure!(reply.status == status, "{what} got {}", reply.status);
            is_readable_only_if_allowed(&reply, origin)?;
        }
        // A page must be able to read failures too. This upstream may also break off its reply.
        let mut fresh = Client::new(stage.gateway.port, Protocol::Fresh);
        if let Ok(reply) = fresh
            .ask(Method::GET, "/flaky", &[("origin", ALLOWED)])
            .await
        {
            is_readable_only_if_allowed(&reply, ALLOWED)?;
            flaky_statuses.insert(reply.status.as_u16());
        }
        sleep(PAUSE).await;
    }
    println!("statuses that a page could read from a flaky route: {flaky_statuses:?}");
    let was_refused = flaky_statuses.contains(&503);
    (stage.verdict).require(Check::Coverage, was_refused, "no page met an open circuit");
    Ok(())
}

fn is_readable_only_if_allowed(reply: &Parts, origin: &str) -> Result<()> {
    let readers = Vec::from_iter(reply.headers.get_all(ACCESS_CONTROL_ALLOW_ORIGIN));
    let expected: &[&str] = if origin == ALLOWED { &[ALLOWED] } else { &[] };
    ensure!(
        readers == expected,
        "a {} for {origin} may be read by {readers:?}",
        reply.status
    );
    Ok(())
}
