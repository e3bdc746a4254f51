//! Which tokens pass.

use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

use super::issuer::{Issuer, now, sign, token};
use super::{ask, with_file};
use crate::support::{Gateway, Upstream, route, spring_route, wait_until};

#[test]
fn springs_issuer_uri_guards_every_route() {
    let (issuer, upstream) = (Issuer::new(&["first"]), Upstream::ok());
    let name = format!("{}/realm", issuer.server);
    let gateway = Gateway::start(format!(
        "spring.security.oauth2.resourceserver.jwt: {{issuer-uri: '{name}', audiences: [shop, till]}}\n\
         breakerbox.access-log: true\n{}",
        spring_route(&upstream, "")
    ));
    let without = gateway.get("/");
    assert_eq!(without.status(), 401);
    assert_eq!(without.header("www-authenticate"), Some("Bearer"));

    let claims = |more: Value| {
        let mut claims = json!({"iss": name, "aud": "shop", "exp": now() + 3_600});
        (claims.as_object_mut().unwrap()).extend(more.as_object().unwrap().clone());
        claims
    };
    let with = |more| token(claims(more));
    let good = with(json!({}));
    let unsigned = |algorithm| {
        let signed = sign("first", json!({"alg": algorithm}), claims(json!({})));
        signed[..=signed.rfind('.').unwrap()].to_owned()
    };
    let other_payload = with(json!({"sub": "admin"}));
    let swapped = [(&good, 0), (&other_payload, 1), (&good, 2)];
    let swapped = swapped.map(|(token, part)| token.split('.').nth(part).unwrap());
    let refused = [
        (with(json!({"exp": now() - 90})), "expired"),
        (with(json!({"nbf": now() + 600})), "not valid yet"),
        (with(json!({"exp": "never"})), "malformed"),
        (
            sign(
                "first",
                json!({"alg": "RS256"}),
                json!({"iss": name, "aud": "shop"}),
            ),
            "no expiry",
        ),
        (with(json!({"iss": format!("{name}/")})), "another issuer"),
        (with(json!({"iss": null})), "another issuer"),
        (with(json!({"aud": ["other"]})), "another audience"),
        (with(json!({"aud": null})), "another audience"),
        (swapped.join("."), "signature"),
        (
            sign(
                "second",
                json!({"alg": "RS256", "kid": "first"}),
                claims(json!({})),
            ),
            "signature",
        ),
        (
            sign(
                "first",
                json!({"alg": "ES256", "kid": "first"}),
                claims(json!({})),
            ),
            "signature",
        ),
        (
            sign(
                "first",
                json!({"alg": "RS256", "crit": ["b64"]}),
                claims(json!({})),
            ),
            "extension",
        ),
        (unsigned("RS256"), "signature"),
        (unsigned("none"), "algorithm"),
        (unsigned("HS256"), "algorithm"),
        (with(json!({"padding": "x".repeat(13_000)})), "16 KB"),
        ("a.b".to_owned(), "malformed"),
    ];
    for (token, reason) in &refused {
        let answer = ask(&gateway, "/", token);
        let challenge = answer.header("www-authenticate").unwrap_or_default();
        assert_eq!(answer.status(), 401, "{reason}");
        assert!(
            challenge.contains("invalid_token") && challenge.contains(reason),
            "{challenge}"
        );
    }
    let twice = [
        &format!("authorization: Bearer {good}"),
        "authorization: Bearer x",
    ];
    assert_eq!(gateway.ask("GET /", &twice).status(), 401);
    assert_eq!(upstream.count(), 0);

    for token in [
        &good,
        &good,
        &with(json!({"aud": ["x", "till"], "exp": now() - 5})),
    ] {
        assert_eq!(ask(&gateway, "/", token).status(), 200);
        assert_eq!(
            upstream.last().header("authorization"),
            Some(&*format!("Bearer {token}"))
        );
    }
    gateway.wait_for_log("request", refused.len() + 5);
    assert!(!gateway.log().contains("eyJ"));
}

