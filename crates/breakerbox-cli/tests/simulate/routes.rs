//! A config's breakers get their routes' calls, and judge them as the gateway does.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::thread;

use serde_json::Value;

use crate::support::{Folder, figure};

/// Breakers that open at three failures in a row, and stay open.
const OWN: &str = "
breakerbox:
  listen: 127.0.0.1:0
  access-log: true
  registry.defaults: {window: 3 calls, threshold: 1, cooldown: 1h}
  fallbacks: [{path: /sorry, status: 200, body: sorry}]
  routes:
    - {id: plain, uri: 'http://UPSTREAM', predicates: [Path=/plain/**], filters: [CircuitBreaker=plain]}
    - id: listed
      uri: http://UPSTREAM
      predicates: [Path=/listed/**]
      filters: [{name: CircuitBreaker, args: {statusCodes: [404], fallbackUri: 'forward:/sorry'}}]
    - id: hasty
      uri: http://UPSTREAM
      predicates: [Path=/hasty/**]
      filters:
        - {name: CircuitBreaker, args: {timeout: 50ms, statusCodes: [404], cancelOnDisconnect: true}}
";
const BREAKERS: [&str; 3] = ["plain", "listed", "hasty"];

const SPRING: &str = "
resilience4j.circuitbreaker.configs.default: {slidingWindowSize: 3, minimumNumberOfCalls: 3}
spring.cloud.gateway.routes:
  - {id: orders, uri: 'http://127.0.0.1:1', predicates: [Path=/**], filters: [CircuitBreaker=orders]}
";

/// Ten calls alike, a second apart.
fn replay(config: &str, route: &str, status: &str, latency_ms: u64, options: &str) -> Value {
    let rows = (0..10).map(|second| format!("{second},{route},{status},{latency_ms}\n"));
    let log = format!("time,route,status,latency_ms\n{}", rows.collect::<String>());
    Folder::new()
        .with("app.yml", config.replace("UPSTREAM", "127.0.0.1:1"))
        .with("calls.csv", log)
        .total(&format!("calls.csv --config app.yml {options}"))
}

fn openings(total: &Value) -> [f64; 3] {
    BREAKERS.map(|breaker| figure(total, breaker, "openings"))
}

#[test]
fn statuses_and_time_limits_are_the_routes() {
    for (status, latency_ms, options, expected) in [
        ("503", 1, "", [1.0, 0.0, 0.0]),
        ("501", 1, "", [0.0, 0.0, 0.0]),
        ("404", 1, "", [0.0, 1.0, 1.0]),
        ("refused", 1, "", [1.0, 1.0, 1.0]),
        ("200", 51, "", [0.0, 0.0, 1.0]),
        ("200", 30_001, "", [1.0, 1.0, 1.0]),
        ("404", 1, "--failure-statuses 503", [0.0, 0.0, 0.0]),
    ] {
        let total = replay(OWN, "-", status, latency_ms, options);
        assert_eq!(openings(&total), expected, "{status} after {latency_ms} ms");
    }
}

#[test]
fn a_route_may_leave_drops_uncounted() {
    let config = OWN.replace("50ms", "5s");
    let total = replay(&config, "-", "499", 1_000, "");
    assert_eq!(openings(&total), [1.0, 1.0, 0.0]);
}

#[test]
fn a_breaker_gets_only_its_routes_calls() {
    let total = replay(OWN, "listed", "refused", 1, "--route listed");
    assert_eq!(openings(&total), [0.0, 1.0, 0.0]);
}

#[test]
fn where_the_log_names_no_route_the_path_does() {
    let run = |config: &str, path: &str| {
        let rows = (0..10).map(|second| format!("{second},refused,{path}\n"));
        let folder = Folder::new()
            .with("app.yml", config.replace("UPSTREAM", "127.0.0.1:1"))
            .with(
                "log",
                format!("time,status,path\n{}", rows.collect::<String>()),
            );
        openings(&folder.total("log --config app.yml"))
    };
    assert_eq!(run(OWN, "/listed/7?a=b"), [0.0, 1.0, 0.0]);
    assert_eq!(run(OWN, "/elsewhere"), [1.0; 3]);
    let with_plain = |predicates| OWN.replace("Path=/plain/**", predicates);
    assert_eq!(run(&with_plain("Path=/**"), "/listed/7"), [1.0, 0.0, 0.0]);
    assert_eq!(run(&with_plain("Host=a"), "/listed/7"), [1.0; 3]);
    assert_eq!(run(&with_plain("Host=a"), "/elsewhere"), [1.0, 0.0, 0.0]);
}

#[test]
fn a_breaker_gets_what_is_forwarded_to_its_route_and_sees_the_status_that_is_set_inside_it() {
    let config =
        OWN.to_owned() + "    - {id: alias, uri: 'forward:/plain/a', predicates: [Path=/alias]}";
    assert_eq!(
        openings(&replay(&config, "alias", "503", 1, "")),
        [1.0, 0.0, 0.0]
    );
    for (filters, expected) in [
        ("CircuitBreaker=plain, SetStatus=200", 0.0),
        ("SetStatus=200, CircuitBreaker=plain", 1.0),
    ] {
        let config = OWN.replace("CircuitBreaker=plain", filters);
        assert_eq!(
            openings(&replay(&config, "plain", "503", 1, ""))[0],
            expected
        );
    }
    let folder = Folder::new()
        .with("app.yml", OWN.replace("UPSTREAM", "127.0.0.1:1"))
        .with("log", "time_s,status,route\n1,200,plain");
    assert!(
        folder
            .text("log --config app.yml")
            .contains("hasty got no calls")
    );
}

#[test]
fn springs_breakers_are_those_of_check_and_have_their_time_limiter() {
    let total = replay(SPRING, "orders", "200", 1_500, "--preset none");
    let rows = total["breakers"].as_array().unwrap();
    let names = Vec::from_iter(rows.iter().map(|row| &row["name"]));
    assert_eq!(names, ["none", "orders"]);
    assert_eq!(figure(&total, "orders", "openings"), 1.0);
    let quick = replay(SPRING, "orders", "200", 900, "--breaker orders,default");
    assert_eq!(figure(&quick, "orders", "openings"), 0.0);
    assert_eq!(figure(&quick, "default (config)", "openings"), 0.0);
}

#[test]
fn a_route_that_the_gateway_refuses_does_not_stop_a_simulation() {
    let config = SPRING.replace("=orders]", "=orders, Unheard=1]");
    let total = replay(&config, "orders", "503", 1, "");
    assert_eq!(figure(&total, "orders", "openings"), 1.0);
}

/// Answers with the status that the path ends in, and never if that is `hang`.
fn upstream() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let serve = |mut stream: &TcpStream| {
        for line in BufReader::new(stream).lines().map_while(Result::ok) {
            let target = line.strip_suffix(" HTTP/1.1").unwrap_or("hang");
            if let Ok(status) = target.rsplit('/').next().unwrap().parse::<u16>() {
                _ = write!(stream, "HTTP/1.1 {status} So\r\ncontent-length: 0\r\n\r\n");
            }
        }
    };
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            thread::spawn(move || serve(&stream));
        }
    });
    address
}

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

#[test]
fn the_gateways_text_log_predicts_the_openings_that_it_made() {
    let folder = Folder::new().with("app.yml", OWN.replace("UPSTREAM", &upstream()));
    let mut command = Command::new(env!("CARGO_BIN_EXE_breakerbox"));
    command.arg("gateway");
    command.arg(folder.path("app.yml")).stderr(Stdio::piped());
    let mut gateway = Running(command.spawn().unwrap());
    let mut lines = BufReader::new(gateway.0.stderr.take().unwrap()).lines();
    let mut log = String::new();
    let mut read_until = |message: &str| loop {
        let line = lines.next().unwrap().unwrap();
        log += &format!("{line}\n");
        if line.contains(message) {
            return line;
        }
    };
    let listening = read_until("gateway listening");
    let mut words = listening.split(' ');
    let address = words.find_map(|it| it.strip_prefix("address=")).unwrap();
    // Clients get 404, 501, the fallback's 200, and then 504 and 503, none of which tells.
    for path in ["/nowhere", "/plain/501", "/listed/404", "/hasty/hang"] {
        for _ in 0..5 {
            let mut client = TcpStream::connect(address).unwrap();
            let request = format!("GET {path} HTTP/1.1\r\nhost: a\r\nconnection: close\r\n\r\n");
            client.write_all(request.as_bytes()).unwrap();
            client.read_to_end(&mut Vec::new()).unwrap();
            read_until("access: request");
        }
    }
    let made = BREAKERS.map(|breaker| {
        let opened =
            |it: &&str| it.contains(&format!("breaker={breaker} ")) && it.contains("to=open");
        log.replace('"', "").lines().filter(opened).count() as f64
    });
    assert_eq!(made, [0.0, 1.0, 1.0], "{log}");
    let report = (folder.with("gateway.log", &log)).json("gateway.log --config app.yml");
    assert_eq!(openings(&report["total"]), made, "{log}");
    assert_eq!(report["total"]["calls"], 15.0);
    let notes = report["traffic"][0]["notes"].to_string();
    assert!(notes.contains("reached no upstream: 5"), "{notes}");
    assert!(notes.contains("is unknown: 4"), "{notes}");
}
