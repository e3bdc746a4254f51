//! The admin port's limits on sizes and counts.

use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde_json::Value;
use tokio::time::timeout;

use super::{Bench, QUICK, answer, lines};
use crate::Result;
use crate::client::{Client, Protocol};
use crate::gateway::{Gateway, ask};
use crate::order::{KB, MB, Order};
use crate::verdict::ensure;
use crate::wire;

/// Enough for a scrape to outgrow the sockets' buffers.
const BREAKERS: usize = 5_000;
/// A reply that nobody reads for this long may be cut off to make room.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const RESET: &str = r#"{"updateState": "CLOSE"}"#;

pub async fn run(bench: &Bench<'_>) -> Result<()> {
    let breakers = lines(BREAKERS, |n| {
        format!("- {{uri: 'no://op', predicates: [Path=/{n}], filters: [CircuitBreaker=b{n}]}}")
    });
    let gateway = &bench.start(&breakers)?;
    let port = gateway.admin;
    let command = |size: usize| {
        wire::head("/actuator/circuitbreakers/b0", Order::new(size, 0), "")
            + RESET
            + &" ".repeat(size - RESET.len())
    };
    let body = async {
        answer(port, command(16 * KB), Some(200)).await?;
        answer(port, command(16 * KB + 1), Some(413)).await
    };
    bench.probe(gateway, "admin: 16 KiB of body", body).await;
    bench
        .probe(gateway, "admin: 64 KiB of head", head(port))
        .await;
    bench
        .probe(gateway, "admin: 256 connections", connections(port))
        .await;
    bench
        .probe(
            gateway,
            "admin: 100 events each",
            events(gateway, 1, 150, 100),
        )
        .await;
    bench
        .probe(
            gateway,
            "admin: 20,000 events",
            events(gateway, 210, 100, 20_000),
        )
        .await;
    bench
        .probe(
            gateway,
            "admin: 2 replies being written",
            scrapes_at_once(gateway),
        )
        .await;
    bench
        .probe(gateway, "admin: 64 MiB uncollected", uncollected(gateway))
        .await;
    bench
        .probe(gateway, "admin: streams not read", unread_streams(gateway))
        .await;
    Ok(())
}

async fn head(port: u16) -> Result<Duration> {
    let long = |size| {
        wire::head(
            "/livez",
            Order::default(),
            &format!("x-long: {}\r\n", "x".repeat(size)),
        )
    };
    answer(port, long(63 * KB), Some(200)).await?;
    let began = Instant::now();
    let mut socket = wire::open(port, long(130 * KB)).await?;
    let status = wire::status(&mut socket, QUICK).await?;
    ensure!(matches!(status, None | Some(431)), "got {status:?}");
    wire::drain(&mut socket, QUICK).await?;
    Ok(began.elapsed())
}

async fn connections(port: u16) -> Result<Duration> {
    let request = wire::head("/livez", Order::default(), "");
    let mut held = Vec::new();
    for _ in 0..257 {
        let mut socket = wire::open(port, &request).await?;
        ensure!(
            wire::status(&mut socket, QUICK).await? == Some(200),
            "a newcomer was refused"
        );
        held.push(socket);
    }
    let began = Instant::now();
    wire::drain(&mut held[0], QUICK).await?;
    let took = began.elapsed();
    ensure!(
        wire::drain(&mut held[1], Duration::from_millis(200))
            .await
            .is_err(),
        "the second oldest was closed too"
    );
    Ok(took)
}

/// Resets so many `breakers` so many `times` each, and returns the time that listing the events takes.
async fn events(
    gateway: &Gateway,
    breakers: usize,
    times: usize,
    expected: usize,
) -> Result<Duration> {
    try_join_all((0..breakers).map(|n| async move {
        let mut client = Client::new(gateway.admin, Protocol::KeepAlive);
        for _ in 0..times {
            ask(
                &mut client,
                &format!("/actuator/circuitbreakers/b{n}"),
                Some(RESET),
            )
            .await?;
        }
        Result::Ok(())
    }))
    .await?;
    let began = Instant::now();
    let list: Value = serde_json::from_str(&gateway.get("/actuator/circuitbreakerevents").await?)?;
    let kept = list["circuitBreakerEvents"].as_array().map(Vec::len);
    ensure!(kept == Some(expected), "{kept:?} were kept");
    Ok(began.elapsed())
}

/// All are answered in the end. Returns the time that a request and a probe take meanwhile.
async fn scrapes_at_once(gateway: &Gateway) -> Result<Duration> {
    let scrapes = try_join_all((0..8).map(|_| async { gateway.metrics().await.map(drop) }));
    Ok(tokio::try_join!(scrapes, time_to_serve(gateway))?.1)
}

async fn time_to_serve(gateway: &Gateway) -> Result<Duration> {
    let began = Instant::now();
    gateway.still_serves().await?;
    Ok(began.elapsed())
}

async fn unread(port: u16, path: &str) -> Result<Incoming> {
    let mut client = Client::new(port, Protocol::KeepAlive);
    let request = client.request(path, Order::default())?;
    Ok(client.send(request).await?.into_body())
}

/// Leaves more scrapes uncollected than the memory cap would hold. Each new scrape waits until an older
/// scrape has gone unread for 5 s. An even older scrape is read slowly meanwhile, and must arrive whole.
async fn uncollected(gateway: &Gateway) -> Result<Duration> {
    let size = gateway.get("/metrics").await?.len();
    let slow = read_slowly(unread(gateway.admin, "/metrics").await?, size);
    let mut replies = Vec::new();
    let pile_up = async {
        while replies.len() * size < 600 * MB {
            let reply = timeout(LONGEST_PAUSE + QUICK, unread(gateway.admin, "/metrics")).await;
            replies.push(reply.map_err(|_| "an unread scrape did not make room")??);
        }
        Ok(())
    };
    tokio::try_join!(slow, pile_up)?;
    let began = Instant::now();
    ensure!(
        replies.remove(0).collect().await.is_err(),
        "the oldest was not cut off"
    );
    let took = began.elapsed();
    replies
        .pop()
        .ok_or("one scrape is too large")?
        .collect()
        .await?;
    Ok(took)
}

/// Reads `size` bytes at an even pace, over three of the longest pauses.
async fn read_slowly(mut body: Incoming, size: usize) -> Result<()> {
    let (began, mut bytes) = (Instant::now(), 0);
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|_| "a scrape was cut off while it was being read")?;
        bytes += frame.data_ref().map_or(0, |data| data.len());
        let due = began + LONGEST_PAUSE.mul_f64(3.0 * bytes as f64 / size as f64);
        tokio::time::sleep_until(due.into()).await;
    }
    Ok(())
}

/// A backlog would add megabytes a second for each viewer.
async fn unread_streams(gateway: &Gateway) -> Result<Duration> {
    let mut streams =
        try_join_all((0..20).map(|_| unread(gateway.admin, "/hystrix.stream"))).await?;
    let mut megabytes = [0.0; 2];
    for resident in &mut megabytes {
        tokio::time::sleep(Duration::from_secs(8)).await;
        *resident = gateway.server.resident_megabytes()?;
    }
    ensure!(
        megabytes[1] < megabytes[0] + 30.0,
        "resident MB grew: {megabytes:.0?}"
    );
    let took = time_to_serve(gateway).await?;
    let mut bytes = 0;
    while bytes < 20 * MB {
        let frame = streams[0]
            .frame()
            .await
            .ok_or("the stream did not go on")??;
        bytes += frame.data_ref().map_or(0, |data| data.len());
    }
    Ok(took)
}