/// The tokens and keys were made with PyJWT and `cryptography`.
#[test]
fn every_algorithm_agrees_with_another_implementation() {
    let cases: Vec<Value> = serde_json::from_str(include_str!("pyjwt.json")).unwrap();
    let text = |case: &Value, name: &str| case[name].as_str().unwrap().to_owned();
    let mut keys = Vec::from_iter(cases.iter().filter_map(|case| case.get("jwk").cloned()));
    keys.push(json!({"kty": "oct", "k": "c2VjcmV0"}));
    let (set, upstream) = (
        Upstream::answering(200, &json!({"keys": keys}).to_string()),
        Upstream::ok(),
    );
    let config = |keys: String| {
        format!(
            "breakerbox.jwt: {{audiences: any, {keys}}}\n{}",
            route(&upstream, "")
        )
    };
    let gateway = Gateway::start(config(format!("jwk-set-uri: '{set}'")));
    let accepted = || {
        let holds = |case: &&Value| ask(&gateway, "/", &text(case, "token")).status() == 200;
        Vec::from_iter(cases.iter().filter(holds).map(|it| text(it, "algorithm"))).join(",")
    };
    assert_eq!(accepted(), "RS256");
    let all = "RS256,RS384,RS512,PS256,PS384,PS512,ES256,ES384,EdDSA";
    gateway.reload(config(format!(
        "jwk-set-uri: '{set}', jws-algorithms: [{all}]"
    )));
    assert_eq!(accepted(), all);
    for case in cases.iter().filter(|case| case.get("pem").is_some()) {
        let algorithm = text(case, "algorithm");
        std::fs::write(gateway.file.with_file_name(&algorithm), text(case, "pem")).unwrap();
        gateway.reload(config(format!(
            "public-key-location: {algorithm}, jws-algorithms: {algorithm}"
        )));
        assert_eq!(accepted(), algorithm);
    }
}

#[test]
fn only_access_tokens_that_are_bound_to_nothing_pass() {
    let gateway = Gateway::start(with_file("") + &route("no://op", ""));
    let typed = |typ: Value| {
        let header = json!({"alg": "RS256", "typ": typ});
        ask(
            &gateway,
            "/",
            &sign("first", header, json!({"exp": now() + 60})),
        )
        .status()
    };
    for typ in [
        "JWT",
        "jwt",
        "at+jwt",
        "AT+JWT",
        "application/at+jwt",
        "Application/JWT",
    ] {
        assert_eq!(typed(typ.into()), 200, "{typ}");
    }
    for typ in [
        "logout+jwt",
        "secevent+jwt",
        "dpop+jwt",
        "text/jwt",
        "JOSE",
        "",
    ] {
        assert_eq!(typed(typ.into()), 401, "{typ}");
    }
    assert_eq!([json!(["JWT"]), json!(null)].map(typed), [401; 2]);
    for (claims, status) in [
        (json!({"cnf": {"jkt": "a"}}), 401),
        (json!({"cnf": {"x5t#S256": "a"}}), 401),
        (
            json!({"events": {"http://schemas.openid.net/event/backchannel-logout": {}}}),
            401,
        ),
        (json!({"events": {"concerts": true}}), 200),
        (json!({"typ": "Refresh"}), 401),
        (json!({"token_type": "refresh"}), 401),
        (json!({"typ": "Bearer"}), 200),
    ] {
        assert_eq!(
            ask(&gateway, "/", &token(claims.clone())).status(),
            status,
            "{claims}"
        );
    }
}

#[test]
fn a_remembered_token_still_expires() {
    let upstream = Upstream::ok();
    let gateway = Gateway::start(with_file("clock-skew: 0s") + &route(&upstream, ""));
    let mut wire = gateway.connect();
    let mut status = |token: &str| {
        let authorization = format!("authorization: bearer {token}");
        wire.ask("GET /", &[&authorization]).status()
    };
    let mut brief = String::new();
    wait_until("a token is seen in time", || {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
        brief = token(json!({"exp": now.as_secs_f64() + 0.4}));
        status(&brief) == 200
    });
    wait_until("it expires", || status(&brief) == 401);
}

#[cfg(target_os = "linux")]
#[test]
fn remembered_tokens_take_bounded_memory_however_their_claims_nest() {
    let gateway = Gateway::start(with_file("") + &route("no://op", "RequireClaim=sub"));
    let (mut wire, nested) = (gateway.connect(), vec![json!({"a": {"b": 1}}); 600]);
    let mut send = |number: u32| {
        let token = token(json!({"sub": number, "roles": nested}));
        let answer = wire.ask("GET /", &[&format!("authorization: Bearer {token}")]);
        assert_eq!(answer.status(), 200);
    };
    send(0);
    let before = gateway.kilobytes("VmRSS");
    // Parsed, these would take 750 KB each.
    (1..200).for_each(send);
    assert!(gateway.kilobytes("VmRSS").saturating_sub(before) < 8 << 10);
}
