//! The filters that change a request or its reply.

use crate::support::{Gateway, Refusing, Upstream, route};

#[test]
fn paths_and_queries() {
    let upstream = Upstream::ok();
    let cases = [
        ("StripPrefix=2", "/a//b/c/?q=1", "/b/c/?q=1"),
        ("StripPrefix=9", "/a", "/"),
        ("'PrefixPath=/v1/{id}'", "/a?q", "/v1/3/3/a?q"),
        (
            r"'RewritePath=/\d/(?<rest>.*),/new/$\{rest}'",
            "/a%20b?q",
            "/new/a%20b?q",
        ),
        ("'SetPath=/item/{id}'", "/a?q=1", "/item/5?q=1"),
        ("'AddRequestParameter=n,a b{id}'", "?q=1", "/6?q=1&n=a%20b6"),
        ("'AddRequestParameter=n,1', StripPrefix=1", "", "/?n=1"),
    ];
    let routes = (1..).zip(cases).map(|(n, (filters, ..))| {
        format!(
            "- {{uri: '{upstream}', predicates: ['Path=/{{id:{n}}}/**'], filters: [{filters}]}}\n"
        )
    });
    let gateway = Gateway::start(format!(
        "breakerbox.routes:\n{}",
        routes.collect::<String>()
    ));
    for (n, (filters, rest, expected)) in (1..).zip(cases) {
        gateway.get(&format!("/{n}{rest}"));
        assert_eq!(upstream.last().target(), expected, "{filters}");
    }
}

#[test]
fn request_headers() {
    let upstream = Upstream::ok();
    let gateway = Gateway::start(route(
        &upstream,
        "'AddRequestHeader=a,2', 'SetRequestHeader=b,2', RemoveRequestHeader=c",
    ));
    gateway.ask("GET /", &["a: 1", "b: 1", "c: 1", "connection: b"]);
    let seen = upstream.last();
    assert_eq!(
        (seen.all("a"), seen.all("b"), seen.header("c")),
        (vec!["1", "2"], vec!["2"], None)
    );
    assert_eq!(seen.header("host"), Some(&*upstream.address.to_string()));
}

#[test]
fn the_host_header_can_be_kept_or_set() {
    let upstream = Upstream::ok();
    for (filter, host) in [
        ("PreserveHostHeader", "gateway.test"),
        ("'SetRequestHeader=Host,set.test'", "set.test"),
    ] {
        Gateway::start(route(&upstream, filter)).get("/");
        assert_eq!(upstream.last().header("host"), Some(host));
    }
}

