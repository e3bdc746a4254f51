//! Finding and fetching the issuer's keys.

use breakerbox_test_servers::KEYS;
use serde_json::{Value, json};

use super::ask;
use super::issuer::{Issuer, key_set, now, sign, token, token_of};
use crate::support::{Certificate, Gate, Gateway, Upstream, command, reply, route, wait_until};

#[test]
fn keys_follow_the_issuer_and_outlast_its_outage() {
    let (issuer, upstream) = (Issuer::new(&["first"]), Upstream::ok());
    let config = issuer.config() + &route(&upstream, "");
    let gateway = Gateway::start(&config);
    let (old, new) = (token(json!({})), token_of("second", json!({})));
    // Each worker remembers it.
    let mut wires = [gateway.connect(), gateway.connect()];
    let mut old_gets = || {
        let authorization = format!("authorization: Bearer {old}");
        (wires.each_mut()).map(|wire| wire.ask("GET /", &[&authorization]).status())
    };
    assert_eq!(old_gets(), [200; 2]);
    issuer.serve(&["second"]);
    assert_eq!(ask(&gateway, "/", &new).status(), 200);
    assert_eq!(old_gets(), [401; 2]);

    issuer.serve(&[]);
    let (start, before) = (std::time::Instant::now(), issuer.server.count());
    for number in 0..40 {
        let header = json!({"alg": "RS256", "kid": number.to_string()});
        let unknown = sign("first", header, json!({"exp": now() + 60}));
        assert_eq!(ask(&gateway, "/", &unknown).status(), 401);
    }
    let allowed = 4 + start.elapsed().as_secs() as usize / 2;
    assert!(issuer.server.count() - before <= allowed);
    gateway.reload(&config);
    let fresh = token_of("second", json!({"sub": "fresh"}));
    assert_eq!(ask(&gateway, "/", &fresh).status(), 200);
    assert!(!gateway.log().contains("hush"));
}

#[test]
fn without_keys_nobody_is_admitted() {
    let (issuer, upstream) = (Issuer::new(&[]), Upstream::ok());
    let public = "breakerbox.jwt.public-paths: [/open]\n";
    let gateway = Gateway::start(issuer.config() + public + &route(&upstream, ""));
    let good = token(json!({}));
    assert_eq!(ask(&gateway, "/", &good).status(), 503);
    assert_eq!(upstream.count(), 0);
    assert_eq!(ask(&gateway, "/open", &good).status(), 200);
    gateway.wait_for_log("cannot fetch the keys", 1);
    issuer.serve(&["first"]);
    wait_until("the keys have come", || {
        ask(&gateway, "/", &good).status() == 200
    });
}

#[test]
fn springs_issuer_puts_its_key_file_out_of_use() {
    let issuer = Issuer::new(&["second"]);
    let name = format!("{}/realm", issuer.server);
    let config = |name: &str| {
        format!(
            "spring.security.oauth2.resourceserver.jwt: {{issuer-uri: '{name}', public-key-location: '{KEYS}/first.pub'}}\n{}",
            route("no://op", "")
        )
    };
    let gateway = Gateway::start(config(&name));
    let status = |key| ask(&gateway, "/", &token_of(key, json!({"iss": name}))).status();
    assert_eq!(["first", "second"].map(status), [401, 200]);
    gateway.reload(config(&format!("{name}/")));
    assert_eq!(status("second"), 503);
    gateway.wait_for_log("cannot fetch", 1);
    assert!(gateway.log().contains("calls itself"));
}

#[test]
fn a_set_without_keys_withdraws_them() {
    let cases: Vec<Value> = serde_json::from_str(include_str!("pyjwt.json")).unwrap();
    let keys = [json!({"keys": [cases[0]["jwk"]]}), json!({"keys": []})];
    let set = Upstream::new(move |_, number, wire| {
        wire.write(reply(200, &keys[number.min(1)].to_string()));
    });
    let gateway = Gateway::start(format!(
        "breakerbox.jwt: {{jwk-set-uri: '{set}', audiences: any}}\n{}",
        route("no://op", "")
    ));
    let good = cases[0]["token"].as_str().unwrap();
    let statuses = [good, &token(json!({})), good].map(|it| ask(&gateway, "/", it).status());
    assert_eq!(statuses, [200, 503, 503]);
}

