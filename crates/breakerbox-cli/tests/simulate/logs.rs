use std::fmt::Write;
use std::process::Stdio;

use serde_json::Value;

use crate::support::{Folder, assert_near, figure};

const EPOCH: u64 = 1_773_480_400;

/// One call of a log that starts on 14 March 2026 at 09:26:40 UTC.
struct Call {
    second: u64,
    milli: u64,
    status: u16,
    latency_ms: u64,
}

impl Call {
    fn epoch(&self) -> String {
        format!("{}.{:03}", EPOCH + self.second, self.milli)
    }

    fn clock(&self, hour: u64) -> String {
        let second = 40 + self.second;
        format!(
            "{hour:02}:{}:{:02}.{:03}",
            26 + second / 60,
            second % 60,
            self.milli
        )
    }

    fn either<T>(&self, good: T, failed: T) -> T {
        if self.status < 500 { good } else { failed }
    }
}

/// Four calls a second for a minute, of which those from 20 s to 32 s fail.
fn log(header: &str, row: impl Fn(&Call) -> String) -> String {
    let rows = (0..240).map(|index| {
        let (status, latency_ms) = match index {
            80..128 => (503, 1_250),
            _ if index % 7 == 0 => (404, 5),
            _ => (200, 20),
        };
        row(&Call {
            second: index / 4,
            milli: index % 4 * 250,
            status,
            latency_ms,
        }) + "\n"
    });
    format!("{header}\n{}", rows.collect::<String>())
}

fn clean() -> String {
    log("time,status,latency_ms", |c| {
        format!("{},{},{}", c.epoch(), c.status, c.latency_ms)
    })
}

fn total(file: impl AsRef<[u8]>, options: &str) -> Value {
    Folder::new()
        .with("calls.csv", file)
        .total(&format!("calls.csv {options}"))
}

#[track_caller]
fn assert_same(variants: &[(String, &str)]) {
    let expected = total(clean(), "");
    for (file, options) in variants {
        assert_eq!(total(file, options), expected, "{}", &file[..200]);
    }
}

#[test]
fn a_log_gets_counts_and_no_regret() {
    let folder = Folder::new().with("calls.csv", clean()).with(
        "app.yml",
        "breakerbox.breakers.three: {window: 3 calls, threshold: 1}",
    );
    let total = folder.total("calls.csv --config app.yml");
    assert_eq!(
        (
            &total["calls"],
            &total["failed_calls"],
            &total["duration_s"]
        ),
        (&240.0.into(), &48.0.into(), &59.75.into())
    );
    // The third failure ends at 21.75 s, with seven let through. Three probes set out from 26.75 s,
    // and fail at 28 s. Those from 33 s succeed.
    for (field, expected) in [
        ("failed_let_through", 10.0),
        ("good_refused", 4.0),
        ("openings", 1.0),
        ("time_not_closed_s", 11.77),
    ] {
        assert_near(figure(&total, "three", field), expected, 1e-9);
    }
    assert!(total["breakers"][0]["regret_s"].is_null());
    let text = folder.text("calls.csv");
    assert!(
        text.contains("\"latency_ms\" in milliseconds") && !text.contains("regret"),
        "{text}"
    );
}

