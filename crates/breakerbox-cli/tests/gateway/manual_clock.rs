//! Rules that take seconds to show, played through the gateway's judge on a manual clock.

use std::collections::BTreeMap;
use std::iter::repeat_n;
use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use breakerbox::{Breaker, Bulkhead, ManualClock, Outcome, Registry, Settings, State};
use breakerbox_gateway::internals::judge::{
    Balancer, Check, Choice, Health, Instance, Judge, JudgedCall, JudgedRequest, Part, Patience,
    Results,
};
use breakerbox_tower::internals::Blame;

const GET: JudgedRequest<'static> = JudgedRequest {
    client: IpAddr::V4(Ipv4Addr::LOCALHOST),
    method: "GET",
    target: "/",
    is_grpc: false,
};

fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

fn registry(clock: &ManualClock) -> Registry {
    let builder = Registry::builder().clock(clock.clone());
    builder.timed(true).build().unwrap()
}

/// Ends a call, and returns the part that its failure was charged to.
fn end(mut call: JudgedCall, blame: Blame) -> Option<Part> {
    let part = call.settle(blame, None);
    call.held.record(Outcome::Success);
    part
}

/// A service of two instances. Three failures in a row take an instance out for `cooldown`.
struct Service {
    clock: ManualClock,
    balancer: Balancer,
    breakers: [Breaker; 2],
}

impl Service {
    fn new(cooldown: Duration) -> Self {
        let clock = ManualClock::new();
        let (registry, settings) = (registry(&clock), Settings::consecutive(3, cooldown));
        let breakers = ["a", "b"].map(|name| registry.configure(name, settings.clone()).unwrap());
        let instances = breakers.clone().map(|breaker| {
            let health = Health::new(&registry, false);
            health.set_check(Check::Passed);
            Instance { breaker, health }
        });
        Self {
            balancer: Balancer::new(&registry, instances.into(), Results::default()),
            clock,
            breakers,
        }
    }

    fn begin(&self, target: &str) -> (Choice<'_>, JudgedCall) {
        let request = JudgedRequest { target, ..GET };
        let chosen = self.balancer.choose(&request, false, &[], &mut Vec::new());
        chosen.unwrap()
    }

    /// Makes a call of one millisecond, which fails on the instance `sick`. Returns the chosen instance.
    fn call(&self, sick: Option<usize>) -> usize {
        let (choice, call) = self.begin("/");
        let (place, fails) = (choice.place, Some(choice.place) == sick);
        self.clock.advance(millis(1));
        choice.add_reply(fails);
        end(call, if fails { Blame::Server } else { Blame::Nobody });
        place
    }

    fn states(&self) -> [State; 2] {
        self.breakers.each_ref().map(Breaker::state)
    }
}

#[test]
fn an_instance_that_comes_back_gets_its_share_gradually() {
    let service = Service::new(millis(100));
    (0..10).for_each(|_| _ = service.call(Some(0)));
    assert_eq!(service.states(), [State::Open, State::Closed]);
    let share_after = |pause| {
        service.clock.advance(millis(pause));
        (0..40).filter(|_| service.call(None) == 0).count()
    };
    let [first, halfway, last] = [200, 5_000, 5_000].map(share_after);
    assert!(
        0 < first && first < halfway && halfway <= 14,
        "{first}, then {halfway}"
    );
    assert_eq!(last, 20);
}

#[test]
fn long_polls_among_quick_calls_take_no_instance_out() {
    let service = Service::new(Duration::from_hours(1));
    assert_eq!([(); 2].map(|()| service.call(None)), [0, 1]);
    let mut polls = [(); 7].map(|()| service.begin("/?poll=0"));
    for turn in 1..=20 {
        // The instance with fewer polls gets every quick call, and the other serves nothing.
        assert_eq!(service.call(None), 1);
        service.clock.advance(millis(100));
        // The gateway looks at each waiting call twice a second.
        if turn % 5 == 0 {
            for (_, poll) in &mut polls {
                poll.settle_if_hung(Patience::Waiting);
            }
        }
    }
    assert_eq!(service.states(), [State::Closed; 2]);
}

#[test]
fn a_grpc_deadline_counts_only_if_calls_usually_fit_in_it() {
    let clock = ManualClock::new();
    let registry = registry(&clock);
    let judge = Judge::of_route(&registry, Some(registry.get("b")), true, Results::default());
    let request = JudgedRequest {
        is_grpc: true,
        ..GET
    };
    let call = |takes, blame| {
        let call = judge.admit(&request, None).unwrap();
        clock.advance(millis(takes));
        end(call, blame)
    };
    (0..10).for_each(|_| assert_eq!(call(50, Blame::Deadline), None));
    call(500, Blame::Nobody);
    assert_eq!(call(50, Blame::Deadline), None);
    assert_eq!(call(1_500, Blame::Deadline), Some(Part::Route));
}

/// The breaker and the limit are those that `--upstream` sets up.
#[test]
fn an_adaptive_limit_serves_quick_calls_beside_a_slow_client() {
    let clock = ManualClock::new();
    let registry = registry(&clock);
    let breaker = registry.configure("b", Settings::adaptive()).unwrap();
    let judge = Judge::of_route(&registry, Some(breaker), true, Results::default());
    let limit = Bulkhead::adaptive_builder().clock(clock.clone());
    let limit = limit.build().unwrap();

    // The calls in flight, by the millisecond at which they end.
    let (mut running, mut now) = (BTreeMap::<u64, Vec<JudgedCall>>::new(), 0);
    let mut is_refused = |&(pause, target, takes): &(u64, &str, u64)| {
        for _ in 0..pause {
            clock.advance(millis(1));
            now += 1;
            for call in running.remove(&now).unwrap_or_default() {
                end(call, Blame::Nobody);
            }
        }
        let Ok(slot) = limit.try_acquire() else {
            return true;
        };
        let call = judge.admit(&JudgedRequest { target, ..GET }, Some(slot));
        running.entry(now + takes).or_default().push(call.unwrap());
        false
    };
    let quick = repeat_n((7, "/", 5), 100);
    assert_eq!(quick.filter(&mut is_refused).count(), 0);
    let mixed = repeat_n([(3, "/slow", 1_000), (3, "/", 5)], 400).flatten();
    let refused = mixed.filter(&mut is_refused).count();
    assert!(refused < 16, "{refused}");
}
