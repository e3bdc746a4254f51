//! A log with clients, paths or instances is judged as the gateway judges, and refused requests are unknown.

use serde_json::{Value, json};

use crate::support::{Folder, figure};

/// Fifty calls a second for a minute. `row` gets a call's number, and whether it is in the middle third.
fn csv(header: &str, row: impl Fn(u64, bool) -> String) -> Folder {
    let row = |call| {
        format!(
            "{},{}\n",
            call * 20,
            row(call, (1_000..2_000).contains(&call))
        )
    };
    let rows: String = (0..3_000).map(row).collect();
    Folder::new().with("log", format!("time_ms,{header}\n{rows}"))
}

fn status(fails: bool) -> u16 {
    if fails { 500 } else { 200 }
}

/// Whether the circuit, any endpoint and any instance opened.
fn opened(folder: &Folder, options: &str) -> [bool; 3] {
    let total = folder.total(&format!("log --preset default {options}"));
    ["openings", "endpoint_openings", "instance_openings"]
        .map(|field| figure(&total, "default", field) > 0.0)
}

#[test]
fn a_failure_is_charged_to_the_smallest_part_that_explains_it() {
    for (column, names, expected) in [
        ("path", ["/a", "/b", "/broken"], [false, true, false]),
        ("client", ["10.0.0.1", "ann", "10.0.0.3"], [false; 3]),
        ("instance", ["a", "b", "c"], [false, false, true]),
    ] {
        // The third part has four fifths of the calls.
        let log = |is_total: bool| {
            csv(&format!("status,{column}"), |call, is_middle| {
                let part = (call % 10).min(2) as usize;
                let fails = is_middle && (is_total || part == 2);
                format!("{},{}", status(fails), names[part])
            })
        };
        assert_eq!(opened(&log(false), ""), expected, "{column}");
        let charged = figure(&log(false).total("log"), "default", "charged_to_clients");
        assert_eq!(charged > 700.0, column == "client", "{column}");
        assert!(opened(&log(false), "--library")[0], "{column}");
        let without = format!("--{column}-column none");
        assert!(opened(&log(false), &without)[0], "{column}");
        assert!(opened(&log(true), "")[0], "{column}");
    }
}

#[test]
fn instances_that_are_gone_or_of_another_service_hide_no_outage() {
    let replaced = csv("status,instance", |call, is_middle| {
        format!("{},{}-{}", status(is_middle), call / 500, call % 2)
    });
    assert!(opened(&replaced, "")[0]);
    for (header, route) in [
        ("status,path,instance", ""),
        ("status,path,instance,route", ",r"),
    ] {
        let two_services = csv(header, |call, is_middle| {
            let (service, instance) = (["a", "b"][call as usize % 2], call % 4);
            let route = route.replace('r', service);
            let status = status(is_middle && service == "a");
            format!("{status},/{service},{instance}{route}")
        });
        assert_eq!(opened(&two_services, ""), [false, true, false], "{header}");
    }
}

#[test]
fn a_log_that_begins_in_a_hang_opens_the_circuit_at_the_time_limit() {
    let hang = csv("status,latency_ms,path", |_, _| "499,2000,/a".into());
    let total = hang.total("log --preset default");
    assert_eq!(figure(&total, "default", "openings"), 1.0);
    assert!(figure(&total, "default", "time_not_closed_s") < 30.0);
}

/// A log of the gateway with ten requests a second. `ending` gives a request's fields besides the usual ones.
fn gateway_log(requests: u64, ending: impl Fn(u64) -> Value) -> Folder {
    let line = |request: u64| {
        let mut line = json!({"timestamp": 1_773_480_360_000 + request * 100, "path": "/a", "route": "a",
            "target": "breakerbox_gateway::access", "complete": true, "status": 200, "upstream": "200",
            "headers_ms": 1.0, "duration_ms": 1.0});
        let ending = ending(request).as_object().cloned().unwrap_or_default();
        line.as_object_mut().unwrap().extend(ending);
        format!("{line}\n")
    };
    let config = "breakerbox.breakers.three: {window: 3 calls, threshold: 1}";
    let log: String = (0..requests).map(line).collect();
    Folder::new().with("log", log).with("app.yml", config)
}

