//! `breakerbox check`, and how `breakerbox gateway` refuses to start.

use serde_json::{Value, json};

use crate::support::{Upstream, route, run};

#[test]
fn check_resolves_overlays_and_profiles_and_opens_no_connection() {
    let upstream = Upstream::ok();
    let base = route(&upstream, "CircuitBreaker=b")
        + "breakerbox.breakers.b: {window: 10 calls, min-requests: 5}";
    let overlay = "breakerbox.breakers.b.cooldown: 1s\n---\nspring.config.activate.on-profile: prod\nbreakerbox.breakers.b.cooldown: 10s";
    let checked = run("check 0.yml 1.yml --profile prod --json", &[&base, overlay]);
    let report: Value = serde_json::from_str(&checked.out).unwrap();
    assert_eq!(
        (checked.status, &report["routes"], &report["problems"]),
        (0, &json!(["r"]), &json!([]))
    );
    let expected = json!({"window": "count", "size": 10, "min_calls": 5, "failure_rate": 0.5, "cooldown_ms": 10000, "half_open": 3});
    expected
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(key, value)| assert_eq!(&report["breakers"]["b"][key], value, "{key}"));

    let checked = run("check 0.yml", &[&base]);
    assert!(
        checked.status == 0 && checked.out.contains(&upstream.to_string()),
        "{}",
        checked.out
    );
    assert_eq!(upstream.opened(), 0);
}

#[test]
fn check_shows_the_instance_breaker_the_body_idle_timeout_and_the_trusted_proxies() {
    let yaml = route("http://localhost:1", "")
        + "breakerbox.trusted-proxies: [127.0.0.0/8]
breakerbox.upstream: {body-idle-timeout: 7s, instance-breaker.cooldown: 42s}";
    let text = run("check 0.yml", &[&yaml]).out;
    let line = |words: &str| text.lines().find(|it| it.contains(words)).expect(&text);
    assert!(line("instance breaker:").contains("42"), "{text}");
    assert!(line("trusted proxies:").ends_with(" 127.0.0.0/8"), "{text}");
    assert!(line("r -> ").contains("body idle timeout 7s"), "{text}");

    let report: Value = serde_json::from_str(&run("check --json 0.yml", &[&yaml]).out).unwrap();
    assert_eq!(
        report["upstream"]["instance_breaker"]["cooldown_ms"],
        42_000
    );
    assert_eq!(
        report["trusted_proxies"]["networks"],
        json!(["127.0.0.0/8"])
    );
    assert_eq!(report["timeouts"][0]["body_idle_ms"], 7_000);
    assert_eq!(report["timeouts"][0]["body_idle_off"], false);

    let off = yaml.replace("7s", "off");
    let report: Value = serde_json::from_str(&run("check --json 0.yml", &[&off]).out).unwrap();
    assert_eq!(report["timeouts"][0]["body_idle_off"], true);
}

/// The exit status, the services and the problems' messages.
fn services(uris: &[&str], keys: &str) -> (i32, Value, String) {
    let routes = uris.iter().map(|uri| format!("- uri: {uri}\n"));
    let yaml = format!("breakerbox.routes:\n{}{keys}", String::from_iter(routes));
    let checked = run("check --json 0.yml", &[&yaml]);
    let report: Value = serde_json::from_str(&checked.out).unwrap();
    let problems = report["problems"].as_array().unwrap().iter();
    let problems = problems.map(|it| it["message"].as_str().unwrap()).collect();
    (checked.status, report["services"].clone(), problems)
}

const TEMPLATE: &str = "breakerbox.service-template: http://{name}.test:8080\n";

#[test]
fn the_template_gives_an_address_to_each_name_that_has_none() {
    let keys = format!("{TEMPLATE}breakerbox.services.stock: http://127.0.0.1:1");
    let uris = ["lb://ORDER-SERVICE", "lb://order-service:1", "lb://Stock"];
    let expected = json!({
        "order-service": {"addresses": ["http://order-service.test:8080"], "health_check": null},
        "stock": {"addresses": ["http://127.0.0.1:1"], "health_check": null},
    });
    assert_eq!(services(&uris, &keys), (0, expected, String::new()));
}

