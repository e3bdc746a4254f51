//! What would keep somebody out, and is not done, stops the start.

use breakerbox_config::Severity::{Error, Warning};
use breakerbox_gateway::internals::TlsVersion;

use super::*;

const TLS: &str = "breakerbox.tls: {certificate: a.pem, key: b.pem}\n";

#[test]
fn a_restriction_is_an_error_beside_any_routes_until_it_is_ignored() {
    for (setting, ignored) in [
        ("spring.security.user.name: a", "spring.security"),
        (
            "spring.security.oauth2.client.provider.a.issuer-uri: ${UNSET}",
            "Spring.Security.OAuth2",
        ),
        ("security.oauth2.resource.jwt.key-uri: a", "security"),
        ("keycloak.bearer-only: true", "keycloak"),
        ("keycloak.realm: a", "keycloak"),
        ("azure.activedirectory.tenant-id: a", "azure"),
        ("spring.config.import: vault://a", "spring.config.import"),
        (
            "spring.config.import: 'optional:configserver:'",
            "spring.config",
        ),
        (
            "spring.config.import: optional:classpath:a.yml",
            "spring.config",
        ),
        (
            "spring.config.import: vault://a\n---\nspring.config.import: ''",
            "spring.config",
        ),
        ("spring.config.location: a.yml", "spring.config.location"),
        ("server.ssl.protocol: TLSv1.3", "server.ssl.protocol"),
        ("server.adress: 127.0.0.1", "server.adress"),
        ("default-filters: [Auth]", "default-filters"),
        ("spring.default-filters: Auth", "spring.default-filters"),
        (
            "spring.cloud.default-filters: [Auth]",
            "spring.cloud.default-filters",
        ),
        ("spring.cloud.gatway.filters: [Auth]", "spring.cloud.gatway"),
        (
            "spring.cloud.gateway.default-filers: [Auth]",
            "spring.cloud.gateway.default-filers",
        ),
        (
            "spring.cloud.gateway.server.default-filters: [Auth]",
            "spring.cloud.gateway.server",
        ),
        (
            "spring.cloud.gateway.webflux.default-filters: [Auth]",
            "spring.cloud.gateway.webflux",
        ),
        (
            "spring.cloud.gateway.metrics.default-filters: [Auth]",
            "spring.cloud.gateway.metrics",
        ),
        (
            "spring.cloud.gateway.mvc.routesMap.a.uri: no://op",
            "spring.cloud.gateway.mvc.routes-map",
        ),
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
        + "spring.security.oauth2.id: a\nspring.security.user.name: b\nbreakerbox.ignore-settings: ";
    for (ignored, line) in [("spring.security.oauth2", 3), ("spring.sec", 2), (".", 2)] {
        let config = load(&(text.clone() + ignored));
        assert_problems(&config.base, &[(Error, line, "spring.security: not")]);
    }
    sound("spring.security.user.name: no routes, so a service's own file");
}

#[test]
fn nothing_in_a_spring_route_is_passed_over() {
    for (keys, part) in [
        ("predicates: ['${ONLY_IF:}']", "is empty, so more"),
        ("predicates: ['Header=A,${KEY:}']", "is empty, so more"),
        ("predicates: ['Header=A,']", "is empty, so more"),
        ("predicates: ['Header=${NAME:},a']", "is empty, so more"),
        (
            "predicates: ['Header=A,Bearer ${KEY:}']",
            "is empty, so more",
        ),
        ("predicates: ['Query=a,${KEY:}']", "is empty, so more"),
        (
            "predicates: [{name: Header, args: {header: A, regexp: '${KEY:}'}}]",
            "is empty, so more",
        ),
        ("filters: ['${AUTH:}']", "is empty, so more"),
        ("filters: 'StripPrefix=1,${AUTH:}'", "is empty, so more"),
        ("metadata.filters: [Auth]", "protects nothing"),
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
                ["RemoveRequestHeader: name x-user-id"],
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
        ["a", "b"]
            .map(|name| format!("Bulkhead: name {name}; max concurrent 1; queue 0; max wait 0 ms"))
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
    // Or else `check` would go on to a second error, from the TLS library.
    assert!(!with("TLSv1.1").tls.unwrap().versions.is_empty());
    assert_problems(
        &with("[TLSv1.2, TLS13]").base,
        &[(Error, 3, "is not known")],
    );
}

#[test]
fn what_restricts_nothing_or_is_accepted_is_no_problem() {
    sound(&own(
        "predicates: ['Path=${BASE:}/a,${MORE:}', Header=A, 'Query=a,${KEY:b}']",
    ));
    sound(&(own("filters: ['Auth=${UNSET}']") + "breakerbox.ignore-filters: [Auth]"));
    for setting in [
        "app.search.default-filters: [recent]",
        "gateway.filters.log.enabled: true",
        "spring.cloud.gateway.discovery.locator.filters: [StripPrefix=1]",
        "spring.config.import: 'optional:file:absent.env[.properties],${MORE:}'",
        "server.ssl: {protocol: TLS, key-store-type: PKCS12}",
        "server.ssl: {protocol: TLSv1.3, enabled-protocols: TLSv1.3}",
        "keycloak.url: a",
    ] {
        sound(&format!("{}{TLS}{setting}", spring("metadata.team: a")));
    }
}

#[test]
fn a_misspelt_guard_is_an_error() {
    for setting in [
        "server.ssl.enabled-protocol: TLSv1.3",
        "server.ssl.client-authentication: need",
        "breakbox.default-filters: [Auth]",
    ] {
        let problems = load(&format!("{}{TLS}{setting}", own(""))).base.problems;
        let errors = problems.iter().filter(|it| it.is_error());
        assert_eq!(
            Vec::from_iter(errors.map(|it| it.line)),
            [Some(3)],
            "{setting}"
        );
    }
}

#[test]
fn a_restriction_in_a_variable_is_an_error_until_it_is_ignored() {
    for (name, ignored) in [
        ("SPRING_APPLICATION_JSON", "spring.application.json"),
        ("SPRING_SECURITY_USER_PASSWORD", "spring.security.user"),
        ("OKTA_OAUTH2_ISSUER", "okta"),
        ("SECURITY_BASIC_ENABLED", "security.basic"),
    ] {
        let with = |ignored: &str| {
            let text = own("") + "breakerbox.ignore-settings: " + ignored;
            let loader = loader().text("app.yml", text).environment([(name, "a")]);
            loader.load_gateway::<GatewayConfig>().base
        };
        assert_problems(&with("other"), &[(Error, 0, name)]);
        assert_problems(&with(ignored), &[]);
    }
}

#[test]
fn what_operators_or_clients_would_miss_gets_one_warning_until_it_is_ignored() {
    for (setting, part) in [
        (
            "management: {server.port: 9091, endpoints.web.exposure.include: '*'}",
            "give breakerbox.admin.listen this port",
        ),
        (
            "{management.server.port: 9091, breakerbox.admin.listen: 9090}",
            "this port",
        ),
        (
            "management.endpoints.web.exposure.include: [health, info]",
            "admin port only",
        ),
        ("logging.pattern.console: a", "--log-format"),
        (
            "spring.cloud.loadbalancer.configurations: request-based-sticky-session",
            "least busy",
        ),
        ("jwt.secret: a", "ForwardAuth"),
        (
            "management.endpoints.web.base-path: /manage",
            "paths are fixed",
        ),
        (
            "management.endpoint.gateway.access: read-only",
            "no such endpoint",
        ),
        (
            "management: {tracing.sampling.probability: '${UNSET}', zipkin.tracing.endpoint: a}",
            "OTEL_EXPORTER_OTLP_ENDPOINT",
        ),
        ("management.metrics.tags.application: a", "fixed labels"),
        (
            "spring.cloud.gateway.server.webflux.metrics.enabled: true",
            "fixed labels",
        ),
        (
            "management.datadog.metrics.export.api-key: hunter2",
            "not pushed",
        ),
        ("management.metrics.export.influx.uri: a", "not pushed"),
        (
            "logging: {file.name: a.log, config: logback.xml}",
            "standard error",
        ),
        (
            "eureka: {client.serviceUrl.defaultZone: 'http://a:hunter2@b', instance.hostname: a}",
            "neither registers",
        ),
        (
            "spring.cloud.nacos.discovery.server-addr: a",
            "neither registers",
        ),
        ("spring.cloud.config.uri: a", "files and variables only"),
        ("spring.codec.max-in-memory-size: 1MB", "RequestSize"),
        ("server.shutdown: IMMEDIATE", "drain-timeout"),
        (
            "server.forward-headers-strategy: framework",
            "trusted-proxies",
        ),
        ("server.error.include-message: always", "one JSON form"),
        (
            "spring.cloud.gateway.httpclient.pool.max-connections: 5",
            "Bulkhead",
        ),
    ] {
        let text = format!("{}---\n{setting}\n---\n", own(""));
        let config = load(&text).base;
        assert_problems(&config, &[(Warning, 3, part)]);
        assert!(!config.problems[0].message.contains("hunter2"));
        sound(
            &(text
                + "breakerbox.ignore-settings: [management, spring, server, eureka, logging, jwt]"),
        );
    }
    let variable = [
        ("MANAGEMENT_SERVER_PORT", "9091"),
        ("LOGGING_LEVEL", "info"),
    ];
    let config = loader()
        .text("app.yml", own(""))
        .environment(variable)
        .load_gateway::<GatewayConfig>();
    assert_problems(
        &config.base,
        &[(Warning, 0, "MANAGEMENT_SERVER_PORT: not supported")],
    );
}

#[test]
fn what_is_switched_off_or_provided_for_gets_none() {
    for setting in [
        "{management.server.port: 9090, breakerbox.admin.listen: 'localhost:9090'}",
        "{management.endpoints.web.exposure.include: '*', breakerbox.admin.listen: 9090}",
        "management.server.port: -1",
        "{server.shutdown: immediate, breakerbox.limits.drain-timeout: 0}",
        "management.endpoints.web.base-path: /actuator",
        "management.endpoint.gateway.access: none",
        "management: {tracing.enabled: '${TRACING:off}', zipkin.tracing.endpoint: a}",
        "management.prometheus.metrics.export.enabled: true",
        "management.statsd.metrics.export: {enabled: false, host: a}",
        "eureka: {client.enabled: false, instance.hostname: a}",
        "spring.cloud.config: {enabled: false, uri: a}",
        "logging.level.root: debug",
        "spring.cloud.loadbalancer.configurations: health-check",
        "server: {shutdown: graceful, forward-headers-strategy: none}",
        "{server.forward-headers-strategy: native, breakerbox.trusted-proxies: 10.0.0.1}",
    ] {
        sound(&format!("{}---\n{setting}", own("")));
    }
    sound("eureka.instance.hostname: no routes, so a service's own file");
}

#[test]
fn a_servlet_containers_limit_is_an_error_where_spring_enforces_it() {
    let (webflux, mvc) = (spring(""), spring("").replace(".routes", ".mvc.routes"));
    let connections = "server.tomcat.max-connections: 5";
    let parsed = "spring.servlet.multipart: {max-request-size: 1MB, enabled: true}";
    for (routes, setting, severity) in [
        (&mvc, connections, Error),
        (&mvc, parsed, Error),
        (
            &mvc,
            "spring.servlet.multipart.max-request-size: 1MB",
            Warning,
        ),
        (&webflux, connections, Warning),
        (&webflux, parsed, Warning),
    ] {
        let config = load(&format!("{routes}{setting}"));
        assert_problems(&config.base, &[(severity, 2, "not supported")]);
    }
}

#[test]
fn what_only_the_applications_code_applied_is_named() {
    for (key, below) in [
        ("gateway.jwt", ".secret"),
        ("gateway.auth", ".excluded-paths"),
        ("shop.edge.oauth2", ".client-id"),
        ("custom.authorization", ".url"),
        ("spring.application.security", ".secret-key"),
        ("security.jwt", ".secret"),
        ("app.jwtSecret", ""),
        ("gateway.rate-limit", ".per-second"),
        ("gateway.ip-whitelist", ""),
        ("app.cors", ".allowed-origins"),
        ("app.allowed-ips", ""),
        ("gateway.public-paths", ""),
        ("app.oidc", ".issuer"),
        ("token", ".secret"),
        ("sa-token", ".token-name"),
        ("api.key", ""),
        ("api.keys", ".partner"),
        ("partner.hmac-key", ""),
        ("admin.password", ""),
        ("gateway.shared-secret", ""),
        ("app.rate.limit", ".per-second"),
        ("app.white.list", ""),
        ("resilience4j.ratelimiter", ".instances.r.limitForPeriod"),
        ("resilience4j.retry", ".instances.r.maxAttempts"),
        ("resilience4j.bulkhead.instances.b", ".maxConcurrentCalls"),
    ] {
        let text = format!("{}{key}{below}: 5\n", spring(""));
        assert_problems(
            &load(&text).base,
            &[(Warning, 2, &format!("{key}: not supported"))],
        );
        sound(&format!("{text}breakerbox.ignore-settings: {key}"));
    }
    for setting in [
        "info.app.author: a",
        "spring.mail.properties.mail.smtp.auth: true",
        "logging.level.org.springframework.security: debug",
        "gateway.auth.enabled: false",
        "pagination.max-page-size: 100",
        "db.password: a\nspring.datasource.password: ${db.password}",
        "api.key: a\nbreakerbox.default-filters: ['AddRequestHeader=X-Key,${api.key}']",
        "services.auth.url: http://127.0.0.1:1\nbreakerbox.routes: [{uri: '${services.auth.url}'}]",
    ] {
        sound(&(spring("") + setting));
    }
    sound(
        &(spring("filters: [{name: Bulkhead, args.name: b}]")
            + "resilience4j.bulkhead.instances.b.maxConcurrentCalls: 5"),
    );
}

#[test]
fn the_json_has_filters_cors_and_tokens() {
    let access = "breakerbox.cors.allowed-origins: https://a.test\n\
                  breakerbox.jwt: {issuer-uri: 'https://b.test', audiences: shop}";
    let filters = "filters: [Retry, RequireScope=read, 'ClaimToHeader=sub,X-User']";
    let report = crate::support::json(&(own(filters) + access));
    assert_eq!(report["cors"][0]["origins"][0], "https://a.test");
    assert_eq!(report["jwt"]["audiences"][0], "shop");
    let filters = report["route_details"][0]["filters"].as_array().unwrap();
    let access = filters
        .iter()
        .map(|it| format!("{} {} {}", it["name"], it["admits"], it["identity_headers"]));
    assert_eq!(
        Vec::from_iter(access),
        [
            r#""RequireScope" true []"#,
            r#""Retry" false []"#,
            r#""ClaimToHeader" false ["x-user"]"#
        ]
    );
}
