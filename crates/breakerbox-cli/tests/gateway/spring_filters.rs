//! Filters do what Spring's source does.

use crate::support::{Gateway, Upstream, route, spring_route};

const OWN: &str = "breakerbox";
const WEBFLUX: &str = "spring.cloud.gateway";
const MVC: &str = "spring.cloud.gateway.mvc";

fn start(prefix: &str, upstream: &Upstream, filters: &str) -> Gateway {
    Gateway::start(route(upstream, filters).replace(OWN, prefix))
}

#[test]
fn paths_and_queries() {
    let upstream = Upstream::ok();
    let rewrite = r"'RewritePath=/api(?<s>/?.*), /$\{s}'";
    let twice = "PrefixPath=/a, PrefixPath=/b";
    for (prefix, filters, target, expected) in [
        (WEBFLUX, rewrite, "/api/users", "/users"),
        (OWN, rewrite, "/api", "/"),
        (OWN, rewrite, "/api/a//b", "/a//b"),
        (
            MVC,
            "'RewritePath=/api(.*), /v2/$1/x'",
            "/api/a/",
            "/v2/a/x",
        ),
        (OWN, "'RewritePath=/api, /'", "/api/a", "/a"),
        (WEBFLUX, twice, "/x", "/a/x"),
        (MVC, twice, "/x", "/b/a/x"),
        (OWN, twice, "/x", "/b/a/x"),
        (WEBFLUX, "PrefixPath=", "/x", "/x"),
        (WEBFLUX, "'PrefixPath=${UNSET:}'", "/x", "/x"),
        (OWN, "{name: PrefixPath, args.prefix: ''}", "/x", "/x"),
        (
            WEBFLUX,
            "'AddRequestParameter=dir,x%2Fy'",
            "/",
            "/?dir=x%2Fy",
        ),
        (
            OWN,
            "'AddRequestParameter=a%5B],5% %FF'",
            "/",
            "/?a%5B%5D=5%25%20%FF",
        ),
    ] {
        start(prefix, &upstream, filters).get(target);
        assert_eq!(upstream.last().target(), expected, "{prefix} {filters}");
    }
}

#[test]
fn variables_add_no_slash_and_no_escape() {
    let upstream = Upstream::ok();
    let filters = "'SetPath=/a/{rest}/b', 'AddRequestParameter=id,%2F{id}'";
    let gateway = Gateway::start(
        spring_route(&upstream, filters).replace("Path=/**", "'Path=/{id}/{*rest}'"),
    );
    gateway.get("/x%2541/y/");
    assert_eq!(upstream.last().target(), "/a/y/b?id=%2Fx%2541");
}