#[test]
fn a_key_that_is_replaced_under_its_id_is_fetched() {
    let issuer = Issuer::new(&["first"]);
    let gateway = Gateway::start(issuer.config() + &route("no://op", ""));
    let old = token(json!({}));
    assert_eq!(ask(&gateway, "/", &old).status(), 200);
    issuer.serve(&["first=second"]);
    let new = sign(
        "second",
        json!({"alg": "RS256", "kid": "first"}),
        json!({"exp": now() + 60}),
    );
    assert_eq!(
        [new, old].map(|it| ask(&gateway, "/", &it).status()),
        [200, 401]
    );
}

#[test]
fn a_new_key_is_waited_for_though_other_tokens_have_used_up_the_fetches() {
    let issuer = Issuer::new(&["first"]);
    let gateway = Gateway::start(issuer.config() + &route("no://op", ""));
    let withdrawn = |number: u32| {
        sign(
            "first",
            json!({"alg": "RS256", "kid": "gone"}),
            json!({"exp": now() + 60, "jti": number}),
        )
    };
    let tokens = [0, 1, 2].map(withdrawn);
    let mut wire = gateway.connect();
    for token in tokens.iter().cycle().take(60) {
        assert_eq!(
            wire.ask("GET /", &[&format!("authorization: Bearer {token}")])
                .status(),
            401
        );
    }
    assert!(
        issuer.server.count() <= 10,
        "a token that is sent again causes a fetch each time"
    );
    issuer.serve(&["first", "second"]);
    assert_eq!(
        ask(&gateway, "/", &token_of("second", json!({}))).status(),
        200
    );
}

#[test]
fn requests_that_wait_for_keys_are_answered_in_a_drain() {
    let ((keys, token), gate) = (key_set(), Gate::default());
    let held = gate.clone();
    let set = Upstream::new(move |_, _, wire| {
        held.pass();
        wire.write(reply(200, &keys));
    });
    let config = format!("breakerbox.jwt: {{jwk-set-uri: '{set}', audiences: any}}\n");
    let mut gateway = Gateway::start(config + &route("no://op", ""));
    // Only the second worker has a request, so the first ends as the drain begins.
    let (mut idle, mut waiting) = (gateway.connect(), gateway.connect());
    assert_eq!(waiting.ask("GET /", &[]).status(), 401);
    waiting.write_head("GET /", &[&format!("authorization: Bearer {token}")]);
    gateway.signal("TERM");
    _ = idle.read_to_end();
    gate.open();
    assert_eq!(waiting.read().unwrap().status(), 200);
    assert!(gateway.wait_for_exit().success());
}

#[cfg(target_os = "linux")]
#[test]
fn keys_come_from_whichever_address_answers() {
    use crate::support::dns::{Dns, listening, one_port};
    use crate::support::embedded::Embedded;

    let (keys, token) = key_set();
    let hosts = ["127.0.0.2", "127.0.0.3", "127.0.0.4"];
    let (port, [silent, _refusing, serving]) = one_port(hosts);
    let _silent = listening(silent);
    let _serving = Upstream::on(listening(serving), move |_, _, wire| {
        _ = wire.write(reply(200, &keys))
    });
    let config =
        format!("breakerbox.jwt: {{jwk-set-uri: 'http://keys.test:{port}/', audiences: any}}\n");
    let gateway = Embedded::start(
        &Dns::with("keys.test", &hosts),
        config + &route("no://op", ""),
    );
    let answer = gateway
        .connect()
        .ask("GET /", &[&format!("authorization: Bearer {token}")]);
    assert_eq!(answer.status(), 200);
}

#[test]
fn an_issuer_without_tls_may_name_a_key_set_that_the_system_vouches_for() {
    let certificate = Certificate::new("localhost");
    let keys = Issuer::new(&["first"]);
    let secure = Gateway::start(route(&keys.server, "") + &certificate.served());
    let set = format!("https://localhost:{}/realm/keys", secure.address.port());
    let issuer = Upstream::new(move |request, _, wire| {
        let own = format!("http://{}", request.header("host").unwrap());
        wire.write(reply(
            200,
            &json!({"issuer": own, "jwks_uri": set}).to_string(),
        ));
    });
    let mut binary = command();
    binary.env("SSL_CERT_FILE", certificate.path("cert.pem"));
    let config = format!("breakerbox.jwt: {{issuer-uri: '{issuer}', audiences: any}}\n");
    let gateway = Gateway::start_by(binary, config + &route("no://op", ""));
    assert_eq!(
        ask(&gateway, "/", &token(json!({"iss": issuer.to_string()}))).status(),
        200
    );
}
