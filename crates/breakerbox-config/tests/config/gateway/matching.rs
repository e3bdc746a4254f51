use breakerbox_config::gateway::{Filter, RequestHead, Variables};
use http::{HeaderMap, Method};

use super::*;

/// What the route captures from a GET of `host/path?query`, which has the header `X-Tier: a, gold`.
fn captures(route: &Route, url: &str) -> Option<Variables> {
    let (host, rest) = url.split_at(url.find('/').unwrap());
    let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
    let mut headers = HeaderMap::new();
    headers.insert("x-tier", "a, gold".parse().unwrap());
    let mut variables = Variables::new();
    route
        .matches(
            &RequestHead::new(&Method::GET, host, path, query, &headers),
            &mut variables,
        )
        .then_some(variables)
}

#[test]
fn predicates() {
    let cases: &[(&str, &[&str], &[&str])] = &[
        (
            "Path=/a",
            &["/a", "/a/", "/%61", "/a;v=1"],
            &["/A", "/ab", "/a/b", "/"],
        ),
        ("Path=/a,false", &["/a"], &["/a/"]),
        (
            "Path=/a/**, /b",
            &["/a", "/a/", "/a/b/c", "/b"],
            &["/ab", "/a%2fb"],
        ),
        ("Path=/a/*/c", &["/a/b/c"], &["/a//c", "/a/b/b/c"]),
        (
            "Path=/f?le/*.txt",
            &["/file/a.txt"],
            &["/fle/a.txt", "/file/axtxt"],
        ),
        (r"Path=/{id:\d{1,3}}", &["/123"], &["/1234", "/%D9%A1"]),
        (
            "Host=**.shop.test",
            &["shop.test/", "A.b.Shop.test/"],
            &["myshop.test/", "a.shop.test:80/"],
        ),
        (
            "Host=*.shop.test:80",
            &["a.shop.test:80/"],
            &["a.b.shop.test:80/"],
        ),
        ("Method=post,get", &["/"], &[]),
        ("Method=POST", &[], &["/"]),
        ("Header=X-Tier", &["/"], &[]),
        ("Header=X-Tier, go.d", &["/"], &[]),
        ("Header=X-Tier, gol", &[], &["/"]),
        ("Query=q", &["/?q", "/?a=1&q=2"], &["/", "/?qq=1"]),
        (
            "Query=q, a b",
            &["/?q=x&q=a+b", "/?%71=a%20b"],
            &["/?q=a+bc"],
        ),
    ];
    for (predicate, fitting, others) in cases {
        let route = route(&own(&format!("predicates: ['{predicate}']")));
        for url in fitting.iter().chain(*others) {
            assert_eq!(
                captures(&route, url).is_some(),
                fitting.contains(url),
                "{predicate} on {url}"
            );
        }
    }
}

#[test]
fn the_expanded_form_takes_any_key_for_patterns() {
    for args in [
        "{pattern: /a}",
        "{patterns: [/b, /a]}",
        "{_genkey_0: /b, _genkey_1: /a}",
    ] {
        let route = route(&own(&format!("predicates: [{{name: Path, args: {args}}}]")));
        assert!(
            captures(&route, "/a").is_some() && captures(&route, "/c").is_none(),
            "{args}"
        );
    }
}

#[test]
fn variables_fill_templates_but_cannot_break_out() {
    let route = route(&own(
        "predicates: ['Host={shop}.test', 'Path=/{id}/{*rest}'], filters: ['SetPath=/{shop}/{id}/{rest}', 'AddRequestHeader=X-Id,{id}']",
    ));
    let [Filter::SetPath(path), Filter::AddRequestHeader(_, header)] = &route.filters[..] else {
        panic!()
    };
    let filled = |url| captures(&route, url).unwrap();
    assert_eq!(
        path.expand(&filled("eu.test/a%2Fb/c/d")).unwrap(),
        "/eu/a%2Fb/c/d"
    );
    assert_eq!(
        header.header_value(&filled("eu.test/a%20b")).unwrap(),
        "a b"
    );
    assert_eq!(header.query_value(&filled("eu.test/a&b=c")), "a%26b%3Dc");
    assert_eq!(path.expand(&filled("eu.test/..%2Fadmin")), None);
    assert_eq!(header.header_value(&filled("eu.test/a%0D%0AX:1")), None);
}

#[test]
fn rewrites_are_spelled_as_in_java() {
    for (arguments, path, expected) in [
        (r"/a/(?<rest>.*), /$\{rest}", "/a/b/c", Some("/b/c")),
        (r"/a/(?<rest>.*), /${rest}", "/a/b", Some("/b")),
        (r"/a(/?)(.*), $2_$10", "/a/b", Some("/b_/0")),
        (r"\Q.x\E, \$", "/a.x/b.x/cx", Some("/a$/b$/cx")),
        (r"/a/x(.*), /a/$1", "/a/x../b", None),
    ] {
        let route = route(&own(&format!("filters: ['RewritePath={arguments}']")));
        let Filter::RewritePath(rewrite) = &route.filters[0] else {
            panic!()
        };
        assert_eq!(rewrite.apply(path).as_deref(), expected, "{arguments}");
    }
}