#[test]
fn springs_health_checks_are_switched_on_as_in_spring_and_own_keys_win() {
    let checks = |keys: &str| {
        let (_, all, problems) = services(&["lb://a", "lb://b"], &format!("{TEMPLATE}{keys}"));
        let check = |name| match &all[name]["health_check"] {
            Value::Null => "off".to_owned(),
            it => format!(
                "{} {} {} {}",
                it["path"], it["port"], it["interval_ms"], it["timeout_ms"]
            ),
        };
        (["a", "b"].map(check).join(", ").replace('"', ""), problems)
    };
    let spring = |keys| format!("spring.cloud.loadbalancer: {{{keys}}}\n");
    let own = |keys| format!("breakerbox.upstream.health-check: {{{keys}}}\n");
    for (keys, expected) in [
        (
            spring("configurations: health-check, health-check.path.B: ''"),
            "/actuator/health null 25000 25000, off",
        ),
        (
            spring(
                "configurations: health-check, health-check: {interval: 2s, port: 9, path: {default: up, A: /a}}",
            ),
            "/a 9 2000 2000, /up 9 2000 2000",
        ),
        (
            spring(
                "health-check.port: 9, clients.b: {configurations: health-check, healthCheck.interval: 3s}",
            ),
            "off, /actuator/health 9 3000 3000",
        ),
        (
            spring(
                "configurations: health-check, clients.a.configurations: default, health-check: {repeat-health-check: false, refetch-instances-interval: 4s}",
            ),
            "off, /actuator/health null 4000 4000",
        ),
        (
            spring("configurations: health-check") + &own("timeout: 1s, services.a.path: off"),
            "off, /actuator/health null 25000 1000",
        ),
        (
            own("path: '/up?key=secret', services.B: {port: 9, interval: 1s}"),
            "/up null 5000 5000, /up 9 1000 1000",
        ),
    ] {
        assert_eq!(
            checks(&keys),
            (expected.to_owned(), String::new()),
            "{keys}"
        );
    }
    for (keys, warning) in [
        (spring("health-check.interval: 2s"), "has no effect"),
        (own("interval: 2s"), "needs a path"),
        (
            own("services.c.path: /up"),
            "no lb:// service has this name",
        ),
    ] {
        let (checks, problems) = checks(&keys);
        assert!(
            checks == "off, off" && problems.contains(warning),
            "{problems}"
        );
    }
}

#[test]
fn the_sample_on_discovery_has_no_problem() {
    let page = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../docs/reference/discovery.md"
    );
    let page = std::fs::read_to_string(page).unwrap();
    let sample = page.split("```").nth(1).unwrap().strip_prefix("yaml");
    let checked = run("check --strict 0.yml", &[sample.unwrap()]);
    let services = "  legacy: addresses http://legacy:8080
  orders: addresses http://orders:8080; health check (path /actuator/health; interval 5 s; timeout 5 s)\n";
    assert!(
        checked.status == 0 && checked.out.contains(services),
        "{}",
        checked.out
    );
}

#[test]
fn bad_settings_of_discovery_are_errors_that_say_why() {
    let upstream = |keys| format!("{TEMPLATE}breakerbox.upstream: {{{keys}}}");
    for (uri, keys, reason) in [
        (
            "lb://a",
            String::new(),
            "or set breakerbox.service-template",
        ),
        ("lb://a:b", TEMPLATE.into(), "cannot be part of a host's"),
        ("lb://a", TEMPLATE.replace("{name}", "a"), "has no {name}"),
        ("lb://a", TEMPLATE.replace("8080", "0"), "no usable port"),
        ("lb://a", upstream("dns-refresh: 5"), "from 100ms to 1h"),
        (
            "lb://a",
            upstream("health-check: {path: /, interval: 2h}"),
            "from 100ms to 1h",
        ),
        ("lb://a", upstream("health-check.path: up"), "is not a path"),
        (
            "lb://a",
            upstream("health-check.path: /a b"),
            "percent-encode",
        ),
        ("lb://a", upstream("health-check.paht: /"), "unknown key"),
        ("lb://a", upstream("health-check: /up"), "takes"),
    ] {
        let (status, _, problems) = services(&[uri], &keys);
        assert!(
            status == 1 && problems.contains(reason),
            "{keys}: {problems}"
        );
    }
}

