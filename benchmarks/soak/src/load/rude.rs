//! Clients that stall or vanish. Most use the steady routes, whose circuits they must not open.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{interval, sleep, timeout};

use super::Stage;
use crate::Result;
use crate::client::{Client, PATIENCE, Protocol};
use crate::order::{KB, MB, Order};
use crate::verdict::{Check, ensure};
use crate::wire::{self, HALF_A_HEAD, UPGRADE};

const PERIOD: Duration = Duration::from_millis(50);
const PATHS: [&str; 6] = [
    "/steady",
    "/steady-h2",
    "/retry",
    "/hedge",
    "/fallback",
    "/bulkhead",
];

#[derive(Clone, Copy, Debug)]
enum Habit {
    SaysNothing,
    StallsInHead,
    StallsInUpload,
    StopsReading,
    StopsReadingHttp2,
    LeavesWhileWaiting,
    LeavesInUpload,
    LeavesInDownload,
    LeavesWebSocket,
    LeavesHttp2,
    CancelsStream,
}

const HABITS: [Habit; 11] = [
    Habit::SaysNothing,
    Habit::StallsInHead,
    Habit::StallsInUpload,
    Habit::StopsReading,
    Habit::StopsReadingHttp2,
    Habit::LeavesWhileWaiting,
    Habit::LeavesInUpload,
    Habit::LeavesInDownload,
    Habit::LeavesWebSocket,
    Habit::LeavesHttp2,
    Habit::CancelsStream,
];

/// Returns how many there were.
pub async fn run(stage: Arc<Stage>) -> usize {
    let (mut clients, mut turns, mut count) = (JoinSet::new(), interval(PERIOD), 0);
    for habit in HABITS
        .into_iter()
        .cycle()
        .take_while(|_| stage.is_running())
    {
        turns.tick().await;
        let stage = Arc::clone(&stage);
        clients.spawn(async move {
            if let Err(error) = habit.act(stage.gateway.port).await {
                stage
                    .verdict
                    .fail(Check::Answers, format!("a client that {habit:?}: {error}"));
            }
        });
        count += 1;
        while clients.try_join_next().is_some() {}
    }
    clients.join_all().await;
    count
}

impl Habit {
    async fn act(self, port: u16) -> Result<()> {
        let (steady, any) = (
            PATHS[fastrand::usize(..2)],
            PATHS[fastrand::usize(..PATHS.len())],
        );
        let upload = Order {
            is_streamed: fastrand::bool(),
            ..Order::new(64 * KB, KB)
        };
        let (huge, stream) = (Order::new(0, 1024 * MB), Order::new(0, MB).streamed(10));
        let slow = Order::new(0, KB).delayed(200);
        match self {
            Self::SaysNothing => expect(port, b"", None).await,
            Self::StallsInHead => expect(port, HALF_A_HEAD.as_bytes(), Some(408)).await,
            Self::StallsInUpload => {
                expect(port, &wire::part_of_upload(steady, upload), Some(408)).await
            }
            Self::StopsReading => {
                let socket = wire::open(port, wire::head(steady, huge, "")).await?;
                wire::reset(&socket, PATIENCE).await
            }
            Self::StopsReadingHttp2 => {
                let mut socket = wire::open(port, wire::http2(steady, huge, 2)).await?;
                wire::drain(&mut socket, PATIENCE).await.map(drop)
            }
            Self::LeavesWhileWaiting => leave(port, wire::head(any, slow, "").as_bytes()).await,
            Self::LeavesInUpload => leave(port, &wire::part_of_upload(any, upload)).await,
            Self::LeavesInDownload => leave(port, wire::head(any, stream, "").as_bytes()).await,
            Self::LeavesWebSocket => leave(port, UPGRADE.as_bytes()).await,
            Self::LeavesHttp2 => leave(port, &wire::http2(any, stream.delayed(30), 4)).await,
            Self::CancelsStream => {
                let mut client = Client::new(port, Protocol::Http2);
                _ = timeout(moment(), client.place(any, stream.delayed(30))).await;
                // The connection outlives its stream.
                sleep(moment()).await;
                Ok(())
            }
        }
    }
}

fn moment() -> Duration {
    Duration::from_millis(fastrand::u64(..100))
}

async fn expect(port: u16, bytes: &[u8], expected: Option<u16>) -> Result<()> {
    let mut socket = wire::open(port, bytes).await?;
    let status = wire::status(&mut socket, PATIENCE).await?;
    ensure!(status == expected, "got {status:?}, not {expected:?}");
    wire::drain(&mut socket, PATIENCE).await.map(drop)
}

/// Half of them close, and half reset.
async fn leave(port: u16, bytes: &[u8]) -> Result<()> {
    let socket = wire::open(port, bytes).await?;
    sleep(moment()).await;
    if fastrand::bool() {
        socket.set_zero_linger()?;
    }
    Ok(())
}
