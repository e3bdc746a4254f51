//! Running with no file, from the command line's options.

use std::fs;

use crate::support::{
    BINARY, Gateway, Upstream, command, exactly, in_project, route, run, wait_until,
};

#[test]
fn one_upstream_is_guarded_with_no_file() {
    let upstream = Upstream::answering(500, "broken");
    let arguments = format!("gateway --upstream {upstream} --listen 0 --admin 0 --log-format json");
    let gateway = Gateway::start_by(exactly(BINARY, &arguments), "");
    assert_eq!(gateway.ask("PUT /a/b?c", &[]).summary(), (500, "broken"));
    assert_eq!(upstream.last().target(), "/a/b?c");
    wait_until("the circuit opens", || gateway.get("/").status() == 503);
    assert_ne!(gateway.state("upstream"), "CLOSED");
    gateway.signal("HUP");
    gateway.wait_for_log("reloaded", 1);
}

#[test]
fn it_is_what_the_manual_says_that_it_stands_for() {
    let page = fs::read_to_string(in_project("docs/reference/deploying.md")).unwrap();
    let sample = page
        .split("```yaml\n")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    let [short, long] = [
        "check --strict --upstream http://127.0.0.1:9001",
        "check --strict 0.yml",
    ]
    .map(|it| run(it, &[sample]));
    assert_eq!((short.status, short.out), (0, long.out));
    assert!(sample.contains("preset: adaptive"));
}

#[test]
fn options_beat_variables_which_beat_files() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("more.yml");
    fs::write(
        &file,
        "breakerbox: {listen: 1, admin.listen: 2, upstream.response-timeout: 7s}",
    )
    .unwrap();
    let output = command()
        .args(["check", "--upstream=http://127.0.0.1:9001", "--listen=5"])
        .arg(file)
        .envs([("BREAKERBOX_LISTEN", "3"), ("BREAKERBOX_ADMIN_LISTEN", "4")])
        .output();
    let report = String::from_utf8(output.unwrap().stdout).unwrap();
    for part in [
        "listen: 127.0.0.1:5",
        "admin: 127.0.0.1:4",
        "response timeout 7s",
    ] {
        assert!(report.contains(part), "{report}");
    }
    for prefix in ["breakerbox", "spring.cloud.gateway"] {
        let routes = route("no://op", "").replace("breakerbox", prefix);
        let refused = run("check 0.yml --upstream http://127.0.0.1:9001", &[&routes]);
        assert!(refused.status == 1 && refused.out.contains("routes of their own"));
    }
}

#[test]
fn a_bad_option_is_named() {
    for (options, part) in [
        (
            "--upstream localhost:9001",
            "--upstream: \"localhost:9001\" is not an upstream's address; write it as http://HOST:PORT",
        ),
        ("--upstream ftp://localhost", "use http, https"),
        ("--upstream http://localhost:99999", "no usable port"),
        ("--upstream http://a:hunter2@localhost", "has a user name"),
        (
            "--upstream http://localhost/api?key=hunter2",
            "would not be sent",
        ),
        (
            "--upstream http://${HOST}']",
            "is not an upstream's address",
        ),
        ("--upstream=", "a value is required"),
        (
            "--upstream http://localhost:8080",
            "the gateway's own address",
        ),
        (
            "--upstream http://127.0.0.1:81 --listen :81",
            "the gateway's own address",
        ),
        (
            "--upstream http://localhost --listen a:b",
            "--listen: \"a:b\" is not an address",
        ),
        (
            "--upstream http://localhost --admin :9090",
            "--admin: \":9090\" is open to other machines",
        ),
        ("--listen 8081", "required"),
    ] {
        let refused = run(&format!("check {options}"), &[]);
        assert_eq!(refused.status, 2, "{options}");
        assert!(
            refused.err.contains(part) && !refused.err.contains("hunter2"),
            "{}",
            refused.err
        );
    }
    let refused = run("gateway --listen 0 --upstream 9001", &[]);
    assert!(refused.status == 2 && refused.err.starts_with("error: --upstream: "));
}

#[test]
fn each_upstream_option_is_an_instance_that_gets_the_clients_host() {
    let [a, b] = [Upstream::ok(), Upstream::ok()];
    let named = format!("http://localhost:{}", b.address.port());
    let arguments =
        format!("gateway --upstream {a} --upstream {named} --listen 0 --admin 0 --log-format json");
    let gateway = Gateway::start_by(exactly(BINARY, &arguments), "");
    wait_until("both have served", || {
        gateway.get("/").status() == 200 && a.count() > 0 && b.count() > 0
    });
    assert!(
        [a, b]
            .iter()
            .all(|it| it.last().header("host") == Some("gateway.test"))
    );

    let by_name = run("check --upstream http://orders:80", &[]);
    assert!(by_name.status == 0 && !by_name.out.contains("PreserveHostHeader"));
    let bad = run(
        "check --upstream http://orders:80 --upstream ftp://orders",
        &[],
    );
    assert_eq!(bad.status, 2);
}
