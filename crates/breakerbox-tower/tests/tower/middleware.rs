//! The reqwest middleware, against a hyper server.

use std::time::Duration;

use breakerbox::{Clock, Pipeline, PipelineBuilder, Registry, Rejected, Settings, TimedOut};
use breakerbox_tower::{HttpClassifier, Key, PerHost, PipelineMiddleware};
use http::{Extensions, Method};
use reqwest::{Body, Request, Response};
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware, Error, Middleware, Next};

use crate::support::*;

fn middleware(pipeline: PipelineBuilder) -> PipelineMiddleware {
    PipelineMiddleware::new(pipeline.build().unwrap())
}

fn builder(middleware: PipelineMiddleware) -> ClientBuilder {
    ClientBuilder::new(reqwest::Client::builder().no_proxy().build().unwrap()).with(middleware)
}

fn guarded(pipeline: PipelineBuilder) -> ClientWithMiddleware {
    builder(middleware(pipeline)).build()
}

#[tokio::test]
async fn a_request_is_sent_again_only_if_it_is_safe_in_memory_and_within_the_limit() {
    let usual = middleware(retrying().0).with_replay_limit(4);
    let any_method = usual.clone().repeat_if(|_| true);
    for (middleware, method, body, sent, status) in [
        (&usual, Method::PUT, Body::from("four"), "four", 200),
        (&usual, Method::PUT, Body::from("five!"), "five!", 503),
        (&usual, Method::PUT, Body::wrap(full("four")), "four", 503),
        (&usual, Method::POST, Body::from("four"), "four", 503),
        (&any_method, Method::POST, Body::from("four"), "four", 200),
    ] {
        let server = Server::echoing(&[503, 200]).await;
        let request = builder(middleware.clone())
            .build()
            .request(method, &server.url);
        let response = tokio::spawn(request.body(body).send())
            .await
            .unwrap()
            .unwrap();
        assert_eq!(response.status(), status);
        assert_eq!(response.text().await.unwrap(), sent);
    }
}

#[tokio::test]
async fn retry_after_is_waited_for_up_to_the_cap() {
    let server = Server::scripted([come_back(429, "5"), come_back(429, "6")]).await;
    let (breaker, (pipeline, clock)) = (counter(), retrying());
    let middleware = middleware(pipeline.breaker(breaker.clone()))
        .with_max_retry_after(Duration::from_secs(5))
        .with_classifier(HttpClassifier::new().with_too_many_requests(true));
    let response = builder(middleware).build().get(&server.url).send().await;
    assert_eq!(response.unwrap().headers()["retry-after"], "6");
    assert_eq!((clock.now().as_secs(), counts(&breaker)), (5, (0, 2)));
}

#[tokio::test]
async fn the_response_keeps_its_url_length_and_peer() {
    let server = Server::status_by_path().await;
    let url = format!("{}/404?q", server.url);
    let response = guarded(retrying().0.breaker(counter()))
        .get(&url)
        .send()
        .await
        .unwrap();
    assert_eq!(
        (response.url().as_str(), response.content_length()),
        (&*url, Some(5))
    );
    assert!(response.remote_addr().unwrap().ip().is_loopback());
}

#[tokio::test]
async fn a_cut_body_counts() {
    let (sender, body) = stream();
    let (breaker, server) = (counter(), Server::scripted([reply(200, body)]).await);
    let client = guarded(retrying().0.breaker(breaker.clone()));
    let response = client.get(&server.url).send().await.unwrap();
    sender.abort("crash".into());
    soon(response.bytes()).await.unwrap_err();
    assert_eq!(counts(&breaker), (1, 1));
}

#[tokio::test]
async fn a_transport_error_counts_and_the_callers_own_mistakes_do_not() {
    let (breaker, (_socket, url)) = (counter(), refusing());
    let client = guarded(retrying().0.breaker(breaker.clone()));
    let wrong_scheme = client.get(url.replace("http", "ftp")).send().await;
    assert!(wrong_scheme.unwrap_err().is_builder());

    let (server, (sender, body)) = (Server::echoing(&[200]).await, stream());
    sender.abort("cannot read the file".into());
    client
        .put(&server.url)
        .body(Body::wrap(body))
        .send()
        .await
        .unwrap_err();
    assert_eq!(counts(&breaker), (0, 0));

    assert!(client.get(url).send().await.unwrap_err().is_connect());
    assert_eq!(counts(&breaker), (0, 4));
}

#[tokio::test]
async fn a_timeout_and_a_rejection_can_be_downcast() {
    let ((breaker, clock), server) = (opens_after(1), Server::echoing(&[0]).await);
    let client = guarded(
        Pipeline::builder()
            .timer(clock.clone())
            .timeout(COOLDOWN)
            .breaker(breaker),
    );
    let hung = tokio::spawn(client.get(&server.url).send());
    until(|| server.hits() == 1).await;
    clock.advance(COOLDOWN);
    assert!(matches!(hung.await.unwrap(), Err(Error::Middleware(cause)) if cause.is::<TimedOut>()));

    let refused = client.get(&server.url).send().await;
    assert!(matches!(refused, Err(Error::Middleware(cause)) if cause.is::<Rejected>()));
}

#[tokio::test]
async fn a_backup_wins_with_its_body_and_the_loser_is_ignored() {
    let (breaker, clock) = breaker_with(Settings::default());
    let server = Server::echoing(&[0, 200]).await;
    let client = guarded(hedging(&clock).breaker(breaker.clone()));
    let call = tokio::spawn(client.put(&server.url).body("again").send());
    until(|| server.hits() == 1).await;
    clock.advance(HEDGE_DELAY);
    assert_eq!(
        soon(call).await.unwrap().unwrap().text().await.unwrap(),
        "again"
    );
    assert_eq!(counts(&breaker), (1, 0));
}

#[tokio::test]
async fn each_host_has_its_own_breaker() {
    let (up, down) = (Server::echoing(&[200]).await, Server::echoing(&[500]).await);
    let registry = Registry::new();
    let client = builder(middleware(retrying().0).keyed(registry.clone(), PerHost)).build();
    for (server, expected) in [(up, (1, 0)), (down, (0, 4))] {
        client.get(&server.url).send().await.unwrap();
        assert_eq!(
            counts(&registry.get(&server.url["http://".len()..])),
            expected
        );
    }

    let url = "https://user:secret@EXAMPLE.com:443/".parse().unwrap();
    assert_eq!(PerHost.key(&Request::new(Method::GET, url)), "example.com");
}

/// Adds one to the number in the extensions.
struct Increment;

#[async_trait::async_trait]
impl Middleware for Increment {
    async fn handle(
        &self,
        request: Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> Result<Response, Error> {
        *extensions.get_mut::<u32>().unwrap() += 1;
        next.run(request, extensions).await
    }
}

#[tokio::test]
async fn each_attempt_starts_from_the_callers_extensions_and_the_last_ones_come_back() {
    let server = Server::echoing(&[503, 200]).await;
    let client = builder(middleware(retrying().0)).with(Increment).build();
    let mut extensions = Extensions::new();
    extensions.insert(10_u32);
    let request = client.get(&server.url).build().unwrap();
    client
        .execute_with_extensions(request, &mut extensions)
        .await
        .unwrap();
    assert_eq!((extensions.get(), server.hits()), (Some(&11_u32), 2));
}