#[test]
fn a_breaker_that_would_have_let_refused_requests_through_is_not_compared() {
    for refusal in [
        json!({"status": 503, "upstream": "none", "reason": "breaker"}),
        json!({"status": 200, "upstream": "none", "reason": "breaker", "fallback": true}),
        // As release 0.2.0 wrote it.
        json!({"status": 503, "upstream": "none"}),
    ] {
        let folder = gateway_log(140, |request| match request {
            ..100 => json!({}),
            100..103 => json!({"status": 500, "upstream": "500"}),
            _ => refusal.clone(),
        });
        for options in ["", "--library"] {
            let command = format!("log --preset hystrix --config app.yml {options}");
            let total = folder.total(&command);
            assert_eq!(total["calls"], 140.0);
            assert_eq!(figure(&total, "hystrix", "unknown_let_through"), 37.0);
            assert_eq!(figure(&total, "three", "unknown_refused"), 37.0);
            let text = folder.text(&command);
            let row = text.lines().find(|it| it.starts_with("hystrix")).unwrap();
            let row = Vec::from_iter(row.split_whitespace()).join(" ");
            assert_eq!(row, "hystrix at least 3 ? ? ? 37 0");
            assert!(text.contains("No comparison can be made for hystrix."));
            let row = text.lines().find(|it| it.starts_with("three")).unwrap();
            assert!(
                row.contains("at least 0") && text.contains("Do not rank"),
                "{text}"
            );
        }
    }
}

#[test]
fn a_circuit_that_might_have_closed_sooner_gets_an_upper_bound() {
    let folder = gateway_log(700, |request| match request {
        ..3 => json!({"status": 500, "upstream": "500"}),
        3..600 => json!({"status": 503, "upstream": "none", "reason": "breaker"}),
        _ => json!({}),
    });
    let text = folder.text("log --preset none --config app.yml");
    assert!(
        text.contains("at most 60.0 s") && !text.contains('?'),
        "{text}"
    );
}

#[test]
fn failures_go_on_for_the_first_second_of_refusals() {
    // The server's breaker needed one failure less than the one that is replayed.
    let folder = gateway_log(140, |request| match request {
        ..100 => json!({}),
        100..102 => json!({"status": 500, "upstream": "500"}),
        _ => json!({"status": 503, "upstream": "none", "reason": "breaker"}),
    });
    let total = folder.total("log --preset none --config app.yml");
    assert_eq!(figure(&total, "three", "openings"), 1.0);
    assert_eq!(figure(&total, "three", "unknown_let_through"), 1.0);
    assert_eq!(total["failed_calls"], 2.0);
}

#[test]
fn scattered_refusals_and_those_of_a_rate_limit_prevent_no_comparison() {
    let folder = gateway_log(12_000, |request| match request % 1_000 {
        0 => json!({"status": 503, "upstream": "none", "reason": "bulkhead"}),
        1..500 => json!({"status": 429, "upstream": "none", "reason": "rate_limiter"}),
        _ => json!({}),
    });
    let total = folder.total("log --preset default");
    assert_eq!(total["calls"], 6_012.0);
    assert_eq!(figure(&total, "default", "unknown_let_through"), 12.0);
    assert_eq!(total["breakers"][0]["comparable"], true);
}

#[test]
fn attempts_tell_of_grpc_codes_pauses_and_late_answers() {
    let run = |ending: Value| {
        let folder = gateway_log(300, |_| ending.clone());
        let total = folder.total("log --preset none --config app.yml");
        figure(&total, "three", "failed_let_through")
    };
    let grpc = json!({"reason": "error_status", "attempts": "10.0.0.1:80 grpc-14 0 1"});
    assert!((3.0..30.0).contains(&run(grpc)));
    let paused = json!({"upstream": "503", "attempts": "10.0.0.1:80 503 0 1 60000"});
    assert_eq!(run(paused), 3.0);
    let answered_late = gateway_log(300, |_| {
        json!({"status": 499, "headers_ms": 2000.0, "duration_ms": 3000.0,
            "attempts": "10.0.0.1:80 200 0 3000"})
    });
    assert_eq!(opened(&answered_late, ""), [false; 3]);
    let garbled = gateway_log(1, |_| json!({"attempts": "a b"}));
    garbled.assert_refuses("log", 1, &["row 1", "list of attempts"]);
}
