use breakerbox_config::Severity::Warning;

use super::*;

fn locator(keys: &str) -> String {
    format!(
        "spring.cloud.gateway.discovery.locator: {{enabled: true, {keys}}}\n\
         breakerbox.services: {{Orders: 'http://127.0.0.1:1', users: 'http://127.0.0.1:2'}}\n"
    )
}

/// Each route as its id, target, predicates and filters.
fn routes(config: &GatewayConfig) -> Vec<String> {
    let line = |it: &Route| {
        format!(
            "{} {} {} {:?}",
            it.id, it.target, it.predicates[0], it.filters
        )
    };
    config.routes.iter().map(line).collect()
}

#[test]
fn each_service_gets_springs_route_after_the_written_ones() {
    let config = sound(
        &(locator("") + &spring("") + "spring.cloud.gateway.default-filters: [PreserveHostHeader]"),
    );
    let ids = Vec::from_iter(
        config
            .routes
            .iter()
            .map(|it| it.id.replace("ReactiveCompositeDiscoveryClient", "")),
    );
    assert_eq!(ids, ["r", "_Orders", "_users"]);
    assert!(routes(&config)[1].ends_with(
        "lb://Orders Path /Orders/** [PreserveHostHeader, RewritePath: regexp /Orders/?(?<remaining>.*); replacement /$1]"
    ));
    assert!(
        sound(&locator("").replace("true", "false"))
            .routes
            .is_empty()
    );
}

#[test]
fn expressions_of_the_service_id_are_evaluated() {
    let config = sound(&locator(
        r#"route-id-prefix: to-, lower-case-service-id: true, url-expression: "'lb://' + serviceId",
            predicates: [{name: Path, args.pattern: "'/api/'+serviceId+'/**'"}],
            filters: [StripPrefix=1, {name: RewritePath, args: {regexp: "'/' + serviceId + '/(?<rest>.*)'", replacement: "'/${rest}'"}}]"#,
    ));
    assert_eq!(
        routes(&config)[0],
        "to-Orders lb://Orders Path /api/orders/** [StripPrefix: parts 1, RewritePath: regexp /orders/(?<rest>.*); replacement /${rest}]"
    );
}

#[test]
fn what_cannot_be_followed_makes_no_route() {
    for (keys, part) in [
        (
            r#"include-expression: "metadata['edge'] == 'true'""#,
            "is Java code",
        ),
        ("filters: [TokenRelay]", "has no filter"),
    ] {
        let config = load(&locator(keys));
        assert!(
            config.routes.is_empty() && !config.base.has_errors(),
            "{keys}"
        );
        assert!(config.base.problems[0].message.contains(part), "{keys}");
    }
}

#[test]
fn no_route_leads_around_a_written_routes_restrictions() {
    let own_auth = "filters: [\"ForwardAuth='http://127.0.0.1:4'\"]";
    for (uri, keys, locators) in [
        (
            "lb://orders",
            "filters: ['ForwardAuth=http://127.0.0.1:3']",
            "",
        ),
        (
            "lb://orders",
            "filters: ['ForwardAuth=http://127.0.0.1:3']",
            own_auth,
        ),
        (
            "http://127.0.0.1:1",
            "filters: ['ForwardAuth=http://127.0.0.1:3']",
            "",
        ),
        ("lb://orders", "predicates: [RemoteAddr=10.0.0.0/8]", ""),
        ("lb://orders", "predicates: ['Header=X-Key,abc']", ""),
    ] {
        let written = format!("breakerbox.routes: [{{id: r, uri: '{uri}', {keys}}}]");
        let config = load(&(locator(&format!("route-id-prefix: to-, {locators}")) + &written));
        assert_problems(
            &config.base,
            &[(Warning, 1, "makes no route to lb://Orders")],
        );
        assert_eq!(
            Vec::from_iter(config.routes.iter().map(|it| &it.id)),
            ["r", "to-users"]
        );
    }
}

#[test]
fn an_ignored_locator_makes_no_route() {
    let ignored = "breakerbox.ignore-settings: [spring.cloud.gateway.discovery.locator]";
    assert!(sound(&(locator("") + ignored)).routes.is_empty());
}
