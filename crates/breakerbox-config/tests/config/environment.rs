//! Environment variables override keys.

use std::path::Path;
use std::time::Duration;

use breakerbox_config::Loader;
use breakerbox_gateway::GatewayConfig;

const ROUTES: &str = "breakerbox.routes: [{uri: 'no://op'}]\n";

fn load(yaml: &str, variables: &[(&str, &str)]) -> GatewayConfig {
    let loader = Loader::new().text("conf/app.yml", format!("{ROUTES}{yaml}"));
    loader
        .environment(variables.iter().copied())
        .load_gateway::<GatewayConfig>()
}

fn problems(config: &GatewayConfig) -> Vec<String> {
    let problems = config.base.problems.iter();
    problems.map(ToString::to_string).collect()
}

#[track_caller]
fn clean(yaml: &str, variables: &[(&str, &str)]) -> GatewayConfig {
    let config = load(yaml, variables);
    assert_eq!(problems(&config), [""; 0]);
    config
}

/// The variables have the effect of `overlay`, which is not nothing.
#[track_caller]
fn assert_like(yaml: &str, variables: &[(&str, &str)], overlay: &str) {
    let expected = format!("{:?}", clean(&format!("{yaml}\n---\n{overlay}"), &[]));
    assert_ne!(format!("{:?}", load(yaml, &[])), expected);
    assert_eq!(format!("{:?}", clean(yaml, variables)), expected);
}

#[track_caller]
fn assert_problem(yaml: &str, variables: &[(&str, &str)], start: &str) {
    let problems = problems(&load(yaml, variables));
    let is_found = problems.iter().any(|problem| problem.starts_with(start));
    assert!(is_found, "no {start:?} in {problems:#?}");
}

#[test]
fn a_variable_sets_its_key_whether_or_not_a_file_has_it() {
    let spring = [("SERVER_PORT", "81"), ("SERVER_ADDRESS", "127.0.0.2")];
    let own = [("BREAKERBOX_LISTEN", "127.0.0.2:81")];
    for yaml in ["", "server: {port: '${UNSET}', address: 0.0.0.0}"] {
        for variables in [&spring[..], &own] {
            assert_eq!(clean(yaml, variables).listen.to_string(), "127.0.0.2:81");
        }
    }
    let config = clean("breakerbox.listen: 127.0.0.1:82", &spring);
    assert_eq!(config.listen.port(), 82);
}

#[test]
fn a_dash_is_an_underscore_or_left_out() {
    for name in [
        "BREAKERBOX_LIMITS_IDLE_TIMEOUT",
        "BREAKERBOX_LIMITS_IDLETIMEOUT",
        "breakerbox.limits.idle-timeout",
    ] {
        let limits = clean("", &[(name, "7s")]).limits;
        assert_eq!(limits.idle_timeout, Duration::from_secs(7), "{name}");
    }
}

#[test]
fn a_name_finds_the_longest_in_the_files_or_else_is_new() {
    assert_like(
        "breakerbox.breakers: {api: {}, '[API.example.com]': {threshold: 0.1}}",
        &[
            ("BREAKERBOX_BREAKERS_API_EXAMPLE_COM_MIN_REQUESTS", "3"),
            ("BREAKERBOX_BREAKERS_API_MIN_REQUESTS", "4"),
            ("BREAKERBOX_BREAKERS_MAIL_HALF_OPEN_MAX", "5"),
            ("BREAKERBOX_BREAKERS_MAIL_MODE", "disabled"),
        ],
        "breakerbox.breakers: {'[API.example.com].min-requests': 3, api.min-requests: 4, \
         mail: {half-open-max: 5, mode: disabled}}",
    );
}

#[test]
fn every_dialect_is_reached() {
    assert_like(
        "resilience4j.circuitbreaker.instances.backendA.slidingWindowSize: 7",
        &[
            (
                "RESILIENCE4J_CIRCUITBREAKER_INSTANCES_BACKENDA_SLIDINGWINDOWSIZE",
                "9",
            ),
            (
                "RESILIENCE4J_CIRCUITBREAKER_CONFIGS_DEFAULT_FAILURE_RATE_THRESHOLD",
                "20",
            ),
            (
                "HYSTRIX_COMMAND_DEFAULT_CIRCUITBREAKER_REQUESTVOLUMETHRESHOLD",
                "3",
            ),
        ],
        "resilience4j.circuitbreaker: {instances.backendA.slidingWindowSize: 9, \
         configs.default.failureRateThreshold: 20}\n\
         hystrix.command.default.circuitBreaker.requestVolumeThreshold: 3",
    );
}

#[test]
fn a_key_that_takes_a_value_or_a_block_takes_either() {
    assert_like(
        "breakerbox.breakers: {a.cooldown: 2s, b.cooldown.max: 1m, c.slow-calls.duration: 1s}",
        &[
            ("BREAKERBOX_BREAKERS_A_COOLDOWN_MAX", "9s"),
            ("BREAKERBOX_BREAKERS_B_COOLDOWN", "3s"),
            ("BREAKERBOX_BREAKERS_C_SLOW_CALLS", "off"),
        ],
        "breakerbox.breakers: {a.cooldown.max: 9s, b.cooldown: 3s, c.slow-calls: off}",
    );
}

