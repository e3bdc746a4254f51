//! What would keep somebody out, and is not done, stops the start.

use breakerbox_config::Severity::{Error, Warning};
use breakerbox_config::gateway::TlsVersion;

use super::*;

const TLS: &str = "breakerbox.tls: {certificate: a.pem, key: b.pem}\n";

#[test]
fn a_restriction_is_an_error_beside_any_routes_until_it_is_ignored() {
    for (setting, ignored) in [
        ("spring.security.user.name: a", "spring.security"),
        (
            "spring.security.oauth2.resourceserver.jwt.issuer-uri: ${UNSET}",
            "Spring.Security.OAuth2",
        ),
        ("security.oauth2.resource.jwt.key-uri: a", "security"),
        ("keycloak.bearer-only: true", "keycloak"),
        (
            "server.ssl.ciphers: [TLS_AES_256_GCM_SHA384]",
            "server.ssl.ciphers",
        ),
        ("server.ssl.client-auth: need", "server.ssl.clientAuth"),
        (
            "{server.ssl.bundle: b, spring.ssl.bundle.pem.b.options.ciphers: c}",
            "spring.ssl",
        ),
        (
            "spring.cloud.gateway.enabled: false",
            "spring.cloud.gateway.enabled",
        ),
        (
            "spring.cloud.gateway.default-filter: [Auth]",
            "spring.cloud.gateway.default-filter",
        ),
        (
            "spring.cloud.gateway.filter.remove-hop-by-hop.headers: X-Id",
            "spring.cloud.gateway.filter",
        ),
        (
            "spring.cloud.gateway.globalcors.cors-configurations.[/**].allowedOrigins: [http://a.test]",
            "spring.cloud.gateway.globalcors",
        ),
    ] {
        for routes in [own(""), spring("")] {
            let text = format!("{routes}{TLS}---\n{setting}\n---\n");
            let problems = load(&text).base.problems;
            let errors = Vec::from_iter(problems.iter().filter(|it| it.is_error()));
            assert!(
                matches!(errors[..], [one] if one.message.contains("ignore-settings")),
                "{text}{problems:#?}"
            );
            let ignoring = sound(&format!("{text}breakerbox.ignore-settings: [{ignored}]"));
            assert!(ignoring.tls.is_some() && ignoring.routes.len() == 1);
        }
    }
}

#[test]
fn ignoring_covers_whole_segments_and_no_more() {
    let text = own("")
        + "spring.security: {user.name: a, oauth2.client.id: b}\nbreakerbox.ignore-settings: ";
    for (ignored, left) in [
        ("spring.security.oauth2", "spring.security.user: not"),
        ("spring.sec", "spring.security: not"),
    ] {
        assert_problems(&load(&(text.clone() + ignored)).base, &[(Error, 2, left)]);
    }
    sound("spring.security.user.name: no routes, so a service's own file");
}

#[test]
fn a_routes_cors_is_an_error_only_if_it_refuses_origins() {
    for (origin, severity) in [("http://a.test", Error), ("*", Warning)] {
        let config = load(&spring(&format!(
            "metadata.cors.allowedOrigins: '{origin}'"
        )));
        assert_problems(&config.base, &[(severity, 1, "no CORS headers")]);
    }
}

#[test]
fn nothing_in_a_spring_route_is_passed_over() {
    for (keys, part) in [
        ("predicates: ['${ONLY_IF:}']", "comes to nothing"),
        ("predicate: [Path=/a]", "nearest known key is predicates"),
        (
            "filter: [RemoveRequestHeader=A]",
            "nearest known key is filters",
        ),
        (
            "predicates: [{name: Header, args: {header: A, regex: b}}]",
            "nearest known key is regexp",
        ),
        (
            "filters: [{name: RequestSize, arg.maxSize: 1}]",
            "nearest known key is args",
        ),
        (
            "filters: ['RemoveRequestHeader=A,B']",
            "write one RemoveRequestHeader for each",
        ),
        (
            "predicates: ['Header=A,a,B,b']",
            "write one Header for each",
        ),
    ] {
        let config = load(&format!(
            "spring.cloud.gateway.routes: [{{uri: no://op, {keys}}}]"
        ));
        let mut errors = config.base.problems.iter().filter(|it| it.is_error());
        assert!(
            errors.any(|it| it.message.contains(part)) && config.routes.is_empty(),
            "{keys}"
        );
    }
}

#[test]
fn default_filters_reach_every_route() {
    let mvc = spring("").replace("gateway.routes", "gateway.mvc.routes");
    for prefix in [
        "breakerbox",
        "spring.cloud.gateway",
        "spring.cloud.gateway.mvc",
    ] {
        for routes in [&own(""), &spring(""), &mvc] {
            let route = route(&format!(
                "{routes}{prefix}.default-filters: [RemoveRequestHeader=X-User-Id]"
            ));
            let filters = Vec::from_iter(route.filters.iter().map(ToString::to_string));
            assert_eq!(
                filters,
                ["RemoveRequestHeader x-user-id"],
                "{prefix}, {routes}"
            );
        }
    }
}

#[test]
fn a_default_filter_is_fitted_to_each_route() {
    let config = load(
        "breakerbox.default-filters: [Bulkhead=1, 'SetPath=/{id}']
breakerbox.routes:
- {id: a, uri: no://op, predicates: ['Path=/a/{id}']}
- {id: b, uri: no://op, predicates: ['Path=/b/{id}']}
- {id: c, uri: no://op}",
    );
    assert_problems(&config.base, &[(Error, 1, "route \"c\" captures no {id}")]);
    let bulkheads = Vec::from_iter(config.routes.iter().map(|it| it.filters[0].to_string()));
    assert_eq!(
        bulkheads,
        ["Bulkhead a; 1 at once", "Bulkhead b; 1 at once"]
    );
}

#[test]
fn tls_versions_apply_whichever_key_names_the_certificate() {
    let with = |list| {
        load(&format!(
            "{}{TLS}server.ssl.enabled-protocols: {list}",
            own("")
        ))
    };
    assert_eq!(
        with("TLSv1.1,TLSv1.3").tls.unwrap().versions,
        [TlsVersion::V1_3]
    );
    assert_problems(&with("TLSv1.1").base, &[(Error, 3, "has no version")]);
    assert_problems(
        &with("[TLSv1.2, TLS13]").base,
        &[(Error, 3, "is not known")],
    );
}
