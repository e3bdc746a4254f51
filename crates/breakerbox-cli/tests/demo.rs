//! `breakerbox demo` as a process, and the dashboard of real gateways.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(120);

fn command(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_breakerbox"));
    command.arg("demo").args(args);
    command
}

struct Demo {
    child: Child,
    lines: Receiver<String>,
    dashboard: String,
    gateway: String,
}

impl Demo {
    fn start() -> Self {
        let mut command = command(&["--port", "0", "--duration", "10m"]);
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let (output, (sender, lines)) = (
            BufReader::new(child.stdout.take().unwrap()),
            mpsc::channel(),
        );
        thread::spawn(move || {
            output
                .lines()
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(line))
        });
        let mut demo = Self {
            child,
            lines,
            dashboard: String::new(),
            gateway: String::new(),
        };
        demo.dashboard = address_in(&demo.wait_for("Dashboard"));
        demo.gateway = address_in(&demo.wait_for("Gateway"));
        demo
    }

    /// The next line with these words, however they are spaced.
    #[track_caller]
    fn wait_for(&self, words: &str) -> String {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let line = self
                .lines
                .recv_timeout(deadline.saturating_duration_since(Instant::now()));
            let line = line
                .expect(words)
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" ");
            if line.contains(words) {
                return line;
            }
        }
    }

    fn flip(&self, name: &str, broken: bool) {
        let body = format!(r#"{{"name": "{name}", "broken": {broken}}}"#);
        assert_eq!(ask(&self.dashboard, "POST /dashboard/switch", &body).0, 200);
    }
}