#[test]
fn a_list_is_replaced_whole_and_never_in_part() {
    assert_like(
        "breakerbox.services.order-service: ['http://a', 'http://b', 'http://c']",
        &[
            ("BREAKERBOX_SERVICES_ORDER_SERVICE", "http://d, http://e"),
            ("BREAKERBOX_SERVICES_MAIL", "http://f"),
        ],
        "breakerbox.services: {order-service: ['http://d', 'http://e'], mail: 'http://f'}",
    );
    assert_problem(
        "",
        &[("BREAKERBOX_ROUTES_0_URI", "http://a")],
        "environment: error: BREAKERBOX_ROUTES_0_URI: a variable cannot set one item",
    );
}

#[test]
fn a_blank_variable_takes_nothing_away() {
    let yaml = "breakerbox.admin: {listen: '127.0.0.1:9', token: abc}";
    let config = clean(yaml, &[("BREAKERBOX_ADMIN_TOKEN", " ")]);
    assert!(config.admin.unwrap().token.is_some());
}

#[test]
fn what_kubernetes_injects_is_passed_over() {
    let yaml = "server.port: 81";
    for service in ["BREAKERBOX", "SERVER", "BREAKERBOX_FLEET", "BREAKERBOX_TLS"] {
        let variables = [
            ("PORT", "tcp://10.0.0.1:8080"),
            ("PORT_8080_TCP", "tcp://10.0.0.1:8080"),
            ("PORT_8080_TCP_ADDR", "10.0.0.1"),
            ("PORT_8080_TCP_PORT", "8080"),
            ("PORT_53_UDP_PROTO", "udp"),
            ("SERVICE_HOST", "10.0.0.1"),
            ("SERVICE_PORT", "8080"),
            ("SERVICE_PORT_HTTP", "8080"),
        ]
        .map(|(name, text)| (format!("{service}_{name}"), text));
        let variables = variables.each_ref().map(|(name, text)| (&**name, *text));
        assert_eq!(clean(yaml, &variables).listen.port(), 81);
    }
}

#[test]
fn a_variable_for_a_placeholder_need_not_name_a_key() {
    let config = clean(
        "server.port: ${BREAKERBOX_LISTEN_PORT}\nbreakerbox.workers: ${BREAKERBOX_BREAKERS_N}",
        &[
            ("BREAKERBOX_LISTEN_PORT", "81"),
            ("BREAKERBOX_BREAKERS_N", "2"),
        ],
    );
    assert_eq!(config.listen.port(), 81);
    assert!(config.base.breakers.is_empty());
}

#[test]
fn a_variable_that_names_no_key_is_a_warning_unless_it_is_another_programs() {
    let yaml = "breakerbox.admin: {listen: '127.0.0.1:9', token: abc}";
    for name in [
        "BREAKERBOX_LISTN",
        "BREAKERBOX_ADMIN",
        "BREAKERBOX_ADMIN_TOKEN_FILE",
    ] {
        let config = load(yaml, &[(name, "hunter2")]);
        let warning =
            format!("environment: warning: {name}: names no key, ignored; check its spelling");
        assert_eq!(problems(&config), [warning]);
        assert!(config.admin.is_some());
    }
    let others = ["PATH", "BREAKERBOX", "SERVER_NAME", "SPRING_DATASOURCE_URL"];
    clean(yaml, &others.map(|name| (name, "x")));
}

#[test]
fn a_key_is_not_taken_for_a_longer_one_that_starts_like_it() {
    let key = ("SERVER_SSL_CERTIFICATE_PRIVATE_KEY", "key.pem");
    let tls = clean("", &[key, ("SERVER_SSL_CERTIFICATE", "cert.pem")])
        .tls
        .unwrap();
    // Not relative to the file, which does not have them.
    assert_eq!(tls.certificate, Path::new("cert.pem"));
    assert_eq!(tls.key, Path::new("key.pem"));
    assert_problem(
        "",
        &[key],
        "environment: error: SERVER_SSL_CERTIFICATE_PRIVATE_KEY: ",
    );
}

#[test]
fn errors_name_the_variable_and_show_no_secret() {
    assert_problem(
        "",
        &[("SERVER_PORT", "http")],
        "environment: error: SERVER_PORT: \"http\" ",
    );
    assert_problem(
        "breakerbox.fleet.namespace: a",
        &[("BREAKERBOX_FLEET_QUORUM", "1")],
        "conf/app.yml:2: error: breakerbox.fleet (with BREAKERBOX_FLEET_QUORUM): has no url",
    );
    for name in ["BREAKERBOX_ADMIN_TOKEN", "BREAKERBOX_FLEET_URL"] {
        assert_problem(
            "breakerbox.admin.listen: 127.0.0.1:9",
            &[(name, "hunter 2")],
            &format!("environment: error: {name}: the value (hidden) "),
        );
    }
}

#[test]
fn only_whole_words_below_a_known_top_level_key_count() {
    let config = clean(
        "",
        &[
            ("ROUTES", "x"),
            ("LISTEN", "x"),
            ("BREAKERBOXES_LISTEN", "x"),
        ],
    );
    assert_eq!(config.listen.to_string(), "127.0.0.1:8080");
}
