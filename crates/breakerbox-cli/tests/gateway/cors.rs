//! Requests from pages of other origins.

use std::process::Command;

use crate::support::{Gateway, Message, Refusing, Upstream, command, route, run, spring_route};

const ORIGIN: &str = "access-control-allow-origin";
const PAGE: &str = "origin: https://app.test";

fn preflight(gateway: &Gateway, path: &str, method: &str, headers: &[&str]) -> Message {
    let asked = format!("access-control-request-method: {method}");
    gateway.ask(
        &format!("OPTIONS {path}"),
        &[&[PAGE, &asked], headers].concat(),
    )
}

fn global(keys: &str) -> String {
    format!("spring.cloud.gateway.globalcors.cors-configurations:\n  '[/api/**]': {{{keys}}}\n")
}

#[test]
fn the_gateway_answers_preflights_as_spring_does() {
    let upstream = Upstream::ok();
    let keys = "allowedOrigins: 'https://App.test/, https://b.test', allowedMethods: [GET, PUT], \
                allowedHeaders: [Authorization], exposedHeaders: X-Total, allowCredentials: true, maxAge: 600";
    let issuer = Refusing::new();
    let tokens = format!("breakerbox.jwt: {{jwk-set-uri: '{issuer}', audiences: any}}\n");
    let routes = spring_route(&upstream, "").replace("Path=/**", "Method=PUT");
    let gateway = Gateway::start(global(keys) + &tokens + &routes);
    let answer = preflight(
        &gateway,
        "/api/a",
        "PUT",
        &["access-control-request-headers: x-a,Authorization"],
    );
    assert_eq!(answer.summary(), (200, ""));
    for (name, value) in [
        ("allow-origin", "https://app.test"),
        ("allow-methods", "GET, PUT"),
        ("allow-headers", "authorization"),
        ("allow-credentials", "true"),
        ("expose-headers", "x-total"),
        ("max-age", "600"),
    ] {
        assert_eq!(
            answer.header(&format!("access-control-{name}")),
            Some(value)
        );
    }
    for refused in [
        preflight(&gateway, "/api/a", "DELETE", &[]),
        preflight(
            &gateway,
            "/api/a",
            "PUT",
            &["access-control-request-headers: x-a"],
        ),
        gateway.ask("POST /api/a", &[PAGE]),
        gateway.ask("PUT /api/a", &["origin: https://app.test.evil.test"]),
        gateway.ask("PUT //api/a", &["origin: null"]),
    ] {
        assert_eq!((refused.status(), refused.header(ORIGIN)), (403, None));
        assert_eq!(refused.all("vary").len(), 3);
    }
    // Where CORS is not set, a preflight is a request like any other.
    assert_eq!(preflight(&gateway, "/other", "PUT", &[]).status(), 401);
    let unauthorized = gateway.ask("PUT /api/a", &[PAGE]);
    assert_eq!(unauthorized.status(), 401);
    assert_eq!(unauthorized.header(ORIGIN), Some("https://app.test"));
    assert_eq!(upstream.count(), 0);
}

#[test]
fn origins_fit_patterns_and_the_gateways_own_needs_none() {
    let upstream = Upstream::ok();
    let cors = "breakerbox.cors.allowed-origin-patterns: 'https://*.a.test, http://b.test:[81,82], http://c.test:[*]'\n";
    let gateway = Gateway::start(cors.to_owned() + &route(&upstream, ""));
    let ask = |origin: &str| gateway.ask("GET /", &[&format!("origin: {origin}")]);
    for origin in [
        "https://x.y.a.test",
        "http://b.test:82",
        "http://c.test",
        "http://c.test:9",
    ] {
        assert_eq!(ask(origin).header(ORIGIN), Some(origin));
    }
    for origin in [
        "https://a.test",
        "https://x.a-test",
        "https://x.a.test.evil.test",
        "http://x.a.test",
        "http://b.test",
        "http://b.test:810",
        "http://gateway.test:81",
    ] {
        assert_eq!(ask(origin).status(), 403, "{origin}");
    }
    for own in [
        ask("http://gateway.test"),
        ask("https://gateway.test"),
        gateway.get("/"),
    ] {
        assert_eq!((own.status(), own.header(ORIGIN)), (200, None));
        assert_eq!(own.all("vary")[0], "Origin");
    }
    // Spring's default methods.
    assert_eq!(
        gateway.ask("POST /", &["origin: http://c.test"]).status(),
        403
    );
}