#[test]
fn times_may_be_written_in_many_ways() {
    let with = |time: &dyn Fn(&Call) -> String| {
        log("time,status,latency_ms", |c| {
            format!("{},{},{}", time(c), c.status, c.latency_ms)
        })
    };
    assert_same(&[
        (with(&|c| c.epoch().replace('.', "")), ""),
        (with(&|c| c.epoch().replace('.', "") + "000"), ""),
        (with(&|c| c.epoch().replace('.', "") + "000000"), ""),
        (with(&|c| format!("{}.{:03}", c.second, c.milli)), ""),
        (
            with(&|c| format!("{}", c.second * 1_000 + c.milli)),
            "--time-unit ms",
        ),
        (
            with(&|c| format!("{}", c.second * 1_000 + c.milli)).replacen("time", "Time (ms)", 1),
            "",
        ),
        (with(&|c| format!("2026-03-14T{}Z", c.clock(9))), ""),
        (
            with(&|c| {
                format!(
                    "2026-03-14T{}+0{}:00",
                    c.clock(9 + c.second % 2),
                    c.second % 2
                )
            }),
            "",
        ),
        (with(&|c| format!("2026-03-14 {}", c.clock(9))), ""),
        (
            with(&|c| format!("\"2026-03-14 {}\"", c.clock(9).replace('.', ","))),
            "",
        ),
        (with(&|c| format!("2026-03-14 {} UTC", c.clock(9))), ""),
        (with(&|c| format!("14-Mar-26 {} +00:00", c.clock(9))), ""),
        (
            with(&|c| format!("\"Sat, 14 Mar 2026 {} GMT\"", c.clock(9))),
            "",
        ),
        (with(&|c| format!("01.02.2026 {}", c.clock(9))), ""),
        (with(&|c| format!("14.03.2026 {}", c.clock(9))), ""),
        (with(&|c| format!("3/14/2026 {} AM", &c.clock(9)[1..])), ""),
        (with(&|c| format!("14/Mar/2026:{} +0000", c.clock(9))), ""),
        (with(&|c| format!("\"Mar 14, 2026 @ {}\"", c.clock(9))), ""),
        (
            with(&|c| format!("01/02/2026 {}", c.clock(9))),
            "--time-format %d/%m/%Y~%H:%M:%S%.f",
        ),
        (with(&|c| c.clock(9)), "--time-format %H:%M:%S%.f"),
        (
            with(&|c| {
                format!(
                    "{:.10}",
                    46_095.0 + (34_000_000 + c.second * 1_000 + c.milli) as f64 / 864e5
                )
            }),
            "--time-unit d",
        ),
        (
            with(&|c| format!("2026-03-14,{}", c.clock(9))).replacen("time", "Date,Time", 1),
            "",
        ),
        (with(&|c| format!("{}", EPOCH + c.second)), ""),
        (
            with(&|c| format!("1.{}e+09", &c.epoch().replace('.', "")[1..])),
            "",
        ),
    ]);
}

#[test]
fn outcomes_may_be_written_in_many_ways() {
    let with = |name: &str, good: &str, failed: &str| {
        log(&format!("time,{name},latency_ms"), |c| {
            format!("{},{},{}", c.epoch(), c.either(good, failed), c.latency_ms)
        })
    };
    assert_same(&[
        (with("outcome", "Success", "FAILURE"), ""),
        (with("Status Code", "200 OK", "502 Bad Gateway"), ""),
        (with("status", "200.0", "timeout"), ""),
        (with("status", "204", "000"), ""),
        (with("success", "TRUE", "FALSE"), ""),
        (with("failed", "0", "1"), ""),
        (
            with("status", "500", "429"),
            "--failure-statuses 429,502-504",
        ),
        (with("status", "0", "14"), "--failure-statuses 14"),
        (
            with("grpc", "NOT_FOUND", "UNAVAILABLE"),
            "--status-column GRPC --failure-statuses 5xx,unavailable",
        ),
    ]);
}

#[test]
fn latencies_may_be_written_in_many_ways() {
    let with = |name: &str, latency: &dyn Fn(u64) -> String| {
        log(&format!("time;status;{name}"), |c| {
            format!("{};{};{}", c.epoch(), c.status, latency(c.latency_ms))
        })
    };
    let seconds = |millis| format!("{:.3}", millis as f64 / 1e3);
    let at_end = |c: &Call| {
        format!(
            "{},{},{}",
            (EPOCH + c.second) * 1_000 + c.milli + c.latency_ms,
            c.status,
            c.latency_ms
        )
    };
    assert_same(&[
        (with("latency", &|ms| ms.to_string()), ""),
        (with("Duration (s)", &seconds), ""),
        (
            with("Duration (s)", &|ms| seconds(ms).replace('.', ",")),
            "",
        ),
        (with("duration_seconds", &|ms| format!("{ms}e-3")), ""),
        (with("request_time", &seconds), "--latency-unit s"),
        (with("elapsedUs", &|ms| format!("{ms}000")), ""),
        (
            with("latency", &|ms| {
                if ms > 999 {
                    "1.25s".into()
                } else {
                    format!("{ms} ms")
                }
            }),
            "",
        ),
        (
            with("latency", &|ms| ms.to_string().replace("1250", "1,250")),
            "--decimal-mark point",
        ),
        (
            with("wait_ms", &|ms| format!("{ms}.0")),
            "--latency-column wait_ms",
        ),
        (log("time,status,latency_ms", at_end), "--logged-at end"),
    ]);
}

