//! An endpoint that fails is cut off alone, and shows wherever a breaker does.

use crate::support::{Gateway, Upstream, reply, route, wait_until};

const PDF: &str = "b GET /invoices/{id}/pdf";

fn start(args: &str) -> (Upstream, String) {
    let upstream = Upstream::new(|request, _, wire| {
        wire.write(match request.target().rsplit('/').next() {
            Some("pdf") => reply(500, ""),
            Some("cut") => "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\na".into(),
            _ => reply(200, "ok"),
        });
        if request.target().ends_with("cut") {
            wire.close();
        }
    });
    let filter = format!("{{name: CircuitBreaker, args: {{name: b, {args}}}}}");
    let keys =
        "breakerbox.breakers.b.cooldown: 1h\nbreakerbox.fallbacks: [{path: /f, body: spare}]\n";
    let yaml = route(&upstream, &filter) + keys;
    (upstream, yaml)
}

fn fail(gateway: &Gateway) {
    assert_eq!(gateway.get("/me").status(), 200);
    (0..20).for_each(|id| _ = gateway.get(&format!("/invoices/{id}/pdf")));
}

#[test]
fn it_gets_a_breaker_with_the_routes_settings_and_fallback() {
    let (upstream, yaml) = start("fallbackUri: 'forward:/f'");
    let gateway = Gateway::start(&yaml);
    fail(&gateway);
    assert_eq!(upstream.count(), 11);
    gateway.expect_calls(PDF, [0, 10, 0]);
    gateway.expect_calls("b", [1, 0, 10]);
    assert_eq!([gateway.state(PDF), gateway.state("b")], ["OPEN", "CLOSED"]);
    wait_until("it is logged", || {
        gateway
            .logged("")
            .iter()
            .any(|it| it["breaker"] == PDF && it["to"] == "open")
    });

    gateway.reload(yaml + "breakerbox.access-log: true");
    assert_eq!(gateway.get("/invoices/99/pdf").summary(), (200, "spare"));
    assert_eq!(gateway.get("/invoices/99").summary(), (200, "ok"));
    assert_eq!(upstream.count(), 12);

    gateway.steer("b%20GET%20%2Finvoices%2F%7Bid%7D%2Fpdf", "CLOSE");
    gateway.get("/invoices/99/pdf");
    assert_eq!(upstream.count(), 13);
}

#[test]
fn bodies_that_break_cut_off_their_endpoint() {
    let (_upstream, yaml) = start("");
    let gateway = Gateway::start(yaml);
    assert_eq!(gateway.get("/me").status(), 200);
    (0..20).for_each(|_| _ = gateway.connect().write_head("GET /cut", &[]).read());
    assert_eq!(
        [gateway.state("b GET /cut"), gateway.state("b")],
        ["OPEN", "CLOSED"]
    );
}

#[test]
fn an_override_of_the_routes_breaker_holds_for_its_endpoints() {
    let (_upstream, yaml) = start("");
    let gateway = Gateway::start(yaml);
    fail(&gateway);
    assert_eq!(gateway.get("/invoices/1/pdf").status(), 503);
    gateway.steer("b", "DISABLE");
    assert_eq!(gateway.get("/invoices/1/pdf").status(), 500);
}

#[test]
fn one_argument_leaves_a_single_circuit() {
    let (_upstream, yaml) = start("isolateEndpoints: true");
    let gateway = Gateway::start(&yaml);
    fail(&gateway);
    gateway.reload(yaml.replace("true", "false"));
    assert!(gateway.state(PDF).is_null());
    fail(&gateway);
    assert_eq!(gateway.get("/me").status(), 503);
}

#[test]
fn a_peer_that_is_not_trusted_is_logged_once() {
    let (_upstream, yaml) = start("");
    let gateway = Gateway::start(yaml);
    (0..3).for_each(|_| _ = gateway.ask("GET /", &["x-forwarded-for: 192.0.2.1"]));
    gateway.wait_for_log("trusted-proxies", 1);
    assert_eq!(gateway.logged("trusted-proxies").len(), 1);
}
