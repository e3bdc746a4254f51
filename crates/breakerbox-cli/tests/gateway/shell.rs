//! `breakerbox status`, `open`, `disable` and `reset`, against a running gateway.

use serde_json::Value;

use crate::support::{Gateway, Refusing, Upstream, command, route, wait_until};

const TOKEN: &str = "BREAKERBOX_ADMIN_TOKEN";

/// What the command printed, or its error if it ended with status 1.
fn run(admin: impl ToString, args: &[&str], variables: &[(&str, &str)]) -> Result<String, String> {
    let mut command = command();
    command.args(args).args(["--admin", &admin.to_string()]);
    let output = command.envs(variables.iter().copied()).output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    match output.status.code() {
        Some(0) => Ok(out),
        Some(1) if out.is_empty() => Err(err),
        other => panic!("{other:?}: {out}{err}"),
    }
}

#[track_caller]
fn expect_error(result: Result<String, String>, words: &str) {
    let error = result.unwrap_err();
    assert!(
        error.contains(words) && !error.contains("hunter"),
        "{error}"
    );
}

#[test]
fn status_tells_what_clients_got_and_why() {
    let upstream = Upstream::ok();
    let gateway = Gateway::start(route(&upstream, "CircuitBreaker=b"));
    assert_eq!(gateway.statuses(3), [200; 3]);
    gateway.steer("b", "FORCE_OPEN");
    assert_eq!(gateway.statuses(40), [503; 40]);
    let mut table = String::new();
    wait_until("the outage is listed", || {
        table = run(gateway.admin, &["status"], &[]).unwrap();
        table.contains("Outages") && table.contains("40 refused (40 in all)")
    });
    let row = table.lines().find(|it| it.starts_with("r ")).unwrap();
    assert!(
        Vec::from_iter(row.split_whitespace()).ends_with(&["3", "0", "40", "0"]),
        "{table}"
    );
    assert!(table.contains("  circuit b: Forced open."), "{table}");

    let json = run(gateway.admin, &["status", "--json"], &[]).unwrap();
    let total = &serde_json::from_str::<Value>(&json).unwrap()["routes"][0]["total"];
    assert_eq!([&total["served"], &total["refused"]], [3, 40]);
}

#[test]
fn orders_reach_a_breaker_by_its_name_or_its_routes() {
    let upstream = Upstream::ok();
    let gateway = Gateway::start(route(&upstream, "CircuitBreaker=b"));
    let port = gateway.admin.port();
    for (admin, order, state, status) in [
        (gateway.admin.to_string(), ["open", "b"], "forced open", 503),
        (format!(":{port}"), ["disable", "r"], "disabled", 200),
        (port.to_string(), ["open", "r"], "forced open", 503),
        (
            format!("http://localhost:{port}/"),
            ["reset", "b"],
            "closed",
            200,
        ),
    ] {
        assert_eq!(
            run(admin, &order, &[]),
            Ok(format!("The breaker b is now {state}.\n"))
        );
        assert_eq!(gateway.get("/").status(), status);
    }
    let mut by_variable = command();
    by_variable.env("BREAKERBOX_ADMIN_LISTEN", format!("0.0.0.0:{port}"));
    assert!(
        by_variable
            .args(["open", "b"])
            .output()
            .unwrap()
            .status
            .success()
    );
    assert_eq!(gateway.state("b"), "FORCED_OPEN");
}

#[test]
fn an_instance_is_taken_out_and_put_back() {
    let (first, second) = (Upstream::ok(), Upstream::ok());
    let service = format!("breakerbox.services.s: ['{first}', '{second}']\n");
    let gateway = Gateway::start(route("lb://s", "") + &service);
    let address = first.to_string().replace("http://", "");
    run(gateway.admin, &["open", &address], &[]).unwrap();
    assert_eq!((gateway.statuses(10), first.count()), (vec![200; 10], 0));
    let table = run(gateway.admin, &["status"], &[]).unwrap();
    assert!(
        table.contains(&format!("instance s@{address}: Forced open")),
        "{table}"
    );
    run(gateway.admin, &["reset", &format!("s@{address}")], &[]).unwrap();
    gateway.statuses(30);
    assert!(first.count() > 0);
    expect_error(
        run(gateway.admin, &["open", "r"], &[]),
        "its instances are [\"s@",
    );
}

#[test]
fn an_order_to_an_unknown_or_unclear_name_changes_nothing() {
    let upstream = Upstream::ok();
    let gateway = Gateway::start(route(&upstream, "CircuitBreaker=a, CircuitBreaker=b"));
    expect_error(run(gateway.admin, &["open", "c"], &[]), "is named \"c\"");
    expect_error(
        run(gateway.admin, &["open", "r"], &[]),
        r#"name one of ["a", "b"]"#,
    );
    assert_eq!(gateway.get("/").status(), 200);
}

