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
