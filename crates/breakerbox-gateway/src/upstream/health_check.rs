//! The health checks of one instance.

use std::sync::{Arc, LazyLock};

use tokio::time::sleep;

use super::cluster::Destination;
use super::fetch::Fetcher;
use crate::config::HealthCheck;
use crate::exchange::FailureKind;
use crate::judge::{Check, Health};
use crate::net::tls::Connectors;
use crate::throttle::Throttle;

/// How much of a reply's body is read. Servers log an error if the connection closes on an unread body.
const MAX_BODY: usize = 64 << 10;

/// This many failed checks in a row take out an instance that has passed.
const FAILURES_IN_A_ROW: u32 = 3;

pub(super) async fn repeat(
    check: HealthCheck,
    instance: Destination,
    health: Arc<Health>,
    connectors: Connectors,
) {
    static THROTTLE: LazyLock<Throttle> = LazyLock::new(Throttle::new);
    let destination = on_port(instance.clone(), check.port);
    let fetcher = Fetcher {
        connectors,
        time_limit: check.timeout,
        max_bytes: MAX_BODY,
    };
    let mut failures = 0_u32;
    loop {
        // Each check uses a new connection, since an instance that accepts no connections is unhealthy.
        let fetched = fetcher.get_from(&destination, check.path.clone(), check.host.clone());
        let error = match fetched.await.map(|reply| reply.status()) {
            // The gateway's own shortage says nothing of the instance.
            Err(failure) if failure.kind == FailureKind::Overloaded => {
                sleep(check.interval).await;
                continue;
            }
            Err(failure) => Some(failure.describe()),
            Ok(status) if status.is_success() || status.is_redirection() => None,
            Ok(status) => Some(format!("the instance answered {status}")),
        };
        failures = error.as_ref().map_or(0, |_| failures.saturating_add(1));
        let before = health.check();
        let after = match failures {
            0 => Check::Passed,
            1..FAILURES_IN_A_ROW if before == Check::Passed => Check::Passed,
            _ => Check::Failed,
        };
        health.set_check(after);
        match (before == Check::Failed, error) {
            _ if before == after => {}
            (false, Some(error)) if THROTTLE.allows() => {
                tracing::warn!(target: "breakerbox_gateway", %instance, error, "health check failed");
            }
            (true, None) if THROTTLE.allows() => {
                tracing::info!(target: "breakerbox_gateway", %instance, "health check passed");
            }
            _ => {}
        }
        sleep(check.interval).await;
    }
}

fn on_port(mut destination: Destination, port: Option<u16>) -> Destination {
    if let Some(port) = port {
        let authority = format!("{}:{port}", destination.address.authority.host());
        destination.address.authority = authority.parse().expect("a host and a port");
        destination.address.port = port;
        destination.socket.set_port(port);
    }
    destination
}