#[test]
fn files_may_be_laid_out_in_many_ways() {
    let lines = |change: &dyn Fn(&mut [&str])| {
        let clean = clean();
        let mut lines: Vec<_> = clean.lines().collect();
        change(&mut lines[1..]);
        lines.join("\n")
    };
    let shuffled = |c: &Call| {
        format!(
            "{},\"/a,\"\"b\"\"\nc\",{},{}",
            c.latency_ms,
            c.status,
            c.epoch()
        )
    };
    assert_same(&[
        (
            log("Latency [ms],Path,HTTP Status,@timestamp", shuffled),
            "",
        ),
        (clean().replace(',', ";").replace('.', ","), ""),
        (clean().replace(',', "\t"), ""),
        (
            clean().replace(
                "time,status,latency_ms",
                "req.timestamp,elb_status_code,backendLatencyMs",
            ),
            "",
        ),
        (clean().replace(',', " | "), ""),
        (clean().replace('\n', "\r\n"), ""),
        (clean().replace('\n', "\r"), ""),
        (clean().replace('\n', ",,\n,,,,\n\n"), ""),
        (format!("\u{feff}{}", clean()), ""),
        (
            format!(
                "sep=,\nCalls to orders; time, and so on\n\n{}# the end",
                clean()
            ),
            "",
        ),
        (
            clean().replace("1773480430.000", "time,status,latency_ms\n1773480430.000"),
            "",
        ),
        (
            lines(&|rows| rows.chunks_mut(3).for_each(<[_]>::reverse)),
            "",
        ),
        (lines(&|rows| rows.reverse()), ""),
    ]);
    let utf16: Vec<_> = format!("\u{feff}{}", clean())
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    assert_eq!(total(utf16, ""), total(clean(), ""));
}

#[test]
fn latencies_are_optional_and_ignored_calls_count_as_neither() {
    let total = total("time,outcome,latency\n1,ok\n2,ignored,-\n3,error,\n", "");
    assert_eq!(
        (&total["calls"], &total["failed_calls"]),
        (&3.0.into(), &1.0.into())
    );
}

#[test]
fn what_is_ambiguous_or_wrong_is_refused_with_its_row() {
    for (file, words) in [
        (
            "time,status\n01/02/2026 10:00:00,200",
            &["row 2", "%d/%m/%Y", "%m/%d/%Y"][..],
        ),
        (
            "time,status\n13/02/2026 10:00:00,200\n02/14/2026 10:00:00,200",
            &["row 3", "not written like"],
        ),
        (
            "time,status\n2026-03-14 09:26,200",
            &["row 2", "to the second"],
        ),
        ("time,status\n2026-03-14,200", &["row 2", "to the second"]),
        (
            "time,status\n2026-03-14T09:26:00Z,200\n2026-03-14T09:26:01,200",
            &["row 3", "no offset"],
        ),
        (
            "time,status\n1773480400,200\n1773480401000,200",
            &["row 3", "milliseconds"],
        ),
        ("time,status\n46095.39352,200", &["row 2", "spreadsheet"]),
        (
            "time,status\n1.77348E+12,200",
            &["row 2", "lost its last digits"],
        ),
        (
            "time,status\n0,200\n1773480400,200",
            &["row 3", "10 years after row 2"],
        ),
        (
            "time,status\r\n1,200\r\n\r\n2,teapot\r\n",
            &["row 4", "\"teapot\"", "--failure-statuses"],
        ),
        ("time,status\n1,0\n2,1", &["row 3", "success or a failure"]),
        ("time,status\n1,0\n2,0", &["row 2", "success or a failure"]),
        ("time,status\n1,200\n2,", &["row 3", "empty"]),
        ("time,status\n1,200\n2", &["row 3", "ends before"]),
        (
            "time,status,latency\n1,200,0.25",
            &["row 2", "--latency-unit"],
        ),
        (
            "time;status;latency_ms\n1;200;1.250",
            &["row 2", "--decimal-mark"],
        ),
        (
            "time,status,latency_ms\n1,200,-5",
            &["row 2", "not a latency"],
        ),
        ("time,status,latency_s\n1,200,1e30", &["row 2", "10 years"]),
        ("time,latency_ms,status\n1,1,500,200", &["row 2", "4 cells"]),
        (
            "time,status,path\n1,200,\"/a\n2,500,/b",
            &["row 2", "never closed"],
        ),
        (
            "time,status,latency,duration\n1,200,1,1",
            &["row 1", "--latency-column"],
        ),
        ("time,status,status\n1,200,500", &["row 1", "two columns"]),
        (
            "Zeit;Antwort\n1;200",
            &["\"Zeit\", \"Antwort\"", "--time-column"],
        ),
        ("1773480400,200\n", &["add a header"]),
        ("time,status\n", &["no calls"]),
        ("", &["empty"]),
        ("PK\x03\x04\0\0", &["not text"]),
    ] {
        Folder::new()
            .with("calls.csv", file)
            .assert_refuses("calls.csv", 1, words);
    }
    Folder::new().assert_refuses("missing.csv", 1, &["missing.csv", "cannot be read"]);
}

