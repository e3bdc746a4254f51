//! Bearer tokens.

mod issuer;
mod keys;
mod routes;
mod settings;
mod validation;

use breakerbox_test_servers::KEYS;

use crate::support::{Gateway, Message};

fn ask(gateway: &Gateway, path: &str, token: &str) -> Message {
    let authorization = format!("authorization: Bearer {token}");
    gateway.ask(&format!("GET {path}"), &[&authorization])
}

fn with_file(keys: &str) -> String {
    format!("breakerbox.jwt: {{public-key-location: '{KEYS}/first.pub', audiences: any, {keys}}}\n")
}
