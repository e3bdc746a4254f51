//! Logs as servers write them. The lines follow those of nginx 1.22, Caddy 2.11, Traefik 3.7 and
//! HAProxy 2.6, Envoy's manual, and the source of Istio and Kong.

use serde_json::{Value, json};

use crate::support::{Folder, figure};

/// A call of a log that starts on 14 March 2026 at 09:26:00 UTC. Times are in milliseconds.
struct Call {
    start: u64,
    latency: u64,
    status: u16,
    path: &'static str,
}

impl Call {
    fn end(&self) -> u64 {
        self.start + self.latency
    }

    fn seconds(&self) -> String {
        format!("{:.3}", self.latency as f64 / 1e3)
    }

    fn common(&self, at: u64) -> String {
        let (time, path, status) = (local(at), self.path, self.status);
        format!("::1 - ann [{time}] \"GET {path}?a=/b HTTP/1.1\" {status} 2")
    }

    fn combined(&self, at: u64) -> String {
        self.common(at) + r#" "1.234" "say \"hi\" 9.999 rt=9""#
    }

    /// As Caddy and Envoy write it.
    fn status_or_zero(&self) -> u16 {
        if self.status == 499 { 0 } else { self.status }
    }
}

fn local(at: u64) -> String {
    format!("14/Mar/2026:09:26:{:02} +0000", at / 1_000)
}

fn iso(at: u64) -> String {
    format!("2026-03-14T09:26:{:02}.{:03}Z", at / 1_000, at % 1_000)
}

fn epoch(at: u64) -> String {
    format!("{}.{:03}", 1_773_480_360 + at / 1_000, at % 1_000)
}

/// Four calls a second, to two dependencies in turn. From 10 s orders hang for 20 s, and clients leave
/// after 2 s. Later, users fail for 5 s. Starts and ends both fall on even quarters of a second.
fn log(line: impl Fn(&Call) -> String) -> String {
    let call = |index: u64| {
        let path = ["/orders/7", "/users/7"][index as usize % 2];
        let (status, latency) = match (index, path) {
            (40..120, "/orders/7") => (499, 2_000),
            (160..180, "/users/7") => (503, 0),
            _ => (200, 0),
        };
        let start = index * 250;
        Call {
            start,
            latency,
            status,
            path,
        }
    };
    (0..200).map(|index| line(&call(index)) + "\n").collect()
}

fn clean() -> String {
    let row = |c: &Call| format!("{},{},{},{}", epoch(c.start), c.status, c.latency, c.path);
    format!("time,status,latency_ms,path\n{}", log(row))
}

fn folder(file: impl AsRef<[u8]>) -> Folder {
    let config = "breakerbox.breakers.three: {window: 3 calls, threshold: 1}";
    Folder::new().with("log", file).with("app.yml", config)
}

fn total(file: impl AsRef<[u8]>, options: &str) -> Value {
    folder(file).total(&format!("log --config app.yml {options}"))
}

#[track_caller]
fn assert_like_clean(file: &str, options: &str) {
    for only in ["", "--path /orders/**"] {
        let actual = total(file, &format!("{options} {only}"));
        assert_eq!(actual, total(clean(), only), "{only}: {}", &file[..400]);
    }
}

#[track_caller]
fn assert_notes(file: &str, options: &str, notes: &[&str]) {
    let text = folder(file).text(&format!("log {options}"));
    assert!(notes.iter().all(|note| text.contains(note)), "{text}");
}

fn nginx_json(c: &Call) -> String {
    json!({
        "time_local": local(c.end()), "msec": epoch(c.end()), "request": format!("GET {} HTTP/1.1", c.path),
        "status": c.status.to_string(), "request_time": c.seconds(), "upstream": {"status": "-"},
    })
    .to_string()
}

