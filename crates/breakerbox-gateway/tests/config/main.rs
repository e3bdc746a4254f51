//! Files in, the gateway's settings and problems out.

mod fail_closed;
mod filters;
mod locator;
mod problems;
mod routes;
mod secrets;
mod server;
mod support;

use breakerbox_gateway::GatewayConfig;
use breakerbox_gateway::internals::Route;

use crate::support::{assert_problems, loader};

fn load(text: &str) -> GatewayConfig {
    loader()
        .text("app.yml", text)
        .load_gateway::<GatewayConfig>()
}

#[track_caller]
fn sound(text: &str) -> GatewayConfig {
    let config = load(text);
    assert_problems(&config.base, &[]);
    config
}

/// A one-line file with one route under breakerbox's prefix.
fn own(keys: &str) -> String {
    format!("breakerbox.routes: [{{id: r, uri: 'http://127.0.0.1:9001', {keys}}}]\n")
}

/// The same under Spring's.
fn spring(keys: &str) -> String {
    format!(
        "spring.cloud.gateway.routes: [{{id: r, uri: 'http://127.0.0.1:9001', predicates: [Path=/**], {keys}}}]\n"
    )
}

#[track_caller]
fn route(text: &str) -> Route {
    sound(text).routes.remove(0)
}