#[test]
fn response_headers_and_status() {
    let repeated = |name| format!("{name}: 1\r\n{name}: 2\r\n{name}: 1\r\n{name}: 3\r\n");
    let headers = ["a", "b", "c", "d", "first", "last", "unique"]
        .map(repeated)
        .concat();
    let upstream = Upstream::sending(format!(
        "HTTP/1.1 200 Fine\r\n{headers}content-length: 2\r\n\r\nok"
    ));
    let gateway = Gateway::start(route(&upstream, "
        'AddResponseHeader=a,outer', 'AddResponseHeader=a,inner', 'SetResponseHeader=b,9', RemoveResponseHeader=c,
        'AddResponseHeader=d,9,false', 'AddResponseHeader=e,9,false', DedupeResponseHeader=first,
        'DedupeResponseHeader=last,RETAIN_LAST', 'DedupeResponseHeader=unique,RETAIN_UNIQUE', SetStatus=ACCEPTED"));
    let reply = gateway.get("/");
    assert_eq!(
        (reply.line.as_str(), reply.text()),
        ("HTTP/1.1 202 Accepted", "ok")
    );
    let values =
        ["a", "b", "c", "d", "e", "first", "last", "unique"].map(|name| reply.all(name).join(" "));
    assert_eq!(
        values,
        [
            "1 2 1 3 inner outer",
            "9",
            "",
            "1 2 1 3",
            "9",
            "1",
            "3",
            "1 2 3"
        ]
    );
}

#[test]
fn errors_get_response_headers_but_keep_their_status() {
    let dead = Refusing::new();
    let reply =
        Gateway::start(route(&dead, "'AddResponseHeader=cors,yes', SetStatus=200")).get("/");
    assert_eq!((reply.status(), reply.header("cors")), (502, Some("yes")));
    assert!(!reply.text().contains("127.0.0.1"), "{}", reply.text());
}

#[test]
fn variables_add_no_header_and_change_no_host() {
    let upstream = Upstream::ok();
    let gateway = Gateway::start(format!("
breakerbox.routes:
- {{uri: '{upstream}', predicates: ['Path=/in/{{v}}'], filters: ['AddRequestHeader=x,{{v}}', 'SetPath=/{{v}}']}}
- {{uri: '{upstream}', predicates: ['Path=/out/{{v}}'], filters: ['AddResponseHeader=x,{{v}}']}}
"));
    assert_eq!(gateway.get("/in/a%0d%0aadded:1").status(), 400);
    assert_eq!(gateway.get("/out/a%0d%0aadded:1").status(), 400);
    assert_eq!(upstream.count(), 0);
    gateway.get("/in/@other.test%3Fq");
    let seen = upstream.last();
    assert_eq!(
        (seen.target(), seen.header("x")),
        ("/@other.test%3Fq", Some("@other.test?q"))
    );
}

#[test]
fn request_size_holds_with_and_without_a_declared_length() {
    let upstream = Upstream::ok();
    let gateway = Gateway::start(route(&upstream, "CircuitBreaker=b, RequestSize=10B"));
    assert_eq!(gateway.connect().post("/", [b'x'; 10]).status(), 200);
    assert_eq!(gateway.connect().post("/", [b'x'; 11]).status(), 413);
    assert_eq!(
        gateway.connect().post("/", vec![b'x'; 8 << 20]).status(),
        413
    );
    let mut client = gateway.connect();
    client
        .write_head("POST /", &["transfer-encoding: chunked"])
        .write_chunk("123456")
        .write_chunk("789012")
        .write_chunk("");
    assert_eq!(client.read().unwrap().status(), 413);
    assert_eq!(upstream.count(), 1);
    gateway.expect_calls("b", [1, 0, 3]);
}

#[test]
fn filters_have_the_last_word_on_forwarding_headers() {
    let upstream = Upstream::ok();
    let filters = "'SetRequestHeader=X-Forwarded-Proto,https', RemoveRequestHeader=Forwarded";
    Gateway::start(route(&upstream, filters)).get("/");
    let seen = upstream.last();
    let values =
        ["x-forwarded-proto", "forwarded", "x-forwarded-for"].map(|name| seen.header(name));
    assert_eq!(values, [Some("https"), None, Some("127.0.0.1")]);
}

#[test]
fn a_refusal_by_a_filter_gets_response_headers() {
    let gateway = Gateway::start(route(
        "no://op",
        "'AddResponseHeader=cors,yes', RequestSize=1B",
    ));
    let reply = gateway.connect().post("/", "ab");
    assert_eq!((reply.status(), reply.header("cors")), (413, Some("yes")));
}

#[test]
fn the_gateways_own_errors_meet_each_edit_once_wherever_it_is_listed() {
    let (hung, add) = (Upstream::hanging(), "'AddResponseHeader=X-A,1'");
    let limiter =
        "{name: RequestRateLimiter, args.redis-rate-limiter: {replenishRate: 1, burstCapacity: 0}}";
    for (refusing, status) in [
        ("RequestSize=1", 413),
        (limiter, 429),
        ("CircuitBreaker=open", 503),
        ("{name: CircuitBreaker, args.timeout: 20ms}", 504),
    ] {
        for filters in [
            format!("{refusing}, Bulkhead=9, {add}"),
            format!("{refusing}, {add}, Bulkhead=9"),
            format!("{add}, Bulkhead=9, {refusing}"),
        ] {
            let gateway = Gateway::start(
                route(&hung, &filters) + "breakerbox.breakers.open.mode: forced-open",
            );
            let answer = gateway.connect().post("/", "too long");
            assert_eq!(
                (answer.status(), answer.header("x-a")),
                (status, Some("1")),
                "{filters}"
            );
        }
    }
}