fn caddy(c: &Call) -> String {
    let (ts, duration) = (epoch(c.end()), c.seconds());
    let request = json!({"uri": c.path, "headers": {"Date": ["today"]}});
    let line = |logger: &str, rest: &str| {
        let status = c.status_or_zero();
        format!(
            r#"{{"ts":{ts},"logger":"{logger}","request":{request},"duration":{duration},"status":{status}{rest}}}"#
        )
    };
    line("http.log.error", "") + "\n" + &line("http.log.access.log0", r#","size":0"#)
}

#[test]
fn a_hang_that_clients_leave_is_failing_and_opens_the_circuit() {
    let total = total(clean(), "--path /orders/**");
    assert_eq!(total["calls"], 100.0);
    assert_eq!(total["failed_calls"], 40.0);
    assert_eq!(figure(&total, "none", "failed_let_through"), 40.0);
    assert_eq!(figure(&total, "three", "openings"), 1.0);
}

#[test]
fn clients_that_leave_within_the_usual_time_are_no_failures() {
    let run = |left_after: u64, options| {
        let row = |second| match second {
            ..30 => format!("{second},200,800\n"),
            _ => format!("{second},499,{left_after}\n"),
        };
        let rows: String = (0..90).map(row).collect();
        let total = total(format!("time,status,latency_ms\n{rows}"), options);
        let failed = total["failed_calls"].as_f64().unwrap();
        (failed, figure(&total, "three", "openings"))
    };
    assert_eq!(run(700, ""), (0.0, 0.0));
    assert_eq!(run(900, ""), (60.0, 1.0));
    assert_eq!(run(900, "--failure-statuses 5xx"), (60.0, 1.0));
    assert_eq!(run(700, "--failure-statuses 499"), (60.0, 1.0));
}

#[test]
fn without_durations_clients_that_leave_are_failures() {
    for file in [log(|c| c.common(c.end())), log(|c| c.combined(c.end()))] {
        assert_eq!(total(&file, "")["failed_calls"], 50.0);
        assert_eq!(total(&file, "--failure-statuses 5xx")["failed_calls"], 10.0);
        assert_notes(
            &file,
            "",
            &["times from", "no latencies", "lack of a duration: 40"],
        );
    }
}

#[test]
fn a_duration_may_be_appended_to_the_combined_format() {
    let row = |c: &Call| format!("{},{},{},{}", c.end() / 1_000, c.status, c.latency, c.path);
    let by_ends = format!("time,status,latency_ms,path\n{}", log(row));
    let by_ends = total(by_ends, "--logged-at end");
    let nginx = |tail: &str| log(|c| c.combined(c.end()) + &tail.replace('T', &c.seconds()));
    let common = log(|c| format!("{} {}", c.common(c.end()), c.seconds()));
    for (file, options) in [
        (common, ""),
        (nginx(" T"), ""),
        (nginx(" T 0.000, 0.000 ."), ""),
        (nginx(" 0.000 T"), ""),
        (nginx(" 1773480360.000 T"), ""),
        (nginx(" [T]"), ""),
        (nginx(" Ts"), ""),
        (nginx(" urt=T"), ""),
        (nginx(" rt=T, urt=0.000"), ""),
        (nginx(" connect_time: 0.000 request_time: T"), ""),
        (nginx(" upstream_response_time=\"0.000, T : -\""), ""),
        (nginx(" T").replacen(" 0.000\n", " -\n", 1), ""),
        (
            nginx(" T")
                .replace("14/Mar/2026:", "2026-03-14T")
                .replace(" +0000", "+00:00"),
            "",
        ),
        (nginx(" \"10.0.0.1\" \"T\""), ""),
        (nginx(" 512 T [orders-80] [] 10.0.0.1:80 2 0.000 200"), ""),
        (nginx(" \"-\" uct=\"7.000\" rt=T urt=\"8.000\""), ""),
        (nginx(" took=T"), "--latency-unit s --logged-at end"),
    ] {
        assert_eq!(total(&file, options), by_ends, "{}", &file[..200]);
    }
    let apache = log(|c| format!("{} {}", c.combined(c.start), c.latency * 1_000));
    assert_like_clean(&apache, "--latency-unit us");
    assert_like_clean(
        &log(|c| format!("{} {}ms", c.combined(c.start), c.latency)),
        "",
    );
    folder(apache).assert_refuses("log", 1, &["row 1", "--latency-unit"]);
}

#[test]
fn json_is_read_by_each_servers_customs() {
    let envoy = |c: &Call| {
        let call = json!({"start_time": iso(c.start), "response_code": c.status_or_zero(),
            "duration": c.latency, "x-envoy-origin-path": c.path, "response_flags": "-"});
        let tcp =
            json!({"start_time": iso(c.start), "response_code": 0, "x-envoy-origin-path": null});
        format!("{call}\n{tcp}")
    };
    let gateway = |c: &Call| {
        let warning = json!({"timestamp": iso(c.start), "error": "timeout", "route": "a"});
        // A fallback has answered, and its body took a while.
        let call = json!({"timestamp": iso(c.end() + 77), "target": "breakerbox_gateway::access",
            "path": c.path, "complete": true, "status": if c.status == 499 { 499 } else { 200 },
            "upstream": if c.status == 200 { "200" } else { "failed" },
            "headers_ms": c.latency as f64, "duration_ms": c.latency as f64 + 77.0});
        format!("{warning}\n{call}")
    };
    let other = |c: &Call| {
        let http = json!({"url": format!("https://shop{}", c.path), "response": {"status_code": c.status}});
        json!({"@timestamp": iso(c.end()), "http": http, "elapsed_us": c.latency * 1_000})
            .to_string()
    };
    for file in [
        log(nginx_json),
        log(caddy),
        log(envoy),
        log(gateway),
        log(other),
    ] {
        assert_like_clean(&file, "");
    }
    assert_like_clean(&log(other).replace('/', "\\/"), "");
    let renamed = log(other).replace("status_code", "n").replace("url", "to");
    assert_like_clean(
        &renamed,
        "--status-column http.response.n --path-column http.to",
    );
}

/// `ending` is the timers, the status, the size, the cookies and the state.
fn haproxy(at: u64, server: &str, ending: &str, path: &str) -> String {
    let time = format!("14/Mar/2026:09:26:{:02}.{:03}", at / 1_000, at % 1_000);
    format!(
        r#"10.0.0.7:38456 [{time}] web shop/{server} {ending} 1/1/0/0/0 0/0 "GET {path} HTTP/1.1""#
    )
}

fn traefik_json(c: &Call) -> Value {
    json!({"ClientAddr": "10.0.0.7:53198", "ClientHost": "10.0.0.7", "DownstreamStatus": c.status,
        "Duration": c.latency * 1_000_000, "OriginDuration": 0, "OriginStatus": c.status, "RequestMethod": "GET",
        "RequestPath": c.path, "RouterName": "shop@file", "ServiceAddr": "10.0.1.1:80", "ServiceName": "shop@file",
        "StartLocal": iso(c.start), "StartUTC": iso(c.start), "level": "info", "time": iso(c.end() / 1_000 * 1_000)})
}

fn traefik_common(c: &Call, server: &str) -> String {
    let start = c.common(c.start);
    format!(
        r#"{start} "-" "-" 7 "shop@file" "{server}" {}ms"#,
        c.latency
    )
}

/// `details` are those that Istio adds after the flags.
fn envoy_text(c: &Call, flags: &str, details: &str) -> String {
    let (time, path, status, took) = (iso(c.start), c.path, c.status_or_zero(), c.latency);
    format!(
        r#"[{time}] "GET {path} HTTP/2" {status} {flags} {details}0 2 {took} - "10.0.0.7" "say "hi" 1" "7f" "shop" "10.0.1.1:80""#
    )
}

fn kong(c: &Call) -> Value {
    json!({"started_at": 1_773_480_360_000 + c.start, "client_ip": "10.0.0.7", "upstream_status": "",
        "request": {"method": "GET", "uri": c.path, "url": format!("http://shop:8000{}", c.path)},
        "response": {"status": c.status}, "latencies": {"kong": 0, "proxy": c.latency, "request": c.latency},
        "route": {"name": "shop", "created_at": 1_700_000_000}, "service": {"path": "/v1"}, "tries": [{"port": 80}]})
}

#[test]
fn known_proxies_need_no_options() {
    let haproxy = |c: &Call| {
        let ending = match c.status {
            499 => format!("0/0/0/-1/{} 400 206 - - CH--", c.latency),
            // The body takes a while.
            status => format!("0/0/0/{}/9000 {status} 116 - - ----", c.latency),
        };
        haproxy(c.start, "a", &ending, c.path)
    };
    let in_syslog = |c: &Call| {
        let line = haproxy(c).replace(" \"GET", " {a #22b#22 c} \"GET");
        format!("<134>Mar 14 09:26:00 haproxy[11315]: {line}")
    };
    let istio = |c: &Call| {
        envoy_text(c, "-", r#"via_upstream - "-" "#)
            + " outbound|80||shop 10.0.0.7:4000 10.96.0.1:80 10.0.0.7:4001 - default"
    };
    let gateway = |c: &Call| {
        format!(
            r#"{}  INFO breakerbox_gateway::access: request id="7f" client=::1 method="GET" path="{}" status={} upstream={2} complete=true headers_ms={3}.0 duration_ms={3}.0"#,
            iso(c.end()),
            c.path,
            c.status,
            c.latency
        )
    };
    for (name, file) in [
        ("HAProxy's", log(haproxy)),
        ("HAProxy's", log(in_syslog)),
        ("Traefik's", log(|c| traefik_json(c).to_string())),
        (
            "Traefik's",
            log(|c| traefik_common(c, "http://10.0.1.1:80")),
        ),
        ("Envoy's", log(|c| envoy_text(c, "-", ""))),
        ("Istio's", log(istio)),
        ("Kong's", log(|c| kong(c).to_string())),
        ("the gateway's", log(gateway)),
    ] {
        assert_like_clean(&file, "");
        let text = folder(file).text("log");
        assert!(text.contains(name) && !text.contains("warning"), "{text}");
    }
}

#[test]
fn a_proxys_own_replies_are_not_the_upstreams() {
    let call = |status| Call {
        start: 0,
        latency: 0,
        status,
        path: "/a",
    };
    let traefik = |status| {
        let mut line = traefik_json(&call(status));
        line["OriginStatus"] = 0.into();
        line.to_string()
    };
    let unserved = |ending: &str| haproxy(0, "<NOSRV>", &format!("0/-1/-1/-1/0 {ending}"), "/a");
    let kong = kong(&call(429)).to_string();
    // Each has the calls that are played, the failing ones among them, and the unknown ones.
    for (lines, expected) in [
        (vec![traefik(503), traefik(403)], [1.0, 0.0, 1.0]),
        (
            [503, 403].map(|it| traefik_common(&call(it), "-")).to_vec(),
            [1.0, 0.0, 1.0],
        ),
        (
            ["503 217 - - SC--", "403 192 - - PR--"]
                .map(unserved)
                .to_vec(),
            [1.0, 1.0, 0.0],
        ),
        (
            ["UO", "UF,UO", "UH", "RL"]
                .map(|it| envoy_text(&call(503), it, ""))
                .to_vec(),
            [3.0, 2.0, 1.0],
        ),
        (
            vec![kong.replace("\"proxy\":0", "\"proxy\":-1"), kong],
            [1.0, 0.0, 0.0],
        ),
    ] {
        let total = total(lines.join("\n"), "");
        let [calls, failed] = ["calls", "failed_calls"].map(|it| total[it].as_f64().unwrap());
        let unknown = figure(&total, "none", "unknown_let_through");
        assert_eq!([calls, failed, unknown], expected, "{lines:?}");
    }
}

#[test]
fn a_unit_that_nothing_tells_gets_a_warning() {
    let json = r#"{"ts":1773480360,"status":200,"duration":1473615}"#;
    for (file, option) in [
        (json, "--latency-unit"),
        ("time,status,latency\n1773480360,200,12", "--latency-unit"),
        ("time,status\n1500,200", "--time-unit"),
    ] {
        assert_notes(file, "", &["warning", option]);
        let text = folder(file).text(&format!("log {option} ns"));
        assert!(!text.contains("warning"), "{text}");
    }
}

#[test]
fn what_collectors_put_around_a_line_changes_nothing() {
    let nginx = |c: &Call| c.combined(c.end()) + " " + &c.seconds();
    for line in [&nginx as &dyn Fn(&Call) -> String, &nginx_json] {
        let docker = |c: &Call| json!({"log": line(c) + "\n", "stream": "stdout", "time": iso(0)});
        let journal = |c: &Call| json!({"__REALTIME_TIMESTAMP": "1", "MESSAGE": line(c)});
        for file in [
            log(|c| docker(c).to_string()),
            log(|c| journal(c).to_string()),
        ] {
            assert_eq!(total(file, ""), total(log(line), ""));
        }
    }
}

#[test]
fn what_could_mislead_gets_a_warning() {
    let changing = log(|c| match c.start {
        ..20_000 => c.combined(c.end()),
        _ => nginx_json(c),
    });
    assert_notes(&changing, "", &["warning: over a third"]);
    assert_notes(&clean(), "log", &["warning: each log was played by itself"]);
    let routes = "time_s,status,latency_ms,route\n1,200,1,a\n2,200,,b";
    assert_notes(
        routes,
        "",
        &["warning: the log has several routes", "end at once: 1"],
    );
    assert!(!folder(routes).text("log --route a").contains("warning"));
}

#[test]
fn a_row_may_have_any_number_of_keys() {
    let keys: String = (0..1_100).map(|key| format!("\"a{key}\":1,")).collect();
    let line = format!("{{{keys}\"ts\":1773480360,\"status\":503}}");
    assert_eq!(total(line, "")["failed_calls"], 1.0);
}

#[test]
fn lines_that_are_not_requests_are_counted() {
    let noise = "starting\n{\"msec\":1,\"status\":\"ready\"}\n[1,2]\n";
    let file = format!("{noise}{}{{\"msec\":\"17", log(nginx_json));
    assert_like_clean(&file, "");
    assert_notes(
        &file,
        "",
        &[
            "not requests: 3, the first at row 1",
            "in another format: 1, the first at row 204",
        ],
    );
    let prefixed = log(|c| format!("web-1  | {}\r", nginx_json(c)));
    assert_like_clean(&format!("\u{feff}{prefixed}"), "");
    let error = "2026/03/14 09:26:00 [error] 7#7: *1 connect() failed";
    let file = log(|c| format!("{}\n{error}", c.combined(c.end())));
    assert_notes(
        &file,
        "",
        &["200 calls", "requests: 200, the first at row 2"],
    );
}

#[test]
fn nginx_may_write_two_durations_or_one_for_each_attempt() {
    let with = |keys: &str| log(|c| nginx_json(c).replace("\"request_time\":\"", keys));
    assert_like_clean(&with(r#""duration":"9.000","request_time":""#), "");
    assert_like_clean(&with(r#""upstream_response_time":"-, 0.000 : "#), "");
}

#[test]
fn what_comes_first_does_not_decide_how_requests_are_read() {
    let greeting = "{\"time\":\"2026-03-14T09:26:00Z\",\"status\":\"ok\"}\n";
    let errors = "2026/03/14 09:26:00 [error] 7#7: *1 connect() failed, server: a\n".repeat(2_000);
    // Truncating a log that is open leaves zeros, and so does a scanner in nginx's error lines.
    let zeros = "\0".repeat(100);
    for requests in [
        log(nginx_json),
        log(|c| c.combined(c.end()) + " " + &c.seconds()),
    ] {
        let expected = total(&requests, "");
        for start in [greeting, &errors, &zeros] {
            assert_eq!(total(format!("{start}{requests}"), ""), expected, "{start}");
        }
    }
    // As `jq` prints 0.000.
    assert_like_clean(&log(caddy).replace(":0.000,", ":0,"), "");
}

#[test]
fn no_one_request_stops_the_run() {
    let file = log(|c| c.combined(c.end()));
    for odd in [
        file.replacen("say", "a,time,status,b", 1),
        file.replacen(" 200 ", " 009 ", 1),
        file.replacen(" 200 ", " 999 ", 1),
    ] {
        let total = total(&odd, "");
        assert_eq!(total["calls"], 200.0);
        assert_eq!(total["failed_calls"], 50.0);
    }
}

#[test]
fn requests_in_a_second_format_are_told_from_other_lines() {
    let file = log(|c| match c.start {
        ..30_000 => c.combined(c.end()),
        _ => nginx_json(c),
    });
    assert_notes(&file, "", &["another format: 80, the first at row 121"]);
}

#[test]
fn bytes_that_are_not_utf8_lose_no_request() {
    let line = b"{\"ts\":1,\"status\":503,\"agent\":\"caf\xe9\"}\n";
    assert_eq!(total(line.repeat(2), "")["failed_calls"], 2.0);
}

#[test]
fn a_json_file_is_a_log_unless_it_has_phases() {
    let scenario = r#"{"version": 1, "phases": [{"duration": "2s"}]}"#;
    let folder = Folder::new()
        .with("a.json", log(caddy))
        .with("b.json", scenario)
        .with("c.json", "[\n  {\n    \"status\": 200\n  }\n]");
    folder.assert_refuses("c.json", 1, &["on one line"]);
    assert_eq!(folder.total("a.json")["calls"], 200.0);
    assert_eq!(folder.total("b.json")["duration_s"], 2.0);
}

#[test]
fn paths_are_matched_as_routes_match_them() {
    let paths = "/a/1 /a/1/ //a/./1?x=/b /%61/1 http://h/a/1 /a/1/2 /ab/1 /b?/a/1 *";
    let rows = paths.split(' ').map(|path| format!("1,200,{path}\n"));
    let file = format!("time,status,url\n{}", rows.collect::<String>());
    assert_eq!(total(&file, "--path /a/{id}")["calls"], 5.0);
    assert_eq!(total(&file, "--path /a/** --path /b")["calls"], 7.0);
}

#[test]
fn what_cannot_be_played_is_refused() {
    let text = "2026-03-14T09:26:00Z  INFO breakerbox_gateway: gateway listening";
    let envoy_text =
        "[2026-03-14T09:26:00.000Z] \"- - -\" 0 - 5 5 30 - \"-\" \"-\" \"-\" \"-\" \"10.0.0.1:80\"";
    let envoy_keys = r#"{"start_time":1,"response_code":200,"duration":"0.030"}"#;
    let long = format!("{}\n{}", log(caddy), "x".repeat(17 << 20));
    let deep = format!("{}1{}", "{\"a\":".repeat(5_000), "}".repeat(5_000));
    for (file, options, words) in [
        (text, "", &["access-log: true"][..]),
        ("{\"at\":1,\"how\":200}", "", &["--time-column"]),
        (envoy_text, "", &["no calls", "not requests: 1"]),
        (envoy_keys, "", &["--latency-unit"]),
        (&deep, "", &["no request"]),
        (
            "{\"ts\":1,\"status\":200}\n{\"ts\":2,\"status\":7}",
            "",
            &["row 2", "\"7\""],
        ),
        (&long, "", &["row 402", "16 MB"]),
        (
            &log(caddy),
            "--path /none",
            &["no calls", "--path or --route: 200"],
        ),
        (&log(caddy), "--route orders", &["--route-column", "--path"]),
        ("time,status\n1,200", "--path /a", &["--path-column"]),
    ] {
        folder(file).assert_refuses(&format!("log {options}"), 1, words);
    }
    folder("").assert_refuses("log --path /**/a", 2, &["** before its end"]);
    folder("").assert_refuses("outage --path /a", 2, &["no log"]);
}
