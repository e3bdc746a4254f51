//! Bearer tokens.

use std::sync::{Arc, Mutex};
use std::time::{SystemTime, UNIX_EPOCH};

use breakerbox_test_servers::{KEYS, SigningKey};
use serde_json::{Value, json};

use crate::check::run;
use crate::support::{
    Certificate, Gate, Gateway, Message, Refusing, Upstream, command, reply, route, spring_route,
    wait_until,
};

fn now() -> u64 {
    let since = SystemTime::now().duration_since(UNIX_EPOCH);
    since.unwrap().as_secs()
}

fn sign(key: &str, header: Value, claims: Value) -> String {
    SigningKey::rsa(key).sign(header, claims)
}

/// It holds for an hour unless `claims` say otherwise.
fn token_of(key: &str, mut claims: Value) -> String {
    let fields = claims.as_object_mut().unwrap();
    fields.entry("exp").or_insert((now() + 3_600).into());
    sign(key, json!({"alg": "RS256", "kid": key}), claims)
}

fn token(claims: Value) -> String {
    token_of("first", claims)
}

fn ask(gateway: &Gateway, path: &str, token: &str) -> Message {
    let authorization = format!("authorization: Bearer {token}");
    gateway.ask(&format!("GET {path}"), &[&authorization])
}

fn with_file(keys: &str) -> String {
    format!("breakerbox.jwt: {{public-key-location: '{KEYS}/first.pub', audiences: any, {keys}}}\n")
}

/// An issuer at `/realm`, which answers 500 while it has no keys.
struct Issuer {
    server: Upstream,
    keys: Arc<Mutex<Vec<&'static str>>>,
}

