//! The limits on time, all at once. The time reported is how long after its limit each came.

use std::time::{Duration, Instant};

use breakerbox_test_servers::Certificate;
use rustix::process::Signal;

use super::{Bench, QUICK};
use crate::Result;
use crate::client::{Client, Protocol};
use crate::gateway::{Gateway, eventually};
use crate::order::{Arrival, KB, MB, Order};
use crate::verdict::ensure;
use crate::wire::{self, HALF_A_HEAD};

pub async fn run(bench: &Bench<'_>) -> Result<()> {
    let certificate = Certificate::new("localhost");
    let tls = bench.start(&certificate.served())?;
    let (gateway, leaving) = (&bench.start("")?, bench.start("")?);
    let (port, admin) = (gateway.port, gateway.admin);

    let upload = Order::new(64 * KB, KB);
    let command = wire::head("/actuator/circuitbreakers", Order::new(100, 0), "");
    let stalls = [
        ("header-timeout", port, HALF_A_HEAD.into(), 10, Some(408)),
        (
            "header-timeout, TLS",
            tls.port,
            b"\x16\x03\x01".into(),
            10,
            None,
        ),
        (
            "body-timeout",
            port,
            wire::part_of_upload("/steady", upload),
            30,
            Some(408),
        ),
        (
            "admin: 10 s for a body",
            admin,
            command.into_bytes(),
            10,
            Some(408),
        ),
        (
            "admin: 30 s for a head",
            admin,
            HALF_A_HEAD.into(),
            30,
            None,
        ),
    ]
    .map(|(limit, port, bytes, seconds, expected)| {
        bench.probe(gateway, limit, stall(port, bytes, seconds, expected))
    });
    tokio::join!(
        futures_util::future::join_all(stalls),
        bench.probe(gateway, "idle-timeout, no request", idle(port)),
        bench.probe(gateway, "idle-timeout, nothing read", unread(port)),
        async { bench.report("drain-timeout", drain(leaving).await) },
    );
    Ok(())
}

/// How long after `seconds` the wait ends. It must not end sooner.
async fn lateness(
    seconds: u64,
    wait: impl AsyncFnOnce(Duration) -> Result<()>,
) -> Result<Duration> {
    let (limit, began) = (Duration::from_secs(seconds), Instant::now());
    wait(limit + QUICK).await?;
    let took = began.elapsed();
    ensure!(
        took + Duration::from_millis(100) >= limit,
        "it ended early, after {took:.1?}"
    );
    Ok(took.saturating_sub(limit))
}

async fn stall(port: u16, bytes: Vec<u8>, seconds: u64, expected: Option<u16>) -> Result<Duration> {
    lateness(seconds, async |patience| {
        let status = wire::status(&mut wire::open(port, bytes).await?, patience).await?;
        ensure!(status == expected, "got {status:?}, not {expected:?}");
        Ok(())
    })
    .await
}

async fn idle(port: u16) -> Result<Duration> {
    let request = wire::head("/steady", Order::new(0, KB), "");
    lateness(75, async |patience| {
        wire::drain(&mut wire::open(port, request).await?, patience)
            .await
            .map(drop)
    })
    .await
}

async fn unread(port: u16) -> Result<Duration> {
    let request = wire::head("/steady", Order::new(0, 1024 * MB), "");
    lateness(75, async |patience| {
        wire::reset(&wire::open(port, request).await?, patience).await
    })
    .await
}

/// A stream that would go on for an hour is cut off, visibly, and the process ends well.
async fn drain(mut gateway: Gateway) -> Result<(Duration, f64)> {
    let order = Order::new(0, 3_600 * 16 * KB).streamed(1_000);
    let mut client = Client::new(gateway.port, Protocol::KeepAlive);
    let request = client.request("/steady", order)?;
    let body = client.send(request).await?.into_body();
    let peak = gateway.server.peak_megabytes()?;
    let late = lateness(30, async |patience| {
        gateway.signal(Signal::TERM)?;
        let arrival = tokio::time::timeout(patience, order.receive(order.down, body)).await;
        ensure!(
            matches!(arrival, Ok(Arrival::Cut)),
            "the stream was not cut off"
        );
        Ok(())
    })
    .await?;
    let status = eventually(|| {
        std::future::ready(match gateway.server.process.0.try_wait() {
            Ok(status) => status.ok_or_else(|| "the process did not end".into()),
            Err(error) => Err(error.into()),
        })
    })
    .await?;
    ensure!(status.success(), "the process ended with {status}");
    Ok((late, peak))
}
