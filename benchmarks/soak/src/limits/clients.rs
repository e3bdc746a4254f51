//! The traffic port's limits on sizes and counts.

use std::time::{Duration, Instant};

use futures_util::future::join_all;

use super::{Bench, answer, lines};
use crate::Result;
use crate::client::{Client, Outcome, PATIENCE, Protocol};
use crate::gateway::{Gateway, eventually};
use crate::order::{KB, MB, Order};
use crate::upstream::{PADDING, Upstream};
use crate::verdict::ensure;
use crate::wire;

pub async fn run(bench: &Bench<'_>) -> Result<()> {
    let chain = lines(8, |n| {
        format!(
            "- {{uri: 'forward:/hop/{}', predicates: [Path=/hop/{n}]}}",
            n + 1
        )
    });
    let gateway = &bench.start(&(chain + "- {uri: 'no://op', predicates: [Path=/hop/8]}"))?;
    let port = gateway.port;
    let with = |headers: String| wire::head("/steady", Order::new(0, KB), &headers);
    let long = |size| with(format!("x-long: {}\r\n", "x".repeat(size)));
    let many = |count: usize| with("x-many: x\r\n".repeat(count - 3));
    let padded = |size| with(format!("{PADDING}: {size}\r\n"));
    let hops = |count: usize| wire::head(&format!("/hop/{}", 9 - count), Order::default(), "");
    for (limit, within, beyond, status) in [
        ("header-size", long(63 * KB), long(64 * KB), 431),
        ("header-size, by 100 MB", long(KB), long(100 * MB), 431),
        ("100 headers", many(100), many(101), 431),
        (
            "128 KB of response headers",
            padded(127 * KB),
            padded(129 * KB),
            502,
        ),
        ("8 routes in a chain", hops(8), hops(9), 404),
    ] {
        let probe = async {
            answer(port, within, Some(200)).await?;
            answer(port, beyond, Some(status)).await
        };
        bench.probe(gateway, limit, probe).await;
    }
    bench
        .probe(gateway, "header-size, HTTP/2", http2_header_size(port))
        .await;
    bench.probe(gateway, "256 streams", streams(port)).await;
    bench
        .probe(
            gateway,
            "replay-per-request",
            replay_per_request(port, &bench.failing),
        )
        .await;
    bench
        .probe(gateway, "replay-total", replay_total(port, &bench.failing))
        .await;
    let gateway = &bench.start("")?;
    bench
        .probe(gateway, "connections", connections(gateway))
        .await;
    Ok(())
}

async fn http2_header_size(port: u16) -> Result<Duration> {
    let mut took = Duration::ZERO;
    for (size, expected) in [(60 * KB, 200), (65 * KB, 431)] {
        let mut client = Client::new(port, Protocol::Http2);
        let mut request = client.request("/steady", Order::new(0, KB))?;
        request
            .headers_mut()
            .insert("x-long", "x".repeat(size).try_into()?);
        let began = Instant::now();
        let status = client.send(request).await?.status();
        took = began.elapsed();
        ensure!(status == expected, "{size} bytes got {status}");
    }
    Ok(took)
}

async fn streams(port: u16) -> Result<Duration> {
    let began = Instant::now();
    let mut socket = wire::open(
        port,
        wire::http2("/steady", Order::new(0, 1).delayed(2_000), 266),
    )
    .await?;
    let (mut refused, mut took) = (0, Duration::ZERO);
    for _ in 0..266 {
        if wire::next_stream_event(&mut socket).await? == wire::RST_STREAM {
            (refused, took) = (refused + 1, began.elapsed());
        }
    }
    ensure!(refused == 10, "{refused} of 266 were refused");
    Ok(took)
}

/// How often the order reached the upstream, on a route that retries once.
async fn attempts(port: u16, failing: &Upstream, order: Order) -> Result<usize> {
    let outcome = Client::new(port, Protocol::Fresh)
        .place("/retry", order)
        .await;
    ensure!(outcome == Outcome::Status(500), "{order:?} was {outcome:?}");
    Ok(failing.failures_of(order))
}

async fn replay_per_request(port: u16, failing: &Upstream) -> Result<Duration> {
    let mut took = Duration::ZERO;
    for (size, expected) in [(MB, 2), (MB + 1, 1)] {
        for order in [Order::new(size, 0), Order::new(size, 0).streamed(0)] {
            let began = Instant::now();
            let attempts = attempts(port, failing, order).await?;
            took = began.elapsed();
            ensure!(attempts == expected, "{order:?} was sent {attempts} times");
        }
    }
    Ok(took)
}

/// The upstream holds its answers back, so that all bodies would be kept at once.
async fn replay_total(port: u16, failing: &Upstream) -> Result<Duration> {
    const HELD: usize = 3_000;
    let uploads = (0..100).map(|_| async {
        let began = Instant::now();
        Ok((
            attempts(port, failing, Order::new(MB, 0).delayed(HELD)).await?,
            began.elapsed(),
        ))
    });
    let mut once: Vec<_> = join_all(uploads).await.into_iter().collect::<Result<_>>()?;
    once.retain(|(attempts, _)| *attempts == 1);
    let kept = 100 - once.len();
    ensure!(
        (1..=32).contains(&kept),
        "{kept} bodies of 1 MB were kept at once"
    );
    ensure!(
        attempts(port, failing, Order::new(MB, 0)).await? == 2,
        "the room was not given back"
    );
    let slowest = once.iter().map(|(_, took)| *took).max().unwrap_or_default();
    Ok(slowest.saturating_sub(Duration::from_millis(HELD as u64)))
}

async fn connections(gateway: &Gateway) -> Result<Duration> {
    let port = gateway.port;
    // The gateway answers this itself, so that no upstream connection adds to the descriptors.
    let request = wire::head("/nothing", Order::default(), "");
    // The port is bound before the workers start, so the gateway has all its descriptors only once it answers.
    answer(port, &request, Some(404)).await?;
    let at_rest = gateway.descriptors()?;
    let mut held = Vec::new();
    while held.len() < 10_000 {
        let batch = (0..100).map(|_| async {
            let mut socket = wire::open(port, &request).await?;
            let status = wire::status(&mut socket, PATIENCE).await?;
            ensure!(
                status == Some(404),
                "a connection within the limit got {status:?}"
            );
            Ok(socket)
        });
        held.extend(
            join_all(batch)
                .await
                .into_iter()
                .collect::<Result<Vec<_>>>()?,
        );
    }
    let mut slowest = Duration::ZERO;
    for _ in 0..100 {
        slowest = slowest.max(answer(port, &request, None).await?);
    }
    for socket in held {
        // A reset leaves no port waiting.
        socket.set_zero_linger()?;
    }
    eventually(|| async {
        ensure!(
            gateway.descriptors()? <= at_rest,
            "the connections were not let go"
        );
        Ok(())
    })
    .await?;
    Ok(slowest)
}
