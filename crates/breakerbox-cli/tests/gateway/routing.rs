//! Which route a request takes.

use crate::support::{Gateway, Upstream};

/// Routes that answer for themselves, with their id in a header.
fn gateway(prefix: &str, routes: &[(&str, &str)]) -> Gateway {
    let route = |(id, rest): &(&str, &str)| {
        format!(
            "- {{id: {id}, uri: 'no://op', filters: ['AddResponseHeader=route,{id}'], {rest}}}\n"
        )
    };
    Gateway::start(format!(
        "{prefix}.routes:\n{}",
        routes.iter().map(route).collect::<String>()
    ))
}

fn taken(gateway: &Gateway, line: &str, headers: &[&str]) -> String {
    let reply = gateway.ask(line, headers);
    reply
        .header("route")
        .map_or(reply.status().to_string(), str::to_owned)
}

#[test]
fn every_predicate_must_hold() {
    let gateway = gateway(
        "breakerbox",
        &[
            ("host", "predicates: ['Host=**.example.org']"),
            ("exact", "predicates: ['Host=a.test,b.test:81', Path=/x]"),
            ("post", "predicates: [Path=/a/**, Method=POST]"),
            (
                "header",
                r"predicates: [Path=/a/**, 'Header=X-Version,\d+']",
            ),
            ("query", "predicates: ['Query=color,gre+n']"),
            ("path", "predicates: ['Path=/a/{id},/b']"),
        ],
    );
    for (line, header, expected) in [
        ("GET /", "host: www.example.org", "host"),
        ("GET /x", "host: A.test", "exact"),
        ("GET /x", "host: b.test:81", "exact"),
        ("GET /y", "host: a.test", "404"),
        ("GET http://a.test/x", "host: other.test", "exact"),
        ("POST /a", "a: b", "post"),
        ("GET /a/1/2", "x-version: 12", "header"),
        ("GET /a/1/2", "x-version: 12b", "404"),
        ("GET /?color=gr%65en", "a: b", "query"),
        ("GET /a/1", "a: b", "path"),
        ("GET /%62", "a: b", "path"),
        ("GET /b;v=1", "a: b", "path"),
        ("GET /B", "a: b", "404"),
    ] {
        assert_eq!(
            taken(&gateway, line, &[header]),
            expected,
            "{line} {header}"
        );
    }
}

#[test]
fn order_decides_and_then_position_however_specific_a_route_is() {
    for prefix in [
        "spring.cloud.gateway",
        "spring.cloud.gateway.server.webflux",
        "spring.cloud.gateway.mvc",
    ] {
        let gateway = gateway(
            prefix,
            &[
                ("last", "order: 1, predicates: [Path=/**]"),
                ("broad", "predicates: [Path=/a/**]"),
                ("narrow", "predicates: [Path=/a/b/**]"),
                ("host", "predicates: [Host=h.test]"),
                ("first", "order: -1, predicates: [Path=/a/b/c]"),
            ],
        );
        assert_eq!(taken(&gateway, "GET /a/b/c", &[]), "first");
        assert_eq!(taken(&gateway, "GET /a/b/d", &["host: h.test"]), "broad");
        assert_eq!(taken(&gateway, "GET /z", &["host: h.test"]), "host");
        assert_eq!(taken(&gateway, "GET /z", &[]), "last");
    }
}

#[test]
fn no_route_is_a_404_in_springs_shape() {
    let reply = gateway("breakerbox", &[("a", "predicates: [Path=/a]")]).get("/b?secret=1");
    let body: serde_json::Value = serde_json::from_slice(&reply.body).unwrap();
    assert_eq!(
        (reply.status(), reply.header("content-type")),
        (404, Some("application/json"))
    );
    assert_eq!(
        (&body["status"], &body["path"], &body["error"]),
        (&404.into(), &"/b".into(), &"Not Found".into())
    );
    assert!(body["timestamp"].is_string() && body["requestId"].is_string());
}

#[test]
fn dot_segments_cannot_leave_a_routes_prefix() {
    let upstream = Upstream::ok();
    let gateway = Gateway::start(format!(
        r"
breakerbox.routes:
- {{uri: '{upstream}', predicates: [Path=/public/**]}}
- {{uri: '{upstream}', predicates: [Path=/v*/**], filters: ['RewritePath=/v(?<rest>.*),/public/$\{{rest}}']}}
- {{uri: '{upstream}', predicates: ['Path=/file-{{name}}'], filters: ['SetPath=/public/{{name}}/x']}}
"
    ));
    for (target, status) in [
        ("/public/../admin", 404),
        ("/public/%2e%2E/admin", 404),
        ("/public/..%2fadmin", 400),
        ("/public/..%5cadmin", 400),
        ("/public/..;/admin", 400),
        ("/v../admin", 400),
        ("/file-..", 400),
    ] {
        assert_eq!(gateway.get(target).status(), status, "{target}");
    }
    assert_eq!(upstream.count(), 0);
    gateway.get("/admin/../public/./a%2Fb//c?q=/../%20");
    assert_eq!(upstream.last().target(), "/public/a%2Fb//c?q=/../%20");
}

#[test]
fn default_filters_interleave_with_a_routes_own() {
    let upstream = Upstream::ok();
    let gateway = Gateway::start(format!("
spring.cloud.gateway:
  default-filters: ['AddRequestHeader=x,d1', 'AddRequestHeader=x,d2']
  routes:
  - {{uri: '{upstream}', predicates: [Path=/**], filters: ['AddRequestHeader=x,r1', 'AddRequestHeader=x,r2']}}
"));
    gateway.get("/");
    assert_eq!(upstream.last().all("x"), ["d1", "r1", "d2", "r2"]);
}

#[test]
fn no_spelling_of_a_path_slips_past_a_route_or_its_rewrite() {
    let upstream = Upstream::ok();
    let gateway = Gateway::start(format!("
breakerbox.routes:
- {{uri: 'no://op', predicates: [Path=/api/admin/**], filters: [SetStatus=403]}}
- {{uri: '{upstream}', predicates: [Path=/api/**], filters: [StripPrefix=1]}}
- {{uri: '{upstream}', predicates: [Path=/files/**], filters: ['RewritePath=/files/(.*),/public/$1']}}
"));
    for target in [
        "/api//admin/x",
        "//api/admin",
        "/api/;v/admin/",
        "/api/%61dmin;v/x",
    ] {
        assert_eq!(gateway.get(target).status(), 403, "{target}");
    }
    for prefix in ["/%66iles", "/files;v", "//files"] {
        gateway.get(&format!("{prefix}/a;v//%2F%20"));
        assert_eq!(upstream.last().target(), "/public/a;v//%2F%20", "{prefix}");
    }
}

#[test]
fn a_route_can_ask_for_websockets() {
    let gateway = gateway(
        "breakerbox",
        &[("sockets", "predicates: ['Header=Upgrade,websocket']")],
    );
    assert_eq!(
        taken(
            &gateway,
            "GET /",
            &["connection: upgrade", "upgrade: websocket"]
        ),
        "sockets"
    );
    assert_eq!(taken(&gateway, "GET /", &[]), "404");
}