#[test]
fn a_request_is_prefixed_once_over_routes_and_on_each_attempt() {
    let upstream = Upstream::answering(500, "");
    let gateway = Gateway::start(format!(
        "{WEBFLUX}.routes:
- {{uri: 'forward:/next', predicates: [Path=/first], filters: [PrefixPath=/a]}}
- {{uri: '{upstream}', filters: [Retry=1, PrefixPath=/b], predicates: [Path=/**]}}"
    ));
    gateway.get("/first");
    gateway.get("/x");
    let requests = upstream.requests();
    let targets = Vec::from_iter(requests.iter().map(|request| request.target()));
    assert_eq!(targets, ["/next", "/next", "/b/x", "/b/x"]);
}

fn attempts(prefix: &str, upstream: &Upstream, filters: &str) -> usize {
    let before = upstream.count();
    start(prefix, upstream, filters).get("/");
    upstream.count() - before
}

#[test]
fn retry_counts_and_classifies_as_its_gateway_does() {
    let upstream = Upstream::answering(500, "");
    let listing = |more| format!("Retry=2, {{name: CircuitBreaker, args: {{{more}}}}}");
    for (prefix, filters, expected) in [
        (WEBFLUX, "Retry=3", 4),
        (MVC, "Retry=3", 3),
        (MVC, "Retry=1", 1),
        (MVC, "'Retry=3,SERVER_ERROR,GET'", 3),
        (MVC, "'Retry=3,CLIENT_ERROR'", 1),
        (WEBFLUX, "Retry=2, CircuitBreaker=b", 3),
        (WEBFLUX, &listing("statusCodes: 500"), 1),
        (MVC, &listing("statusCodes: 500"), 1),
        (WEBFLUX, &listing("statusCodes: 502"), 3),
        (
            WEBFLUX,
            &listing("statusCodes: 500, resumeWithoutError: true"),
            3,
        ),
        (
            WEBFLUX,
            "{name: CircuitBreaker, args.statusCodes: 500}, Retry=2",
            3,
        ),
        (OWN, &listing("statusCodes: 500"), 3),
    ] {
        assert_eq!(
            attempts(prefix, &upstream, filters),
            expected,
            "{prefix} {filters}"
        );
    }
}

#[test]
fn springs_retry_leaves_a_time_limit_alone_unless_it_names_it() {
    let naming =
        "{name: Retry, args: {retries: 1, exceptions: java.util.concurrent.TimeoutException}}";
    for (prefix, retry, retries) in [
        (WEBFLUX, "Retry=1", 0),
        (WEBFLUX, naming, 1),
        (OWN, "Retry=1", 1),
    ] {
        let filters =
            format!("{retry}, {{name: CircuitBreaker, args: {{name: b, timeout: 100ms}}}}");
        let gateway = start(prefix, &Upstream::hanging(), &filters);
        assert_eq!(gateway.get("/").status(), 504);
        let counted = gateway.metric("breakerbox_gateway_retries_total", &[]);
        assert_eq!(counted, retries, "{prefix} {retry}");
    }
}

/// Answers with the request's `x-echo` lines as a header of this name.
fn echoing(name: &'static str) -> Upstream {
    Upstream::new(move |request, _, wire| {
        let lines = request.all("x-echo").into_iter();
        let lines = String::from_iter(lines.map(|it| format!("{name}: {it}\r\n")));
        wire.write(format!(
            "HTTP/1.1 200 OK\r\n{lines}content-length: 0\r\n\r\n"
        ));
    })
}

#[test]
fn a_redirect_leads_where_the_file_says() {
    let upstream = Upstream::ok();
    for (arguments, target, expected) in [
        ("https://a.example", "/x?q=1", "https://a.example"),
        ("https://a.example, true", "/x?", "https://a.example"),
        (
            "https://a.example, true",
            "//b.example?@b.example",
            "https://a.example?@b.example",
        ),
        (
            "/new?a=1#top, true",
            "/?b=%0D%0Ac:d&é",
            "/new?a=1&b=%0D%0Ac:d&%C3%A9#top",
        ),
    ] {
        let filter = format!("'RedirectTo=301, {arguments}'");
        let reply = start(WEBFLUX, &upstream, &filter).get(target);
        assert_eq!(
            (reply.status(), reply.header("location")),
            (301, Some(expected))
        );
    }
    assert_eq!(upstream.count(), 0);
}

#[test]
fn secure_headers_come_from_the_reply_the_route_the_settings_or_the_defaults() {
    let upstream = echoing("x-frame-options");
    let gateway = Gateway::start(format!(
        "spring.cloud.gateway:
  filter.secure-headers: {{disable: 'X-Download-Options', referrer-policy: origin}}
  routes:
  - {{uri: '{upstream}', predicates: [Path=/global], filters: [SecureHeaders, RequestHeaderSize=100]}}
  - uri: {upstream}
    predicates: [Path=/own]
    filters:
    - name: SecureHeaders
      args:
        enable: permissions-policy
        disable: x-frame-options, x-xss-protection
        permissions-policy: camera=(), usb=()
        referrerPolicyHeaderValue: same-origin"
    ));
    let (global, own) = (gateway.get("/global"), gateway.get("/own"));
    for (name, expected) in [
        ("x-xss-protection", [Some("1 ; mode=block"), None]),
        ("x-frame-options", [Some("DENY"), None]),
        ("strict-transport-security", [Some("max-age=631138519"); 2]),
        ("x-content-type-options", [Some("nosniff"); 2]),
        ("x-permitted-cross-domain-policies", [Some("none"); 2]),
        ("referrer-policy", [Some("origin"), Some("same-origin")]),
        ("x-download-options", [None, Some("noopen")]),
        ("permissions-policy", [None, Some("camera=(), usb=()")]),
    ] {
        assert_eq!([global.header(name), own.header(name)], expected, "{name}");
    }
    let policy = global.header("content-security-policy").unwrap();
    assert!(policy.contains("https: data:; object-src 'none'; script-src"));
    let upstreams = gateway.ask("GET /global", &["x-echo: SAMEORIGIN"]);
    assert_eq!(upstreams.header("x-frame-options"), Some("SAMEORIGIN"));
    let refusal = gateway.ask("GET /global", &[&format!("a: {}", "b".repeat(100))]);
    assert_eq!(
        (refusal.status(), refusal.header("x-frame-options")),
        (431, Some("DENY"))
    );
}

#[test]
fn no_spelling_of_a_parameter_is_left() {
    let upstream = Upstream::ok();
    let gateway = start(
        WEBFLUX,
        &upstream,
        "RemoveRequestParameter=red, 'RewriteRequestParameter=a b, 5% &c', \
         {name: RewriteRequestParameter, args: {name: e, replacement: ''}}",
    );
    for (target, expected) in [
        ("/p?red=1", "/p"),
        ("/p?x=%2f+&red&r%65d=2&Red=3&reds", "/p?x=%2f+&Red=3&reds"),
        ("/p?x=1;red=2&y=;", "/p?x=1%3Bred=2&y=;"),
        ("/p?a+b=1&x&a%20b=2", "/p?x&a%20b=5%25%20%26c"),
        ("/p?e=1", "/p?e="),
        ("/p?x&&y", "/p?x&&y"),
    ] {
        gateway.get(target);
        assert_eq!(upstream.last().target(), expected);
    }
}

#[test]
fn request_headers_are_mapped_or_filled_in() {
    let upstream = Upstream::ok();
    let filters = "'MapRequestHeader=From,To', 'AddRequestHeadersIfNotPresent=To:x, A:{id}, A:b:c'";
    let gateway =
        Gateway::start(spring_route(&upstream, filters).replace("Path=/**", "'Path=/{id}'"));
    for (headers, to, a) in [
        (&[][..], &["x"][..], &["7", "b:c"][..]),
        (
            &["from: 1", "from: 2", "to: 0", "a: own"],
            &["0", "1", "2"],
            &["own"],
        ),
        (&["to: 0", "a: "], &["0"], &["7", "b:c"]),
    ] {
        gateway.ask("GET /7", headers);
        let sent = upstream.last();
        assert_eq!([sent.all("to"), sent.all("a")], [to, a]);
    }
    assert_eq!(gateway.get("/7%0D%0AB:1").status(), 400);

    let doubling = ["'MapRequestHeader=A,A'"; 40].join(",");
    assert_eq!(
        start(OWN, &upstream, &doubling)
            .ask("GET /", &["a: 1"])
            .status(),
        431
    );
    assert_eq!(upstream.count(), 3);
}

#[test]
fn a_variable_cannot_make_the_host_another() {
    let upstream = Upstream::ok();
    for filter in ["SetRequestHostHeader=", "SetRequestHeader=Host,"] {
        let file = spring_route(&upstream, &format!("'{filter}{{id}}.example.org:81'"));
        let gateway = Gateway::start(file.replace("Path=/**", "'Path=/{id}'"));
        gateway.get("/acme");
        assert_eq!(upstream.last().header("host"), Some("acme.example.org:81"));
        for end in ["%2F", "%23", "%3F", ":", "@", "%5C", "%0A", ","] {
            assert_eq!(
                gateway.get(&format!("/b.example{end}")).status(),
                400,
                "{end}"
            );
        }
    }
    start(MVC, &upstream, "SetRequestHostHeader=a.example").get("/");
    assert_eq!(upstream.last().header("host"), Some("a.example"));
}

#[test]
fn each_header_has_its_own_size() {
    let upstream = Upstream::ok();
    let gateway = start(WEBFLUX, &upstream, "RequestHeaderSize=21B");
    let fitting = ["a: 0123456789", "a: 0123456789", "b: 0123456789"];
    assert_eq!(gateway.ask("GET /", &fitting).status(), 200);
    let refusal = gateway.ask("GET /", &[&fitting[..], &["a: 0"]].concat());
    assert_eq!(
        (refusal.status(), refusal.header("errormessage")),
        (431, Some("a has 22 bytes, over the limit of 21"))
    );
    assert_eq!(upstream.count(), 1);
}

#[test]
fn every_value_of_a_response_header_is_rewritten() {
    let upstream = echoing("a");
    let gateway = start(
        WEBFLUX,
        &upstream,
        r"'RewriteResponseHeader=A, , (?<key>pin|key)=[^&]+, $\{key}=***',
          {name: RewriteResponseHeader, args: {name: A, regexp: ' Secure,', replacement: ''}}",
    );
    let reply = gateway.ask(
        "GET /",
        &["x-echo: pin=1&é&key=2", "x-echo: a Secure,b;Secure,"],
    );
    assert_eq!(reply.all("a"), ["pin=***&é&key=***", "ab;Secure,"]);
    assert_eq!(gateway.get("/").header("a"), None);

    let gateway = start(
        OWN,
        &upstream,
        &format!("'RewriteResponseHeader=A,x,{}'", "y".repeat(200)),
    );
    let reply = gateway.ask(
        "GET /",
        &["x-echo: z", &format!("x-echo: {}", "x".repeat(700))],
    );
    assert_eq!(reply.all("a"), ["z"]);
}

#[test]
fn a_rewritten_location_gains_no_host_from_its_path() {
    let upstream = echoing("location");
    for (arguments, location, expected) in [
        ("^/app(.*), $1", "/app/a//b", "/a//b"),
        ("^/app(.*), $1", "/app//b.example", "/b.example"),
        (
            "^http://up(.*), $1",
            r"http://up/\b.example/",
            "/b.example/",
        ),
        ("^http:(.*), $1", "http://a.example/x", "//a.example/x"),
        ("^/app, //a.example", "/app/x", "//a.example/x"),
    ] {
        let gateway = start(
            OWN,
            &upstream,
            &format!("'RewriteResponseHeader=Location, {arguments}'"),
        );
        let reply = gateway.ask("GET /", &[&format!("x-echo: {location}")]);
        assert_eq!(reply.header("location"), Some(expected));
    }
}

#[test]
fn a_location_loses_the_upstreams_host_and_version() {
    let upstream = echoing("location");
    let check = |filters: &str, cases: &[(&str, &str, &str)]| {
        let gateway = start(WEBFLUX, &upstream, filters);
        for (path, location, expected) in cases {
            let reply = gateway.ask(&format!("GET {path}"), &[&format!("x-echo: {location}")]);
            assert_eq!(reply.header("location"), Some(*expected), "{filters}");
        }
    };
    check(
        "StripPrefix=1, 'RewriteLocationResponseHeader=AS_IN_REQUEST, Location, ,'",
        &[
            ("/api/a", "https://up:81/v2/a?b", "https://gateway.test/a?b"),
            ("/api/v1/a", "http://[::1]/v2/a", "http://gateway.test/v2/a"),
            ("/api/a", "ftp://up/v2", "ftp://gateway.test/v2"),
            ("/api/a", "http://up/v/a", "http://gateway.test/v/a"),
            ("/api/a", "http://up?a=/b", "http://up?a=/b"),
            ("/api/a", "ws://up/a", "ws://up/a"),
            ("/api/a", "/v2/a?b=http://up/", "/v2/a?b=http://up/"),
        ],
    );
    check(
        "'RewriteLocationResponseHeader=ALWAYS_STRIP, Location, a.example:8443, wss?'",
        &[
            ("/v1/a", "ws://up/v2/a", "ws://a.example:8443/a"),
            ("/v1/a", "http://up/a", "http://up/a"),
        ],
    );
    check(
        "RewriteLocationResponseHeader=NEVER_STRIP",
        &[("/a", "http://up/v2/a", "http://gateway.test/v2/a")],
    );
}

#[test]
fn the_locators_routes_take_the_services_name_off_the_path() {
    let upstream = Upstream::ok();
    let gateway = Gateway::start(format!(
        "spring.cloud.gateway.discovery.locator: {{enabled: true, lower-case-service-id: true}}\n\
         breakerbox.services.ORDERS: {upstream}"
    ));
    for (path, sent) in [("/orders/a/orders?b", "/a/orders?b"), ("/orders", "/")] {
        assert_eq!(gateway.get(path).status(), 200);
        assert_eq!(upstream.last().target(), sent);
    }
    assert_eq!(
        ["/ORDERS/a", "/ordersx"].map(|it| gateway.get(it).status()),
        [404; 2]
    );
}
