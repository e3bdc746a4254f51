//! Predicates, variables and rewrites, case by case.

use crate::support::{Gateway, Upstream, run};

/// A route for each of `keys`, which a request chooses with the header `case`.
fn cases(uri: impl std::fmt::Display, keys: impl Iterator<Item = (String, String)>) -> Gateway {
    let route = |(number, (predicates, filters))| {
        format!(
            "- {{id: r{number}, uri: '{uri}', predicates: ['Header=case,{number}', {predicates}], filters: [{filters}]}}\n"
        )
    };
    Gateway::start(
        String::from("breakerbox.routes:\n") + &String::from_iter(keys.enumerate().map(route)),
    )
}

/// A GET of `host/path?query`, with the header `X-Tier: a, gold`.
fn status(gateway: &Gateway, case: usize, url: &str) -> u16 {
    let (host, target) = url.split_at(url.find('/').unwrap());
    let host = format!("host: {}", if host.is_empty() { "any" } else { host });
    let headers = [&host, "x-tier: a, gold", &format!("case: {case}")];
    gateway.ask(&format!("GET {target}"), &headers).status()
}

#[test]
fn predicates() {
    let table: &[(&str, &[&str], &[&str])] = &[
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
        (
            "Path=/{a}/x/*/y,/q/z",
            &["/q/x/1/y", "/q/z"],
            &["/q/x/1", "/r/z"],
        ),
        ("Path=/a/*", &["/a/", "/a/b"], &["/a"]),
        ("Path=/", &["/"], &["/a"]),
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
    let keys = table
        .iter()
        .map(|(predicate, ..)| (format!("'{predicate}'"), String::new()));
    let gateway = cases("no://op", keys);
    for (case, (predicate, fitting, others)) in table.iter().enumerate() {
        for (urls, expected) in [(fitting, 200), (others, 404)] {
            for url in *urls {
                assert_eq!(
                    status(&gateway, case, url),
                    expected,
                    "{predicate} on {url}"
                );
            }
        }
    }
}

#[test]
fn the_expanded_form_takes_any_key_for_patterns() {
    let args = [
        "{pattern: /a}",
        "{patterns: [/b, /a]}",
        "{_genkey_0: /b, _genkey_1: /a}",
    ];
    let keys = args.map(|args| (format!("{{name: Path, args: {args}}}"), String::new()));
    let gateway = cases("no://op", keys.into_iter());
    for (case, args) in args.iter().enumerate() {
        assert_eq!(
            ["/a", "/c"].map(|url| status(&gateway, case, url)),
            [200, 404],
            "{args}"
        );
    }
}

#[test]
fn variables_fill_templates_but_cannot_break_out() {
    let upstream = Upstream::ok();
    let keys = (
"'Host={shop}.test', 'Path=/{id}/{*rest}'".into(),
"'SetPath=/{shop}/{id}/{rest}', 'AddRequestHeader=X-Id,{id}', 'AddRequestParameter=id,{id}'".into(),
);
    let gateway = cases(&upstream, [keys].into_iter());
    assert_eq!(status(&gateway, 0, "eu.test/a%2Fb%20&=/c/d"), 200);
    let seen = upstream.last();
    assert_eq!(
        (seen.target(), seen.header("x-id")),
        ("/eu/a%2Fb%20&=/c/d?id=a%2Fb%20%26%3D", Some("a/b &="))
    );
    for url in ["eu.test/..%2Fadmin", "eu.test/a%0D%0AX:1"] {
        assert_eq!(status(&gateway, 0, url), 400, "{url}");
    }
}

#[test]
fn rewrites_are_spelled_as_in_java() {
    let table = [
        (r"/a/(?<rest>.*), /$\{rest}", "/a/b/c", Some("/b/c")),
        (r"/a/(?<rest>.*), /${rest}", "/a/b", Some("/b")),
        (r"/a(/?)(.*), $2_$10", "/a/b", Some("/b_/0")),
        (r"\Q.x\E, \$", "/a.x/b.x/cx", Some("/a$/b$/cx")),
        (r"/a/x(.*), /a/$1", "/a/x../b", None),
    ];
    let upstream = Upstream::ok();
    let keys = table.map(|(arguments, ..)| (String::new(), format!("'RewritePath={arguments}'")));
    let gateway = cases(&upstream, keys.into_iter());
    for (case, (arguments, path, expected)) in table.into_iter().enumerate() {
        let seen = (status(&gateway, case, path) == 200).then(|| upstream.last());
        assert_eq!(seen.as_ref().map(|it| it.target()), expected, "{arguments}");
    }
}

#[test]
fn check_warns_of_a_forward_that_nothing_serves() {
    for (path, others, is_served) in [
        ("/f/{id}", "- {uri: no://op, predicates: [Path=/f/*]}", true),
        (
            "/f/{id}",
            "- {uri: no://op, predicates: [Path=/f/x/y]}",
            true,
        ),
        ("/f/{id}", "breakerbox.fallbacks: [{path: /f/**}]", true),
        (
            "/f/x",
            "- {uri: no://op, predicates: ['Path=/{any}/x', Host=a.test]}",
            true,
        ),
        ("/f/x", "- {uri: no://op, predicates: [Path=/f/y]}", false),
        (
            "/f/{id}",
            "- {uri: no://op, predicates: [Path=/g/*]}",
            false,
        ),
        ("/a/itself", "", false),
    ] {
        let yaml = format!(
            "breakerbox.routes:\n- {{uri: 'forward:{path}', predicates: ['Path=/a/{{id}}']}}\n{others}"
        );
        let checked = run("check 0.yml --strict", &[&yaml]);
        let warning = "0.yml:2: warning: breakerbox.routes[0].uri: nothing serves forward:";
        assert_eq!(
            (checked.out.contains(warning), checked.status),
            (!is_served, i32::from(!is_served)),
            "{yaml}"
        );
        assert_eq!(run("check 0.yml", &[&yaml]).status, 0);
        let broken = yaml.replace("{uri", "{filters: [Unknown], uri");
        assert_eq!(
            run("check 0.yml", &[&broken]).out.contains(warning),
            !is_served
        );
    }
}
