//! Traffic that keeps a gateway busy.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread::sleep;
use std::time::Duration;

use super::{Gate, Gateway, Message, Upstream, Wire, reply, wait_until};

/// Eight clients send GETs on lasting connections while `disturb` runs, and each must get a 200.
/// `disturb` is given a function that waits until many more have been answered.
pub(crate) fn under_load(gateway: &Gateway, disturb: impl FnOnce(&dyn Fn(usize))) {
    under_load_at(gateway.address, disturb);
}

pub(crate) fn under_load_at(address: SocketAddr, disturb: impl FnOnce(&dyn Fn(usize))) {
    let (done, answered) = (Gate::default(), AtomicUsize::new(0));
    let start = std::time::Instant::now();
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                let mut client = Wire::connect(address);
                while !done.is_open() && start.elapsed().as_secs() < 120 {
                    assert_eq!(client.ask("GET /", &[]).status(), 200);
                    answered.fetch_add(1, SeqCst);
                }
            });
        }
        disturb(&|more| {
            let goal = answered.load(SeqCst) + more;
            wait_until("the load has gone on", || answered.load(SeqCst) >= goal);
        });
        done.open();
    });
}

/// Answers `/` at once, and any other path once `gate` is open.
pub(crate) fn holding(gate: &Gate) -> Upstream {
    let gate = gate.clone();
    Upstream::new(move |request, _, wire| {
        if request.target() != "/" {
            gate.pass();
        }
        wire.write(reply(200, "own"));
    })
}

/// Lets the limit learn what is usual, then piles up held requests until one is refused.
pub(crate) fn pile_up(gateway: &Gateway, upstream: &Upstream) -> (Vec<Wire>, Message) {
    gateway.statuses(200);
    let mut held = Vec::new();
    loop {
        assert!(held.len() < 500, "nothing is refused");
        let before = upstream.count();
        let mut client = gateway.connect();
        client.write_head("GET /held", &[]);
        let answered = || gateway.metric("breakerbox_gateway_requests_total", &[]) > 200;
        wait_until("it is sent or refused", || {
            upstream.count() > before || answered()
        });
        if upstream.count() == before {
            return (held, client.read().unwrap());
        }
        held.push(client);
        sleep(Duration::from_millis(10));
    }
}
