//! Logs that would give a wrong result, and no error, if they were taken at face value.

use crate::support::{Folder, assert_near, figure};

fn log(file: &str) -> Folder {
    Folder::new().with("calls.csv", file)
}

#[track_caller]
fn assert_counts(file: &str, options: &str, calls: f64, failed: f64) {
    let total = log(file).total(&format!("calls.csv {options}"));
    assert_eq!(total["calls"], calls, "{file}");
    assert_eq!(total["failed_calls"], failed, "{file}");
}

#[track_caller]
fn assert_notes(file: &str, options: &str, note: &str) {
    let text = log(file).text(&format!("calls.csv {options}"));
    assert!(text.contains(note), "{text}");
}

#[test]
fn whole_seconds_are_spread_before_latencies_are_taken_off() {
    // 200 calls a second, of which every twentieth fails at once.
    let total = |time: fn(u64) -> String| {
        let rows = (0..6_000).map(|call| match call % 20 {
            0 => format!("{},502,1\n", time(call)),
            _ => format!("{},200,{}\n", time(call), 20 + call % 30),
        });
        log(&format!(
            "time,status,latency_ms\n{}",
            rows.collect::<String>()
        ))
        .total("calls.csv --logged-at end")
    };
    let whole = total(|call| format!("{}", call / 200));
    let exact = total(|call| format!("{}.{:03}", call / 200, call % 200 * 5));
    assert_eq!(whole, exact);
    assert_near(figure(&whole, "adaptive", "openings"), 0.0, 0.0);
}

#[test]
fn a_small_time_beside_a_date_may_be_a_latency() {
    for (header, date) in [
        ("date,status,time_ms", "2026-03-14T09:20:00Z"),
        ("date,status,time", "2026-03-14T09:20:00Z"),
        ("logged,status,t", "01/02/2026 09:20:00"),
        ("req_timestamp,status,time_ms", "1773480000"),
    ] {
        log(&format!("{header}\n\n,,\n{date},200,36")).assert_refuses(
            "calls.csv",
            1,
            &["could be the time", "--time-column"],
        );
    }
    for (file, options) in [
        (
            "date,status,time_ms\n2026-03-14T09:20:00Z,200,36\n2026-03-14T09:20:02Z,200,1",
            "--time-column date --latency-column time_ms",
        ),
        (
            "date,status,time_ms\n2026-03-14,200,1773480000000\n2026-03-14,200,1773480002000",
            "",
        ),
    ] {
        assert_eq!(
            log(file).total(&format!("calls.csv {options}"))["duration_s"],
            2.0
        );
    }
}

#[test]
fn a_stray_quote_swallows_no_calls() {
    for (file, row) in [
        (
            "time,status,path\n1,200,\"big\n2,500,x\n5,200,say \"hi\"",
            "row 2",
        ),
        ("time,status,path\n1,200,\"big\n5,200,\"a\"", "row 2"),
        ("path,time,status\n\"big,1,200\nsay \"hi\",5,200", "row 2"),
        ("a,time,status,b\n\"x,y\",1,200,\"big\nx,5,200,6\"", "row 2"),
        (
            "time,status,path\n1,200,a\n# so,\"big\n5,200,\"a\"",
            "row 3",
        ),
        ("time,status,\"path\n1,200,\"a\"\n2,200,b", "row 1"),
    ] {
        for line_end in ["\n", "\r\n", "\r"] {
            log(&file.replace('\n', line_end)).assert_refuses("calls.csv", 1, &[row, "swallow"]);
        }
    }
}

#[test]
fn cells_that_span_lines_get_a_note() {
    for file in [
        "time,status,text\n1,200,a\n2,500,\"two\nlines, or\nthree\"",
        "text,time,status\na,1,200\n\"two\nlines\n\",2,500",
    ] {
        assert_counts(file, "", 2.0, 1.0);
        assert_notes(file, "", "spans lines: 1, the first at row 3");
    }
}

#[test]
fn decimals_that_are_zeros_need_a_unit_too() {
    for latency in ["60.000", "60.0", "0.000", "\"60,0\""] {
        log(&format!("time,status,request_time\n1,200,{latency}")).assert_refuses(
            "calls.csv",
            1,
            &["row 2", "--latency-unit"],
        );
    }
}

#[test]
fn a_comment_is_no_call_even_if_it_reads_as_one() {
    let file = "path,time,status\n/a,1,200\n#/b,2,500\n,3,200";
    assert_counts(file, "", 2.0, 0.0);
    assert_notes(file, "", "start with #: 1, the first at row 3");
    assert_counts("path,tag,time,status\n,#a,1,500", "", 1.0, 1.0);
}

#[test]
fn a_year_of_two_digits_may_come_first() {
    for mark in ["/", "-", "."] {
        let marked = |text: &str| text.replace('/', mark);
        let folder = log(&marked(
            "time,status\n26/03/14 23:59:59,200\n26/03/15 00:00:01,200",
        ));
        folder.assert_refuses(
            "calls.csv",
            1,
            &["row 2", &marked("%d/%m/%y"), &marked("%y/%m/%d")],
        );
        let total = folder.total(&marked("calls.csv --time-format %y/%m/%d~%T"));
        assert_eq!(total["duration_s"], 2.0);
    }
    assert_counts("time,status\n3/14/26 09:00:00,200", "", 1.0, 0.0);
    assert_counts("time,status\n2026/03/14 09:00:00,200", "", 1.0, 0.0);
}

#[test]
fn failure_statuses_that_no_call_has_get_a_note() {
    assert_notes(
        "time,status\n1,UNAVAILABLE\n2,503",
        "--failure-statuses UNAVAILBLE,5xx,503,429",
        "--failure-statuses: UNAVAILBLE, 429\n",
    );
}

#[test]
fn a_column_of_errors_is_empty_for_a_success() {
    let rows = "1,\n2\n3,-\n4,null\n5,false\n6,timeout\n7,no route to host\n8,111";
    for name in ["error", "Error Message"] {
        assert_counts(&format!("time,{name}\n{rows}"), "", 8.0, 3.0);
    }
    assert_counts(
        &format!("time,error\n{rows}"),
        "--failure-statuses timeout",
        8.0,
        1.0,
    );
}

#[test]
fn a_latency_unit_needs_latencies() {
    for file in [
        "time,status,wait\n1,200,5",
        "10.0.0.1 - - [14/Mar/2026:09:26:00 +0000] \"GET / HTTP/1.1\" 200 5\n",
    ] {
        assert_counts(file, "", 1.0, 0.0);
        log(file).assert_refuses("calls.csv --latency-unit ms", 1, &["has no effect"]);
    }
}