#[test]
fn a_routes_own_settings_come_first() {
    let upstream = Upstream::ok();
    let gateway = Gateway::start(format!(
        "breakerbox.cors: {{'[/a.b/**]': {{allowed-origins: 'https://b.test'}}, allowed-origins: '*'}}
spring.cloud.gateway.routes:
- uri: {upstream}
  predicates: [Path=/**, Method=DELETE, Header=X-Key]
  metadata.cors: {{allowedOrigins: 'https://app.test', allowedMethods: '*', allowedHeaders: '*'}}
- {{uri: '{upstream}', predicates: [Path=/**]}}
"
    ));
    let answer = preflight(
        &gateway,
        "/",
        "DELETE",
        &["access-control-request-headers: x-key"],
    );
    assert_eq!(
        answer.header("access-control-allow-methods"),
        Some("DELETE")
    );
    assert_eq!(answer.header("access-control-allow-headers"), Some("x-key"));
    assert_eq!(
        gateway.ask("DELETE /", &[PAGE, "x-key: 1"]).header(ORIGIN),
        Some("https://app.test")
    );
    assert_eq!(gateway.ask("DELETE /", &[PAGE]).status(), 403);
    assert_eq!(preflight(&gateway, "/", "DELETE", &[]).status(), 403);
    assert_eq!(gateway.ask("GET /", &[PAGE]).header(ORIGIN), Some("*"));
    assert_eq!(gateway.ask("GET /a.b/c", &[PAGE]).status(), 403);
}

#[test]
fn the_upstreams_own_headers_are_not_doubled() {
    let upstream = Upstream::sending(
        "HTTP/1.1 204 X\r\naccess-control-allow-origin: *\r\naccess-control-allow-credentials: true\r\n\
         vary: accept, origin\r\n\r\n",
    );
    let gateway =
        Gateway::start(global("allowedOrigins: 'https://app.test'") + &route(&upstream, ""));
    let answer = gateway.ask("GET /api/a", &[PAGE]);
    assert_eq!(answer.header(ORIGIN), Some("https://app.test"));
    assert_eq!(answer.header("access-control-allow-credentials"), None);
    assert_eq!(
        answer.all("vary").join(", "),
        "accept, origin, Access-Control-Request-Method, Access-Control-Request-Headers"
    );
}

#[test]
fn any_origin_never_has_credentials() {
    let (keys, routes) = (
        "allowedOrigins: '*', allowCredentials: true",
        route("no://op", ""),
    );
    let answer = Gateway::start(global(keys) + &routes).ask("GET /api/a", &[PAGE]);
    assert_eq!(answer.header(ORIGIN), Some("*"));
    assert_eq!(answer.header("access-control-allow-credentials"), None);
    for (file, status, complaint) in [
        (global(keys), 0, "allowed-origin-patterns"),
        (
            global("allowedOrigins: 'app.test'"),
            0,
            "not an origin that a browser sends",
        ),
        (
            global("allowedOrigins: 'https://*.a.test'"),
            0,
            "allowed-origin-patterns",
        ),
        (
            format!("breakerbox.cors: {{{keys}}}\n"),
            1,
            "allowed-origin-patterns",
        ),
        (
            "breakerbox.cors: {allowed-origin: '*'}\n".to_owned(),
            1,
            "allowed-origins",
        ),
        ("breakerbox.cors: true\n".to_owned(), 1, "takes keys"),
        (
            "spring.cloud.gateway.globalcors.allowedOrigins: a\n".to_owned(),
            1,
            "cors-configurations",
        ),
    ] {
        let checked = run("check 0.yml", &[&(file + &routes)]);
        assert!(
            checked.status == status && checked.out.contains(complaint),
            "{}",
            checked.out
        );
    }
}

#[test]
fn variables_override_the_settings_of_a_path() {
    let mut command = command();
    command.env(
        "spring.cloud.gateway.globalcors.cors-configurations.[/api/**].allowedOrigins",
        "https://b.test",
    );
    command.env(
        "BREAKERBOX_CORS_[/own/**]_ALLOWED_ORIGINS",
        "https://b.test",
    );
    let gateway = Gateway::start_by(
        command,
        global("allowedOrigins: '*'") + &route("no://op", ""),
    );
    let statuses =
        ["GET /api/a", "GET /own/a", "GET /"].map(|it| gateway.ask(it, &[PAGE]).status());
    assert_eq!(statuses, [403, 403, 200]);
}

/// Each line is what the page could read of one call.
const SCRIPT: &str = r#"
const calls = [
  ["/orders", { method: "PUT", credentials: "include", headers: { "X-Key": "1" }, body: "a" }],
  ["/orders", { method: "DELETE" }],
  ["/open"], ["/fallback"], ["/private", { headers: { Authorization: "Bearer x" } }], ["/elsewhere"],
];
const read = async ([path, options]) => {
  const reply = await fetch(location.search.slice(1) + path, options);
  const text = await reply.text();
  return `${reply.status} ${text.startsWith("{") ? JSON.parse(text).message : text} ${reply.headers.has("retry-after")}`;
};
Promise.all(calls.map((call) => read(call).catch(() => "blocked")))
  .then((lines) => { document.body.textContent = lines.join("|"); });
"#;

#[test]
#[ignore = "needs Chromium"]
fn a_page_in_chromium_reads_replies_errors_and_fallbacks() {
    let html = format!("<body><script>{SCRIPT}</script>");
    let page = Upstream::sending(format!(
        "HTTP/1.1 200 OK\r\ncontent-type: text/html\r\ncontent-length: {}\r\n\r\n{html}",
        html.len()
    ));
    let (upstream, down) = (Upstream::ok(), Refusing::new());
    let gateway = Gateway::start(format!(
        "breakerbox:
  cors: {{allowed-origins: '{page}', allowed-methods: 'GET,PUT', allowed-headers: '*',
         exposed-headers: Retry-After, allow-credentials: true}}
  jwt: {{jwk-set-uri: '{down}', audiences: any, public-paths: [/orders, /open, /fallback, /elsewhere]}}
  breakers.open.mode: forced-open
  fallbacks: [{{path: /spare, body: spare}}]
  routes:
  - {{uri: '{upstream}', predicates: [Path=/orders, 'Method=PUT,DELETE']}}
  - {{uri: '{upstream}', predicates: [Path=/open], filters: [CircuitBreaker=open]}}
  - {{uri: '{upstream}', predicates: [Path=/elsewhere], metadata.cors.allowed-origins: 'https://b.test'}}
  - {{uri: '{down}', filters: [{{name: CircuitBreaker, args: {{fallbackUri: 'forward:/spare'}}}}]}}
"
    ));
    let profile = tempfile::tempdir().unwrap();
    let is_root = std::os::unix::fs::MetadataExt::uid(&profile.path().metadata().unwrap()) == 0;
    let off = [
        "gpu",
        "quic",
        "background-networking",
        "component-update",
        "sync",
    ];
    let output = Command::new(std::env::var("CHROMIUM").unwrap_or("chromium".into()))
        .args([
            "--headless",
            "--no-first-run",
            "--virtual-time-budget=20000",
            "--dump-dom",
        ])
        .args(off.map(|name| format!("--disable-{name}")))
        .args(is_root.then_some("--no-sandbox"))
        .arg(format!("--user-data-dir={}", profile.path().display()))
        .arg(format!("{page}/?http://{}", gateway.address))
        .output()
        .unwrap();
    let dom = String::from_utf8(output.stdout).unwrap();
    let expected = "<body>200 ok false|blocked|503 circuit open true|200 spare false|\
                    401 the token is malformed false|blocked</body>";
    assert!(dom.contains(expected), "{dom}");
    assert_eq!(
        Vec::from_iter(upstream.requests().iter().map(|it| &*it.line)),
        ["PUT /orders HTTP/1.1"]
    );
}
