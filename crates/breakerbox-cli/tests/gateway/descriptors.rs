//! What the gateway does when it is short of file descriptors.

use std::process::Command;

use hyper::Request;

use crate::support::http2::{body, client, run};
use crate::support::{Gate, Gateway, Upstream, Wire, command, route, wait_until};

/// The gateway, with a soft limit that is far too low, and how many clients it says that it takes.
fn with_few_descriptors(upstream: &Upstream) -> (Gateway, usize) {
    let mut shell = Command::new("/bin/sh");
    let script = r#"ulimit -S -n 40 && ulimit -H -n 128 && exec "$0" "$@""#;
    shell
        .env_clear()
        .args(["-c", script])
        .arg(command().get_program());
    let gateway = Gateway::start_by(shell, route(upstream, ""));
    let room = gateway.wait_for_log("limit on open files", 1)["connections"].as_u64();
    (gateway, room.unwrap() as usize)
}

fn is_alive(gateway: &Gateway) -> bool {
    gateway.admin("/livez", &[]).status() == 200
}

#[test]
fn clients_leave_descriptors_for_upstreams_and_probes() {
    let gate = Gate::default();
    let upstream = Upstream::behind(&gate);
    let (gateway, room) = with_few_descriptors(&upstream);
    assert!((30..64).contains(&room), "{room}");
    let mut clients: Vec<Wire> = (0..130).map(|_| gateway.connect()).collect();
    for mut refused in clients.split_off(room) {
        assert!(refused.read().is_err());
    }
    clients
        .iter_mut()
        .for_each(|client| _ = client.write_head("GET /", &[]));
    upstream.wait_for(room);
    assert!(is_alive(&gateway));
    gate.open();
    assert!(
        clients
            .iter_mut()
            .all(|client| client.read().unwrap().status() == 200)
    );
}

#[test]
fn one_clients_streams_leave_descriptors_for_probes() {
    let gate = Gate::default();
    let upstream = Upstream::behind(&gate);
    let (gateway, _) = with_few_descriptors(&upstream);
    let mut client = run(client(gateway.address));
    let request = || Request::get("http://a/").body(body("")).unwrap();
    let replies = [(); 130].map(|()| client.send_request(request()));
    let refused = || gateway.metric("breakerbox_gateway_requests_total", &[("status", "503")]);
    wait_until("each is sent or refused", || {
        upstream.count() + refused() as usize == 130
    });
    assert!(refused() > 0 && is_alive(&gateway));
    gate.open();
    replies.into_iter().for_each(|reply| drop(run(reply)));
    assert_eq!(gateway.get("/").status(), 200);
}
