//! What `check` says about the settings for tokens.

use breakerbox_test_servers::KEYS;
use serde_json::json;

use super::issuer::{Issuer, token};
use super::{ask, with_file};
use crate::support::{Gateway, route, run};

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
