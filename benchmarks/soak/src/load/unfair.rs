//! Clients that make a healthy upstream fail them. Each habit has a route whose breaker would open
//! at the third failure in a row.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use hyper::header::HeaderValue;
use tokio::time::{sleep, timeout};

use super::Stage;
use crate::Result;
use crate::client::{Client, Outcome, PATIENCE, Protocol};
use crate::order::{KB, MB, Order};
use crate::upstream::{HANG_UP, STATUS};
use crate::verdict::ensure;
use crate::wire;

const PAUSE: Duration = Duration::from_millis(500);

/// More than any of those breakers would bear.
const BURST: usize = 5;

#[derive(Clone, Copy, Debug)]
pub enum Habit {
    AsksForErrors,
    AsksForTheUnsupported,
    OutstaysItsUpload,
    OutstaysItsDownload,
    SendsLargeCookie,
    SetsShortDeadline,
    StallsInHandshake,
}

pub const HABITS: [Habit; 7] = [
    Habit::AsksForErrors,
    Habit::AsksForTheUnsupported,
    Habit::OutstaysItsUpload,
    Habit::OutstaysItsDownload,
    Habit::SendsLargeCookie,
    Habit::SetsShortDeadline,
    Habit::StallsInHandshake,
];

impl Habit {
    /// Acts in bursts until the stage stops.
    pub async fn run(self, stage: Arc<Stage>) -> Result<()> {
        while stage.is_running() {
            let burst = try_join_all((0..BURST).map(|_| self.act(&stage))).await;
            burst.map_err(|error| format!("a client that {self:?}: {error}"))?;
            sleep(PAUSE).await;
        }
        Ok(())
    }

    async fn act(self, stage: &Stage) -> Result<()> {
        let (port, small) = (stage.gateway.port, Order::new(0, KB));
        match self {
            Self::AsksForErrors => {
                is_served(port, Protocol::Fresh, "/errors", small).await?;
                let more = format!("x-forwarded-for: 192.0.2.1\r\n{STATUS}: 500\r\n");
                for _ in 0..BURST {
                    expect(port, &wire::head("/errors", small, &more), &[500]).await?;
                }
                Ok(())
            }
            Self::AsksForTheUnsupported => {
                let more = format!("{STATUS}: 501\r\n");
                expect(port, &wire::head("/unsupported", small, &more), &[501]).await
            }
            Self::OutstaysItsUpload => {
                let more = format!("{HANG_UP}: 1200\r\n");
                let start = wire::head("/uploads", Order::new(KB, KB), &more);
                expect(port, &start, &[408, 502]).await
            }
            Self::OutstaysItsDownload => {
                let more = format!("{HANG_UP}: 1500\r\n");
                let head = wire::head("/downloads", Order::new(0, 1024 * MB), &more);
                let mut socket = wire::open(port, head).await?;
                sleep(Duration::from_secs(2)).await;
                wire::drain(&mut socket, PATIENCE).await.map(drop)
            }
            Self::SendsLargeCookie => {
                let more = format!("cookie: {}\r\n", "c".repeat(13_000));
                expect(port, &wire::head("/cookies", small, &more), &[502]).await
            }
            Self::SetsShortDeadline => {
                let call = Order::new(KB, KB).streamed(0).delayed(200);
                is_served(port, Protocol::Grpc, "/deadlines", call).await?;
                let mut client = Client::new(port, Protocol::Grpc);
                let mut request = client.request("/deadlines", call)?;
                let deadline = HeaderValue::from_static("50m");
                request.headers_mut().insert("grpc-timeout", deadline);
                let reply = timeout(PATIENCE, client.send(request)).await??;
                let code = reply.headers().get("grpc-status");
                ensure!(code == Some(&4.into()), "got the code {code:?}");
                Ok(())
            }
            Self::StallsInHandshake => {
                let mut socket = wire::open(stage.scene.fleet.peer.port, b"\x16\x03\x01").await?;
                wire::drain(&mut socket, PATIENCE).await.map(drop)
            }
        }
    }
}

async fn is_served(port: u16, protocol: Protocol, path: &str, order: Order) -> Result<()> {
    let outcome = Client::new(port, protocol).place(path, order).await;
    ensure!(outcome == Outcome::Whole, "a bystander got {outcome:?}");
    Ok(())
}

async fn expect(port: u16, request: &str, statuses: &[u16]) -> Result<()> {
    let status = wire::status(&mut wire::open(port, request).await?, PATIENCE).await?;
    ensure!(
        status.is_some_and(|status| statuses.contains(&status)),
        "got {status:?}, not one of {statuses:?}"
    );
    Ok(())
}
