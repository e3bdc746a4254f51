//! The simulator, given the gateway's log and config, predicts what the gateway did.

use std::fs;
use std::time::Duration;

use breakerbox_test_servers::wait_every;
use serde_json::Value;

use crate::support::{Gateway, Refusing, Upstream, command, reply};

/// Each route meets another incident. No circuit closes again, so nothing depends on the machine's speed.
const CONFIG: &str = "
breakerbox:
  access-log: true
  trusted-proxies: [127.0.0.1]
  registry.defaults: {window: 5 calls, threshold: 1, cooldown: 1h}
  breakers.each: {window: 4 calls, threshold: 0.5, cooldown: 1h}
  upstream.instance-breaker.cooldown: 1h
  services:
    one: [WELL, SICK]
    two: [WELL, SICK]
    three: [WELL, DEAD]
  routes:
    - {id: endpoint, uri: WELL, predicates: [Path=/endpoint/**], filters: [CircuitBreaker=endpoint]}
    - {id: client, uri: WELL, predicates: [Path=/client/**], filters: [CircuitBreaker=client]}
    - {id: outage, uri: WELL, predicates: [Path=/outage/**], filters: [CircuitBreaker=outage]}
    - {id: once, uri: WELL, predicates: [Path=/once/**], filters: [Retry=2, CircuitBreaker=once]}
    - {id: each, uri: FICKLE, predicates: [Path=/each/**], filters: [Retry=2, CircuitBreaker=each]}
    - {id: instance, uri: 'lb://one', predicates: [Path=/instance/**], filters: [CircuitBreaker=instance]}
    - {id: retried, uri: 'lb://two', predicates: [Path=/retried/**], filters: [CircuitBreaker=retried, Retry=1]}
    - {id: moved, uri: 'lb://three', predicates: [Path=/moved/**], filters: [CircuitBreaker=moved]}
";

/// The openings of a route's circuit, of its endpoints and of its instances, with its service's name.
const EXPECTED: [(&str, &str, [usize; 3]); 8] = [
    ("endpoint", "-", [0, 1, 0]),
    ("client", "-", [0, 0, 0]),
    ("outage", "-", [1, 0, 0]),
    ("once", "-", [0, 0, 0]),
    ("each", "-", [1, 0, 0]),
    ("instance", "one", [0, 0, 1]),
    ("retried", "two", [0, 0, 1]),
    ("moved", "three", [0, 0, 1]),
];

/// Waits for the request's line, so that the log has the requests in the order in which they were judged.
fn ask(gateway: &Gateway, client: u8, path: &str) {
    let lines = || gateway.log().matches("::access").count();
    let before = lines();
    let client = format!("x-forwarded-for: 10.0.0.{client}");
    gateway.ask(&format!("GET {path}"), &[&client]);
    let logged = format!("{path} is logged");
    wait_every(Duration::from_millis(1), &logged, || lines() > before);
}

fn simulate(gateway: &Gateway, options: &[&str]) -> Value {
    let log = gateway.file.with_extension("log");
    fs::write(&log, gateway.log()).unwrap();
    let mut command = command();
    command.args(["simulate", "--json", "--preset=none"]);
    command.args(options).arg("--config").arg(&gateway.file);
    let output = command.arg(log).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice::<Value>(&output.stdout).unwrap()["total"]["breakers"].take()
}

#[test]
fn the_log_of_an_incident_replays_to_the_same_openings() {
    let well = Upstream::new(|request, _, wire| {
        let is_broken = request.line.contains("broken") || request.line.contains("?fail");
        wire.write(reply(if is_broken { 500 } else { 200 }, ""));
    });
    let fickle = Upstream::new(|_, number, wire| _ = wire.write(reply([500, 200][number % 2], "")));
    let (sick, dead) = (Upstream::answering(500, ""), Refusing::new());
    let config = (CONFIG.replace("WELL", &format!("'{well}'")))
        .replace("FICKLE", &format!("'{fickle}'"))
        .replace("SICK", &format!("'{sick}'"))
        .replace("DEAD", &format!("'{dead}'"));
    let gateway = Gateway::start(config);
    for round in 0..30 {
        ask(&gateway, 1, &format!("/endpoint/orders/{round}"));
        ask(&gateway, 1, "/endpoint/users");
        ask(&gateway, 2, "/client/orders");
        ask(
            &gateway,
            1,
            ["/outage/a", "/outage/a?fail"][usize::from(round >= 8)],
        );
        for path in ["/instance/a", "/retried/a", "/moved/a"] {
            ask(&gateway, 1, path);
        }
        // These come in bursts, each of which would open a plain breaker.
        for _ in 0..6 * usize::from(round % 10 == 9) {
            ask(&gateway, 1, &format!("/endpoint/broken/{round}"));
            ask(&gateway, 3, "/client/orders?fail");
        }
    }
    // A breaker inside `Retry` counts one failure of each request, also if a retry then succeeds.
    for path in ["/once/broken", "/each/a"].repeat(4) {
        ask(&gateway, 1, path);
    }

    let log = gateway.log();
    let events = Vec::from_iter(log.lines().flat_map(serde_json::from_str::<Value>));
    let opened = events.iter().filter(|it| it["to"] == "open");
    let opened = Vec::from_iter(opened.map(|it| it["breaker"].as_str().unwrap()));
    let rows = simulate(&gateway, &[]);
    let row = |name: &str| {
        rows.as_array()
            .unwrap()
            .iter()
            .find(|it| it["name"] == name)
            .unwrap()
    };
    for (route, service, expected) in EXPECTED {
        let starting = |start: String| opened.iter().filter(|it| it.starts_with(&start)).count();
        let made = [
            opened.iter().filter(|it| **it == route).count(),
            starting(format!("{route} ")),
            starting(format!("{service}@")),
        ];
        assert_eq!(made, expected, "the gateway, on {route}");
        let replayed = ["openings", "endpoint_openings", "instance_openings"]
            .map(|field| row(route)[field].as_f64().unwrap() as usize);
        assert_eq!(replayed, made, "the replay, on {route}");
        assert_eq!(row(route)["good_refused"], 0.0, "{route}");
        assert_eq!(row(route)["unknown_let_through"], 0.0, "{route}");
    }
    assert_eq!(
        row("endpoint")["endpoints_cut_off"][0],
        "GET /endpoint/broken/{id}"
    );
    assert_eq!(row("outage")["unknown_refused"], 17.0);

    // A plain breaker would have opened for the one client.
    let rows = simulate(
        &gateway,
        &["--route=client", "--breaker=client", "--library"],
    );
    assert_eq!(rows[1]["openings"], 1.0);
}
