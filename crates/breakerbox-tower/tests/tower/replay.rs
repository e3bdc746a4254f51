//! The replayable request body, on its own.

use breakerbox_tower::ReplayBody;
use breakerbox_tower::internals::{Replay, ReplayBudget};
use bytes::Bytes;
use http::HeaderMap;
use http_body::Body;
use http_body_util::BodyExt;

use crate::support::*;

async fn next_chunk(body: &mut ReplayBody<AnyBody>) -> Bytes {
    let frame = soon(body.frame()).await.unwrap().unwrap();
    frame.into_data().unwrap()
}

#[tokio::test]
async fn every_attempt_gets_the_bytes_and_their_length() {
    let data = "0123456789".repeat(20_000);
    let (replay, first) = Replay::new(full(data.clone()), data.len(), None);
    let before_the_first_is_read = replay.again().unwrap();
    assert_eq!(text(first).await, data);
    for body in [before_the_first_is_read, replay.again().unwrap()] {
        assert_eq!(body.size_hint().exact(), Some(200_000));
        assert_eq!(text(body).await, data);
    }
}

#[tokio::test]
async fn a_stream_is_not_held_back_and_keeps_its_trailers() {
    let (mut sender, body) = stream();
    let (replay, mut first) = Replay::new(body, 100, None);
    sender.send_data("ping".into()).await.unwrap();
    assert_eq!(next_chunk(&mut first).await, "ping");
    assert!(replay.is_intact() && !replay.is_repeatable());

    let trailers = HeaderMap::from_iter([("checksum".parse().unwrap(), 7.into())]);
    sender.send_trailers(trailers.clone()).await.unwrap();
    drop(sender);
    assert_eq!(first.collect().await.unwrap().trailers(), Some(&trailers));
    assert!(replay.is_repeatable());

    let second = replay.again().unwrap();
    assert_eq!(second.size_hint().exact(), None);
    let second = second.collect().await.unwrap();
    assert_eq!(second.trailers(), Some(&trailers));
    assert_eq!(second.to_bytes(), "ping");
}

#[tokio::test]
async fn a_later_attempt_takes_over_a_stream_and_the_earlier_one_is_cut_off() {
    let (mut sender, body) = stream();
    let (replay, mut first) = Replay::new(body, 4, None);
    sender.send_data("ab".into()).await.unwrap();
    next_chunk(&mut first).await;
    let first = tokio::spawn(first.collect());
    tokio::task::yield_now().await;

    let second = replay.again().unwrap();
    soon(first).await.unwrap().unwrap_err();
    sender.send_data("cdefgh".into()).await.unwrap();
    drop(sender);
    assert_eq!(text(second).await, "abcdefgh");
    assert!(replay.again().is_none());
}

#[tokio::test]
async fn attempts_side_by_side_are_all_woken_even_if_the_last_to_poll_has_gone() {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    let (replay, first) = Replay::new(Late(Some(receiver)), 100, None);
    let first = tokio::spawn(text(first));
    tokio::task::yield_now().await;

    let mut second = replay.again().unwrap();
    assert!(poll_once(&mut second.frame()).is_pending());
    drop(second);
    sender.send("late").unwrap();
    assert_eq!(first.await.unwrap(), "late");
}

/// Four bytes, of known length, that come when they are sent.
struct Late(Option<tokio::sync::oneshot::Receiver<&'static str>>);

impl Body for Late {
    type Data = Bytes;
    type Error = std::convert::Infallible;

    fn poll_frame(
        mut self: std::pin::Pin<&mut Self>,
        cx: &mut std::task::Context<'_>,
    ) -> std::task::Poll<Option<Result<http_body::Frame<Bytes>, Self::Error>>> {
        let receiver = std::pin::Pin::new(self.0.as_mut().unwrap());
        let data = std::task::ready!(receiver.poll(cx)).unwrap();
        self.0 = None;
        Some(Ok(http_body::Frame::data(data.into()))).into()
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_none()
    }

    fn size_hint(&self) -> http_body::SizeHint {
        http_body::SizeHint::with_exact(if self.0.is_some() { 4 } else { 0 })
    }
}

#[tokio::test]
async fn a_body_that_fails_is_never_replayed_as_if_whole() {
    let (mut sender, body) = stream();
    let (replay, mut first) = Replay::new(body, 100, None);
    sender.send_data("half".into()).await.unwrap();
    next_chunk(&mut first).await;
    sender.abort("disk error".into());
    assert_eq!(first.collect().await.unwrap_err().to_string(), "disk error");
    assert!(!replay.is_intact() && replay.again().is_none());
}

#[tokio::test]
async fn the_budget_is_shared_and_comes_back() {
    let budget = ReplayBudget::new(10);
    let (kept, kept_body) = Replay::new(full("123456"), 100, Some(&budget));
    let (unkept, body) = Replay::new(full("123456"), 100, Some(&budget));
    assert_eq!(budget.available(), 4);
    for (size, available) in [(5, 0), (20, 14), (10, 4)] {
        budget.resize(size);
        assert_eq!(budget.available(), available);
    }
    assert!(kept.is_repeatable() && unkept.again().is_none());
    assert_eq!(text(body).await, "123456");
    drop((kept, kept_body));
    assert_eq!(budget.available(), 10);
}

#[tokio::test]
async fn a_stream_that_outlives_its_last_chance_of_a_retry_holds_no_memory() {
    let (budget, (mut sender, body)) = (ReplayBudget::new(10), stream());
    let (replay, mut first) = Replay::new(body, 100, Some(&budget));
    sender.send_data("abc".into()).await.unwrap();
    next_chunk(&mut first).await;
    assert_eq!(budget.available(), 7);

    drop(replay);
    sender.send_data("def".into()).await.unwrap();
    assert_eq!(next_chunk(&mut first).await, "def");
    assert_eq!(budget.available(), 10);
}

#[tokio::test]
async fn whatever_the_chunks_and_restarts_the_last_attempt_gets_every_byte() {
    for seed in 0..500 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (limit, total) = (random.usize(0..120), random.usize(0..120));
        let (budget, (mut sender, body)) = (ReplayBudget::new(total), stream());
        let (replay, mut attempt) = Replay::new(body, limit, Some(&budget));
        let (mut sent, mut received) = (Vec::new(), Vec::new());
        for _ in 0..random.usize(0..12) {
            let chunk = Vec::from_iter((0..random.usize(1..20)).map(|_| random.u8(..)));
            sent.extend(&chunk);
            sender.send_data(chunk.into()).await.unwrap();
            while received.len() < sent.len() {
                received.extend(next_chunk(&mut attempt).await);
            }
            assert_eq!(replay.is_intact(), sent.len() <= limit.min(total), "{seed}");
            assert!(total - budget.available() <= limit, "{seed}");
            if let Some(next) = random.bool().then(|| replay.again()).flatten() {
                (attempt, received) = (next, Vec::new());
            }
        }
        drop((sender, replay));
        received.extend(attempt.collect().await.unwrap().to_bytes());
        assert_eq!((received, budget.available()), (sent, total), "{seed}");
    }
}
