//! Valid and invalid bearer tokens, through every reload and every fetch of the keys.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use breakerbox_test_servers::SigningKey;
use hyper::Method;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::Stage;
use crate::Result;
use crate::client::{Client, Protocol};
use crate::issuer::{KEY, bearer};
use crate::upstream::USER;
use crate::verdict::ensure;

pub const AUDIENCE: &str = "soak";
pub const PRIVATE: &str = "/private/orders";

const PAUSE: Duration = Duration::from_millis(100);
/// Seconds for which a short-lived token is valid.
const SHORT_LIFE: u64 = 4;

pub async fn run(stage: Arc<Stage>) -> Result<()> {
    let (rounds, expired) = tokio::try_join!(present_each_kind(&stage), outlive_tokens(&stage))?;
    println!("rounds of tokens: {rounds}, and {expired} tokens that expired in use");
    Ok(())
}

async fn present_each_kind(stage: &Stage) -> Result<usize> {
    let client = &mut Client::new(stage.gateway.port, Protocol::KeepAlive);
    let (stranger, mut rounds) = (SigningKey::ed25519(), 0);
    while stage.is_running() {
        let valid = claims(now()? + 3_600);
        let with = |claim: &str, value: Value| {
            let mut claims = valid.clone();
            claims[claim] = value;
            bearer(&KEY, &claims)
        };
        // The second request may be answered from the gateway's memory of valid tokens.
        is_accepted(client, &valid).await?;
        is_accepted(client, &valid).await?;
        for (what, token, status) in [
            ("no token", String::new(), 401),
            ("a stranger's signature", bearer(&stranger, &valid), 401),
            ("an expired token", with("exp", json!(now()? - 1)), 401),
            ("another audience", with("aud", json!("other")), 401),
            ("another scope", with("scope", json!("other")), 403),
        ] {
            is_refused(client, what, &token, status).await?;
        }
        rounds += 1;
        sleep(PAUSE).await;
    }
    Ok(rounds)
}

/// A token that the gateway has accepted must be refused once it has expired.
async fn outlive_tokens(stage: &Stage) -> Result<usize> {
    let client = &mut Client::new(stage.gateway.port, Protocol::KeepAlive);
    let mut count = 0;
    while stage.is_running() {
        let expiry = now()? + SHORT_LIFE;
        let claims = claims(expiry);
        // A reload may clear the gateway's memory of the token, so the token is used to the end.
        while now()? < expiry {
            let accepted = is_accepted(client, &claims).await;
            if now()? < expiry {
                accepted?;
            }
            sleep(PAUSE).await;
        }
        while now()? <= expiry {
            sleep(PAUSE).await;
        }
        let token = bearer(&KEY, &claims);
        is_refused(client, "a token that expired in use", &token, 401).await?;
        count += 1;
    }
    Ok(count)
}

fn now() -> Result<u64> {
    Ok(SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs())
}

fn claims(expiry: u64) -> Value {
    let subject = format!("user-{}", fastrand::u32(..));
    json!({"sub": subject, "aud": AUDIENCE, "scope": "orders", "exp": expiry})
}

/// The upstream must be told the token's subject, and not the user that the client claims to be.
async fn is_accepted(client: &mut Client, claims: &Value) -> Result<()> {
    let token = bearer(&KEY, claims);
    let headers = [("authorization", &*token), (USER, "admin")];
    let reply = client.ask(Method::GET, PRIVATE, &headers).await?;
    ensure!(reply.status == 200, "a valid token got {}", reply.status);
    let users = Vec::from_iter(reply.headers.get_all(USER));
    let subject = claims["sub"].as_str().unwrap_or_default();
    ensure!(
        users == [subject],
        "the upstream took {subject} for {users:?}"
    );
    Ok(())
}

async fn is_refused(client: &mut Client, what: &str, token: &str, status: u16) -> Result<()> {
    let header = (!token.is_empty()).then_some(("authorization", token));
    let reply = client.ask(Method::GET, PRIVATE, header.as_slice()).await?;
    ensure!(reply.status == status, "{what} got {}", reply.status);
    Ok(())
}
