//! Public paths, and the filters that use the claims of a token.

use serde_json::{Value, json};

use super::issuer::token;
use super::{ask, with_file};
use crate::support::{Gateway, Refusing, Upstream, route, spring_route};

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