#[test]
fn errors_exit_with_1_and_say_where_they_are() {
    let yaml = route("lb://nowhere", "TokenRelay");
    let checked = run("check --json 0.yml", &[&yaml]);
    let report: Value = serde_json::from_str(&checked.out).unwrap();
    let places: Vec<_> = report["problems"]
        .as_array()
        .unwrap()
        .iter()
        .map(|p| json!([p["severity"], p["file"], p["line"]]))
        .collect();
    assert_eq!((checked.status, &report["routes"]), (1, &json!(["r"])));
    assert_eq!(
        places,
        [json!(["error", "0.yml", 3]), json!(["error", "0.yml", 5])]
    );
    for arguments in ["check 0.yml", "gateway 0.yml"] {
        let refused = run(arguments, &[&yaml]);
        let said = refused.out + &refused.err;
        assert_eq!(
            (
                refused.status,
                said.matches("0.yml:3: error").count(),
                said.matches("0.yml:5: error").count()
            ),
            (1, 1, 1),
            "{said}"
        );
    }
}

#[test]
fn a_missing_file_or_certificate_is_an_error() {
    let yaml = route("no://op", "")
        + "breakerbox: {listen: '127.0.0.1:0', tls: {certificate: absent.pem, key: absent.pem}}";
    for command in ["check", "check --json", "gateway"] {
        for (file, named) in [("absent.yml", "absent.yml"), ("0.yml", "absent.pem")] {
            let refused = run(&format!("{command} {file}"), &[&yaml]);
            assert_eq!(refused.status, 1);
            assert!(
                (refused.out + &refused.err).contains(named),
                "{command} {file}"
            );
        }
    }
}

#[test]
fn a_port_in_use_is_named_and_the_admin_port_comes_first() {
    let (traffic, admin) = (Upstream::ok().address, Upstream::ok().address);
    let yaml = route("no://op", "") + &format!("breakerbox.listen: {traffic}\n");
    let refused = run("gateway 0.yml", &[&yaml]);
    assert!(
        refused.status == 1 && refused.err.contains(&traffic.to_string()),
        "{}",
        refused.err
    );
    let refused = run(
        "gateway 0.yml",
        &[&format!("{yaml}breakerbox.admin.listen: {admin}")],
    );
    assert!(
        refused.status == 1 && refused.err.contains(&admin.to_string()),
        "{}",
        refused.err
    );
}

#[test]
fn a_wrong_call_exits_with_2() {
    for arguments in [
        "check",
        "gateway",
        "check 0.yml --unknown",
        "gateway 0.yml --log-format xml",
    ] {
        assert_eq!(run(arguments, &[""]).status, 2, "{arguments}");
    }
}

#[test]
fn completions_name_the_commands_and_their_options() {
    for shell in ["bash", "zsh", "fish"] {
        let script = run(&format!("completions {shell}"), &[]);
        assert_eq!(script.status, 0);
        assert!(
            script.out.contains("gateway") && script.out.contains("log-format"),
            "{shell}"
        );
    }
    assert_eq!(run("completions cmd", &[]).status, 2);
}

#[test]
fn a_forwarding_header_that_no_route_can_see_is_warned_of() {
    let yaml = "breakerbox.routes: [{uri: 'no://op', predicates: [Header=X-Forwarded-Proto]}]\n";
    for (trusted, is_warned) in [
        ("", true),
        ("breakerbox.trusted-proxies: [10.0.0.1]", false),
    ] {
        let checked = run("check 0.yml", &[&format!("{yaml}{trusted}")]);
        assert_eq!(
            checked.out.contains("x-forwarded-proto is removed"),
            is_warned,
            "{}",
            checked.out
        );
    }
}

#[test]
fn a_route_shows_the_filters_that_it_goes_without() {
    let file =
        crate::support::route("no://op", "CheckAuth=hush") + "breakerbox.ignore-filters: CheckAuth";
    let out = run("check 0.yml", &[&file]).out;
    assert!(
        out.contains("(without CheckAuth)") && !out.contains("hush"),
        "{out}"
    );
}