#[test]
fn the_same_clock_time_in_another_zone_is_another_time() {
    let total = total(
        "time,status\n2026-03-14T09:26:53.5Z,200\n2026-03-14T09:26:53.75-01:00,200",
        "",
    );
    assert_eq!(total["duration_s"], 3_600.25);
}

#[test]
fn times_of_day_may_not_cross_midnight() {
    let folder = Folder::new().with("calls.csv", "time,status\n23:59:59,200\n00:00:01,500");
    folder.assert_refuses("calls.csv --time-format %T", 1, &["row 3", "another day"]);
}

#[test]
fn a_note_says_how_far_rows_were_out_of_order() {
    let text = Folder::new()
        .with("calls.csv", "time,status\n10.5,200\n8,500\n9,200\n11,200")
        .text("calls.csv");
    assert!(text.contains("out of order: 2, by up to 2.500 s"), "{text}");
}

#[test]
fn a_row_without_an_end_is_refused_at_the_limit() {
    let file = format!("time,status\n1,\"{}", "x".repeat(17 << 20));
    Folder::new()
        .with("calls.csv", file)
        .assert_refuses("calls.csv", 1, &["row 2", "16 MB"]);
}

#[test]
fn a_long_log_is_sorted_as_it_streams_up_to_a_limit() {
    let mut file = String::from("t_ms,ok\n");
    (0..1_000_010)
        .for_each(|call| writeln!(file, "{},{}", call ^ 7, u8::from(call % 10 != 0)).unwrap());
    let folder = Folder::new()
        .with("long.csv", &file)
        .with("late.csv", file + "5,1\n");
    let total = folder.total("long.csv --preset none");
    assert_eq!(
        (&total["calls"], &total["failed_calls"]),
        (&1_000_010.0.into(), &100_001.0.into())
    );
    folder.assert_refuses(
        "late.csv --preset none",
        1,
        &["row 1000012", "sort the file"],
    );
}

#[test]
fn a_log_can_come_from_standard_input() {
    let mut command = Folder::new().command("- --json");
    let mut child = command
        .current_dir(".")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    std::io::Write::write_all(&mut child.stdin.take().unwrap(), clean().as_bytes()).unwrap();
    let report: Value = serde_json::from_slice(&child.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(report["total"], total(clean(), ""));
}

#[test]
fn in_a_long_log_a_row_may_be_half_a_million_rows_out_of_place() {
    // A thousand calls end in each second, and a failure from `late_second` comes last.
    let folder = |late_second: u64| {
        let rows = (0..1_150_000).map(|row| format!("{},200,{}\n", row / 1_000, row % 7));
        let rows = String::from_iter(rows);
        let log = format!("time_s,status,latency_ms\n{rows}{late_second},503,1\n");
        Folder::new().with("log", log)
    };
    let arguments = "log --preset none --logged-at end";
    let total = folder(650).total(arguments);
    assert_eq!(total["calls"], 1_150_001.0);
    assert_eq!(total["failed_calls"], 1.0);
    // The last call ends at 1,149.999 s, and took 4 ms.
    assert_eq!(total["duration_s"], 1_149.995);
    folder(400).assert_refuses(arguments, 1, &["row 1150002", "500,000 rows earlier"]);
}

#[test]
fn a_call_may_last_as_long_as_a_long_log() {
    let rows = (0..1_200_000).map(|row| format!("{},200,5\n", row / 1_000));
    let log = format!(
        "time_s,status,latency_ms\n{}1200,503,1199000\n",
        String::from_iter(rows)
    );
    let folder = Folder::new().with("log", log);
    let report = folder.json("log --preset none --logged-at end");
    assert!(
        report
            .to_string()
            .contains("played as beginning later: 1\""),
        "{report}"
    );
    let total = &report["total"];
    assert_eq!(
        [&total["calls"], &total["failed_calls"]],
        [1_200_001.0, 1.0]
    );
}