impl Issuer {
    fn new(keys: &[&'static str]) -> Self {
        let keys = Arc::new(Mutex::new(keys.to_vec()));
        let served = Arc::clone(&keys);
        let server = Upstream::new(move |request, _, wire| {
            let own = format!("http://{}/realm", request.header("host").unwrap());
            let jwk = |name: &&str| {
                // `first=second` is the second key under the id of the first.
                let (kid, name) = name.split_once('=').unwrap_or((name, name));
                SigningKey::rsa(name).jwk(kid).parse::<Value>().unwrap()
            };
            let keys = Vec::from_iter(served.lock().unwrap().iter().map(jwk));
            let (status, body) = match request.target() {
                _ if keys.is_empty() => (500, json!({})),
                "/realm/.well-known/openid-configuration" => (
                    200,
                    json!({"issuer": own, "jwks_uri": format!("{own}/keys")}),
                ),
                path if path.starts_with("/realm/keys") => (200, json!({"keys": keys})),
                _ => (404, json!({})),
            };
            wire.write(reply(status, &body.to_string()));
        });
        Self { server, keys }
    }

    fn serve(&self, keys: &[&'static str]) {
        *self.keys.lock().unwrap() = keys.to_vec();
    }

    fn config(&self) -> String {
        let server = &self.server;
        format!("breakerbox.jwt: {{jwk-set-uri: '{server}/realm/keys?key=hush', audiences: any}}\n")
    }
}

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
    let cases: Vec<Value> = serde_json::from_str(include_str!("keys/pyjwt.json")).unwrap();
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

#[test]
fn public_paths_are_matched_as_routes_are() {
    let upstream = Upstream::ok();
    let routes = route(&upstream, "").replace("/**]", "/open/**, 'Host=gateway.test']");
    let routes =
        routes + &format!("- {{uri: '{upstream}', predicates: ['Path=/login,/admin/**']}}\n");
    let gateway = Gateway::start(with_file("public-paths: [/open/**, /login]") + &routes);
    for path in [
        "/open/a",
        "/login",
        "/login/",
        "//open/a",
        "/admin/../open/a",
    ] {
        assert_eq!(gateway.get(path).status(), 200, "{path}");
    }
    assert_eq!(ask(&gateway, "/login", "expired").status(), 200);
    for (path, status) in [
        ("/open/../admin/a", 401),
        ("/open/%2e%2e/admin/a", 401),
        ("/open/..;/admin/a", 400),
        ("/open/..%2fadmin/a", 400),
        ("/admin;/open/a", 401),
        ("/admin/a?/open/", 401),
        ("/opened", 401),
    ] {
        assert_eq!(gateway.get(path).status(), status, "{path}");
    }
    assert_eq!(ask(&gateway, "/opened", &token(json!({}))).status(), 404);
}

#[test]
fn a_route_requires_scopes_and_claims_before_its_breaker() {
    let filters = "{name: CircuitBreaker, args: {name: b, fallbackUri: 'forward:/spare'}}, \
                   'RequireScope=read,write', 'RequireClaim=realm_access.roles,admin,owner'";
    let fallback = "breakerbox.fallbacks: [{path: /spare, body: private}]\n";
    let down = Refusing::new();
    let gateway =
        Gateway::start(with_file("public-paths: /open") + fallback + &route(&down, filters));
    let with =
        |scopes: Value, role| token(json!({"scp": scopes, "realm_access": {"roles": ["x", role]}}));
    let good = with(json!(["write", "read"]), "owner");
    assert_eq!(ask(&gateway, "/", &good).summary(), (200, "private"));
    for state in ["CLOSE", "FORCE_OPEN"] {
        gateway.steer("b", state);
        let lacking = ask(&gateway, "/", &with(json!("read writer"), "admin"));
        assert_eq!(lacking.status(), 403);
        assert_eq!(
            lacking.header("www-authenticate"),
            Some(r#"Bearer error="insufficient_scope", scope="read write""#)
        );
        assert_eq!(
            ask(&gateway, "/", &with(json!("read write"), "user")).status(),
            403
        );
        assert_eq!(gateway.get("/open").status(), 401);
    }
    gateway.expect_calls("b", [0, 1, 0]);
}

#[test]
fn claims_go_upstream_in_headers_that_no_client_can_send() {
    let upstream = Upstream::ok();
    let filters = "'ClaimToHeader=sub,X-User', 'ClaimToHeader=https://shop.example/roles,X-Roles'";
    let routes = route(&upstream, filters)
        + &format!("- {{uri: '{upstream}', order: -1, predicates: [Path=/plain]}}\n");
    let gateway = Gateway::start(with_file("public-paths: [/open, /plain]") + &routes);
    let seen = |path: &str, claims: Value| {
        let authorization = format!("authorization: Bearer {}", token(claims));
        let forged = [
            &authorization,
            "x-user: root",
            "X_User: root",
            "x-roles: root",
            "connection: x-user",
        ];
        assert_eq!(gateway.ask(&format!("GET {path}"), &forged).status(), 200);
        let last = upstream.last();
        assert_eq!(last.header("x_user"), None);
        ["x-user", "x-roles"].map(|name| last.header(name).unwrap_or("-").to_owned())
    };
    let roles = "https://shop.example/roles";
    assert_eq!(
        seen("/", json!({"sub": "zoë", roles: ["a", "b"]})),
        ["zoë", "a,b"]
    );
    assert_eq!(
        seen("/", json!({"sub": " root", roles: ["a,root"]})),
        [r#"" root""#, r#"["a,root"]"#]
    );
    assert_eq!(seen("/", json!({"sub": 7})), ["7", "-"]);
    assert_eq!(seen("/open", json!({"sub": "old", "exp": 1})), ["-", "-"]);
    assert_eq!(seen("/plain", json!({"sub": "a"})), ["-", "-"]);
    assert_eq!(
        ask(&gateway, "/", &token(json!({"sub": "a\r\nx: y"}))).status(),
        403
    );
}

#[test]
fn a_rate_limit_is_kept_for_each_subject() {
    let upstream = Upstream::ok();
    // A request takes a whole bucket, which then needs an hour to fill.
    let limiter = "{name: RequestRateLimiter, args: {key-resolver: subject, redis-rate-limiter: \
                   {replenishRate: 1, burstCapacity: 3600, requestedTokens: 3600}}}";
    let gateway = Gateway::start(with_file("") + &route(&upstream, limiter));
    let tokens = [
        json!({"sub": "a"}),
        json!({"sub": "a", "jti": 2}),
        json!({"sub": "b"}),
        json!({}),
    ];
    let statuses = tokens.map(|claims| ask(&gateway, "/", &token(claims)).status());
    assert_eq!(statuses, [200, 429, 200, 403]);
}

#[test]
fn check_opens_no_connection_and_fails_closed() {
    let issuer = Issuer::new(&["first"]);
    let check = |keys: &str, filters| {
        run(
            "check 0.yml",
            &[&format!("{keys}\n{}", route("no://op", filters))],
        )
    };
    let spring = |keys: &str| format!("spring.security.oauth2.resourceserver.jwt: {{{keys}}}");
    let checked = check(
        &spring(&format!("issuer-uri: '{}/realm'", issuer.server)),
        "",
    );
    assert_eq!(checked.status, 0);
    assert!(checked.out.matches("written in Java").count() == 2);
    assert_eq!(issuer.server.opened(), 0);

    let set = "jwk-set-uri: 'http://127.0.0.1:1/'";
    for (keys, filters, complaint) in [
        (spring("audiences: shop"), "", "names no keys"),
        (spring("issuer-uri: '${UNSET:}'"), "", "is empty, so more"),
        (
            spring(&format!("{set}, audiences: '${{UNSET:}}'")),
            "",
            "is empty, so more",
        ),
        (
            spring(&format!("{set}, jws-algorithms: HS256")),
            "",
            "write one of RS256",
        ),
        (
            spring(&format!("{set}, audience: shop")),
            "",
            "not supported",
        ),
        (
            spring(set) + "\nspring.security.user.name: a",
            "",
            "not supported",
        ),
        (
            format!("breakerbox.jwt: {{{set}, audience: shop}}"),
            "",
            "audiences",
        ),
        (
            spring(&format!("{set}, audiences: shop")) + "\nbreakerbox.jwt.audiences:",
            "",
            "is empty, so more",
        ),
        (spring("jwk-set-uri: idp/keys?key=hush"), "", "is not a URL"),
        ("breakerbox.jwt: {}".to_owned(), "", "names no keys"),
        (
            "breakerbox.jwt.jwk-set-uri: 'http://a:hush@b/'".to_owned(),
            "",
            "password",
        ),
        (with_file("jws-algorithms: ES256"), "", "is not for [ES256]"),
        (
            with_file("").replace("first.pub", "first.pem"),
            "",
            "PUBLIC KEY",
        ),
        (
            with_file(""),
            "'RequireClaim=role,${UNSET:}'",
            "is empty, so more",
        ),
        (with_file(""), "RequireScope", "needs the argument"),
        (String::new(), "RequireScope=a", "checks no tokens"),
        (
            String::new(),
            "'ClaimToHeader=sub,X-User'",
            "checks no tokens",
        ),
    ] {
        let checked = check(&keys, filters);
        assert_eq!(checked.status, 1, "{keys} {filters}");
        assert!(
            checked.out.contains(complaint) && !checked.out.contains("hush"),
            "{}",
            checked.out
        );
    }
}

#[test]
fn public_paths_hold_below_springs_base_path() {
    let base = "spring.webflux.base-path: /shop\n";
    let gateway =
        Gateway::start(with_file("public-paths: /login") + base + &spring_route("no://op", ""));
    assert_eq!(
        ["/shop/login", "/shop/a"].map(|path| gateway.get(path).status()),
        [200, 401]
    );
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
    let cases: Vec<Value> = serde_json::from_str(include_str!("keys/pyjwt.json")).unwrap();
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
fn audiences_must_be_chosen_and_springs_keys_get_a_warning() {
    let (own, spring) = (
        "breakerbox.jwt",
        "spring.security.oauth2.resourceserver.jwt",
    );
    let set = "jwk-set-uri: 'http://127.0.0.1:1/'";
    let open = "breakerbox.jwt.public-paths: []";
    for (keys, status, is_reported) in [
        (format!("{own}.{set}"), 1, true),
        (format!("{own}.issuer-uri: 'http://127.0.0.1:1/'"), 1, true),
        (format!("{own}.issuer-uri: a\n{spring}.{set}"), 1, true),
        (format!("{own}: {{{set}, audiences: any}}"), 0, false),
        (format!("{own}.{set}\n{spring}.audiences: shop"), 0, false),
        (format!("{spring}.{set}"), 0, true),
        (format!("{spring}.{set}\n{own}.audiences: any"), 0, false),
    ] {
        let checked = run(
            "check 0.yml",
            &[&format!("{keys}\n{open}\n{}", route("no://op", ""))],
        );
        assert_eq!(
            (checked.status, checked.out.contains("has no audiences")),
            (status, is_reported),
            "{keys}"
        );
    }
    let literal =
        format!("{spring}: {{public-key-location: '{KEYS}/first.pub', audiences: any}}\n");
    let gateway = Gateway::start(literal + &route("no://op", ""));
    assert_eq!(
        ["shop", "any"].map(|it| ask(&gateway, "/", &token(json!({"aud": it}))).status()),
        [401, 200]
    );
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

fn key_set() -> (String, String) {
    let cases: Vec<Value> = serde_json::from_str(include_str!("keys/pyjwt.json")).unwrap();
    (
        json!({"keys": [cases[0]["jwk"]]}).to_string(),
        cases[0]["token"].as_str().unwrap().into(),
    )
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
    use crate::support::dns::{Dns, Embedded, listening, one_port};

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