impl Drop for Demo {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

fn address_in(line: &str) -> String {
    let address = line.split('/').nth(2).unwrap();
    assert!(address.starts_with("127.0.0.1:"), "{line}");
    address.to_owned()
}

fn ask(address: &str, request: &str, body: &str) -> (u16, String) {
    let mut socket = TcpStream::connect(address).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let length = body.len();
    let head = format!(
        "{request} HTTP/1.1\r\nhost: {address}\r\nconnection: close\r\ncontent-length: {length}"
    );
    socket
        .write_all(format!("{head}\r\n\r\n{body}").as_bytes())
        .unwrap();
    let mut reply = String::new();
    socket.read_to_string(&mut reply).unwrap();
    let (head, body) = reply.split_once("\r\n\r\n").unwrap();
    (
        head["HTTP/1.1 ".len()..][..3].parse().unwrap(),
        body.to_owned(),
    )
}

#[test]
fn an_outage_comes_and_goes_by_itself() {
    let demo = Demo::start();
    assert!(
        ask(&demo.dashboard, "GET /", "")
            .1
            .contains("<title>breakerbox</title>")
    );
    demo.wait_for("orders upstream breaks");
    demo.wait_for("orders closed -> open (failure rate), next probe in 3.0 s");
    demo.wait_for("orders upstream is mended");
    demo.wait_for("orders half-open -> closed (probes succeeded)");
}

#[test]
fn the_viewer_breaks_mends_and_overrules() {
    let demo = Demo::start();
    assert_eq!(
        ask(&demo.gateway, "GET /accounts", ""),
        (200, "accounts answers 200 OK\n".into())
    );
    demo.flip("store", true);
    demo.wait_for("store closed -> open (evidence)");
    assert_eq!(
        ask(&demo.gateway, "GET /browsing", ""),
        (200, r#"{"results": []}"#.into())
    );
    let data = ask(&demo.dashboard, "GET /status?cards=1", "").1;
    assert!(
        data.contains(r#"{"name":"store","broken":true,"label":"Mend store"}"#),
        "{data}"
    );
    demo.flip("store", false);
    demo.wait_for("store half-open -> closed");

    demo.flip("payments", true);
    demo.wait_for("payments closed -> open (failure rate)");

    ask(
        &demo.dashboard,
        "POST /actuator/circuitbreakers/accounts",
        r#"{"updateState": "FORCE_OPEN"}"#,
    );
    demo.wait_for("accounts closed -> forced-open (mode changed)");
    assert_eq!(ask(&demo.gateway, "GET /accounts", "").0, 503);
}

#[test]
fn it_takes_another_port_and_stops_in_time() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    for duration in ["0.2", "200ms"] {
        let output = command(&["--port", &port, "--duration", duration])
            .output()
            .unwrap();
        assert!(
            output.status.success() && output.stderr.is_empty(),
            "{output:?}"
        );
        let text = String::from_utf8(output.stdout).unwrap();
        assert!(!address_in(&text).ends_with(&format!(":{port}")));
        assert!(text.contains(&format!("port {port} is not free")), "{text}");
        assert!(text.contains("succeeded  failed  rejected"), "{text}");
    }
}

#[test]
fn a_wrong_duration_is_explained() {
    for duration in ["soon", "-5s", "-1", "NaN", "1e99", ""] {
        let output = command(&["--port=0", &format!("--duration={duration}")])
            .output()
            .unwrap();
        assert_eq!(output.status.code(), Some(2), "{duration}");
        assert!(String::from_utf8_lossy(&output.stderr).contains("such as 30s"));
    }
}

#[test]
#[ignore = "needs Chromium and npm packages; .ci/dashboard runs it"]
fn a_viewer_overloads_a_service_in_chromium() {
    let demo = Demo::start();
    // By then the limit has seen what is usual.
    demo.wait_for("orders upstream breaks");
    let dashboard = format!("http://{}/", demo.dashboard);
    run_in_chromium("demo.test.js", "DASHBOARD", &dashboard);
}

#[test]
#[cfg(unix)]
#[ignore = "needs Chromium, npm packages and redis-server; .ci/dashboard runs it"]
fn a_viewer_watches_gateways_and_their_fleet_in_chromium() {
    run_in_chromium(
        "gateway.test.js",
        "BREAKERBOX",
        env!("CARGO_BIN_EXE_breakerbox"),
    );
}

#[test]
#[ignore = "needs Chromium and npm packages; .ci/dashboard runs it"]
fn the_pages_figures_equal_what_clients_received_in_chromium() {
    run_in_chromium(
        "clients.test.js",
        "BREAKERBOX",
        env!("CARGO_BIN_EXE_breakerbox"),
    );
}

fn run_in_chromium(file: &str, variable: &str, value: &str) {
    let node = Command::new("node")
        .args(["--test-reporter=spec", &format!("browser-tests/{file}")])
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../breakerbox-admin"))
        .env(variable, value)
        .status();
    assert!(node.expect("node is on the PATH").success());
}

#[test]
#[ignore = "needs promtool; .ci/dashboard runs it"]
fn promtool_accepts_the_gateways_scrape() {
    let demo = Demo::start();
    demo.flip("store", true);
    demo.wait_for("store half-open -> open");
    let scrape = ask(&demo.dashboard, "GET /actuator/prometheus", "").1;
    for series in [
        r#"resilience4j_circuitbreaker_calls_seconds_sum{kind="failed",name="store"}"#,
        r#"breakerbox_gateway_requests_total{route="browsing",status="200"}"#,
        r#"breakerbox_gateway_request_duration_seconds_count{route="browsing"}"#,
        r#"breakerbox_gateway_fallbacks_total{route="browsing"}"#,
        r#"breakerbox_gateway_limit_refusals_total{route="browsing"}"#,
        r#"breakerbox_gateway_retries_total{route="browsing"}"#,
        r#"breakerbox_gateway_reloads_total{result="applied"}"#,
    ] {
        assert!(scrape.contains(series), "{series} is not in:\n{scrape}");
    }
    let mut promtool = Command::new("promtool");
    let promtool = promtool
        .args(["check", "metrics"])
        .stdin(Stdio::piped())
        .spawn();
    let mut promtool = promtool.expect("promtool is on the PATH");
    promtool
        .stdin
        .take()
        .unwrap()
        .write_all(scrape.as_bytes())
        .unwrap();
    assert!(promtool.wait().unwrap().success());
}