#[test]
fn the_token_comes_from_the_environment() {
    let upstream = Upstream::ok();
    let tokens = "breakerbox.admin: {token: hunter2, read-only-token: hunter3}";
    let gateway = Gateway::start(route(&upstream, "CircuitBreaker=b") + tokens);
    let (admin, open) = (gateway.admin, ["open", "b"]);
    let read_only = [("BREAKERBOX_ADMIN_READ_ONLY_TOKEN", "hunter3")];
    expect_error(run(admin, &["status"], &[]), "set BREAKERBOX_ADMIN_TOKEN");
    expect_error(
        run(admin, &open, &[(TOKEN, "hunter4")]),
        "the token is not valid",
    );
    expect_error(
        run(admin, &open, &[(TOKEN, "hunter\n2")]),
        "has a character",
    );
    expect_error(run(admin, &open, &read_only), "403 Forbidden");
    run(admin, &["status"], &read_only).unwrap();
    assert_eq!(gateway.get("/").status(), 200);
    run(admin, &open, &[(TOKEN, "hunter2\n")]).unwrap();
    assert_eq!(gateway.get("/").status(), 503);
}

#[test]
fn a_port_that_is_closed_or_is_another_servers_is_told() {
    let (closed, page, json) = (
        Refusing::new(),
        Upstream::ok(),
        Upstream::answering(200, "{}"),
    );
    let gateway = Gateway::start(route(&closed, ""));
    for args in [&["status"][..], &["status", "--json"], &["reset", "b"]] {
        expect_error(
            run(&closed, args, &[]),
            &format!("cannot reach the admin port at {closed}"),
        );
        for other in [
            page.to_string(),
            json.to_string(),
            gateway.address.to_string(),
        ] {
            expect_error(run(other, args, &[]), "not as the admin port");
        }
    }
}

#[test]
fn text_from_the_gateway_stays_text() {
    let upstream = Upstream::ok();
    let gateway = Gateway::start(route(&upstream, ""));
    let mut view: Value = serde_json::from_str(gateway.admin("/status", &[]).text()).unwrap();
    let text = "a\u{1b}[2J\u{9b}\n\u{202e}b";
    (view["headline"], view["routes"][0]["name"]) = (text.into(), text.into());
    let viewing = Upstream::answering(200, &view.to_string());
    let refusing = Upstream::answering(400, &serde_json::json!({"message": text}).to_string());
    let json = run(&viewing, &["status", "--json"], &[]).unwrap();
    assert_eq!(
        serde_json::from_str::<Value>(&json).unwrap()["headline"],
        text
    );
    let table = run(&viewing, &["status"], &[]).unwrap();
    assert_eq!(table.matches(r"a\u{1b}[2J\u{9b}\n\u{202e}b").count(), 2);
    for printed in [
        json,
        table,
        run(&refusing, &["open", "b"], &[]).unwrap_err(),
    ] {
        assert!(
            !printed.contains(['\u{1b}', '\u{9b}', '\u{202e}']),
            "{printed}"
        );
    }
}

#[test]
fn a_name_of_both_a_route_and_another_routes_breaker_needs_a_choice() {
    let routes = [("shop", "other"), ("pay", "shop"), ("browse", "shop")].map(|(id, breaker)| {
        format!("- {{id: {id}, uri: 'no://op', predicates: [Path=/{id}], filters: [CircuitBreaker={breaker}]}}\n")
    });
    let gateway = Gateway::start("breakerbox.routes:\n".to_owned() + &routes.concat());
    let statuses = || ["/shop", "/pay"].map(|it| gateway.get(it).status());
    expect_error(
        run(gateway.admin, &["open", "shop"], &[]),
        r#"["other", "shop"]"#,
    );
    assert_eq!(statuses(), [200, 200]);
    let told = run(gateway.admin, &["open", "shop", "--breaker"], &[]).unwrap();
    assert!(
        told.ends_with("These routes share it: browse, pay.\n"),
        "{told}"
    );
    assert_eq!(statuses(), [200, 503]);
    assert_eq!(gateway.wait_for_log("overruled", 1)["breaker"], "shop");
}

#[test]
fn a_long_name_is_whole_and_widens_no_row() {
    let name = "n".repeat(100);
    let gateway = Gateway::start(route("no://op", "").replace("id: r", &format!("id: {name}")));
    let table = run(gateway.admin, &["status"], &[]).unwrap();
    assert!(table.lines().any(|it| it == name), "{table}");
    assert!(
        table.lines().any(|it| it.starts_with("route  state")),
        "{table}"
    );
}
