//! `breakerbox check`, and how `breakerbox gateway` refuses to start.

use serde_json::{Value, json};

use crate::support::{Upstream, command, route};

pub(crate) struct Run {
    pub(crate) status: i32,
    pub(crate) out: String,
    pub(crate) err: String,
}

/// Runs in a folder that has `files`, as `0.yml`, `1.yml` and so on.
pub(crate) fn run(arguments: &str, files: &[&str]) -> Run {
    let folder = tempfile::tempdir().unwrap();
    for (number, text) in files.iter().enumerate() {
        std::fs::write(folder.path().join(format!("{number}.yml")), text).unwrap();
    }
    let output = command()
        .current_dir(&folder)
        .args(arguments.split(' '))
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Run {
        status: output.status.code().unwrap(),
        out: text(output.stdout),
        err: text(output.stderr),
    }
}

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
