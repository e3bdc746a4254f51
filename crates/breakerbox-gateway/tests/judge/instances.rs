//! Which instance gets a request, and which is taken out.

use crate::world::{Ask, ERROR, HANG, OK, Played, Reply, World, ask};

/// Plays 15 s over three endpoints, in which client 0 sends a third of the requests. After 5 s, `failure_rate`
/// gives each request's chance to fail.
fn play(instances: usize, failure_rate: impl Fn(&Ask) -> f64) -> Played {
    let world = World {
        instances,
        per_second: 150,
        seconds: 15,
        ..World::default()
    };
    world.play(
        |rng, _| {
            let client = if rng.u32(0..3) == 0 {
                0
            } else {
                rng.u32(1..50)
            };
            ask(client, ["/a", "/b", "/c"][rng.usize(0..3)])
        },
        |rng, ask| match ask.at > 5_000 && rng.f64() < failure_rate(ask) {
            true => ERROR,
            false => Reply {
                takes: rng.u64(5..60),
                ..OK
            },
        },
    )
}

/// The places of the instances that were taken out at least once.
fn taken_out(played: &Played) -> Vec<usize> {
    let opened = played.opened().into_iter();
    let mut places = Vec::from_iter(opened.filter_map(|it| it.strip_prefix("s@")?.parse().ok()));
    places.sort_unstable();
    places
}

#[test]
fn a_broken_endpoint_is_cut_off_and_most_instances_stay_however_many_they_are() {
    for instances in [3, 20, 40, 100] {
        let played = play(instances, |ask| f64::from(ask.path == "/a"));
        assert!(played.opened().contains(&"b GET /a"), "{instances}");
        assert_eq!(played.share(|it| it.path != "/a", |it| it.is_served), 1.0);
        // Until every instance has failed, the first instances that fail look broken, and a few are taken out once.
        let out = taken_out(&played);
        assert!(out.len() <= instances.div_ceil(4), "{instances}: {out:?}");
        let mut late = played.openings.iter().filter(|(at, _)| *at > 8_000);
        assert!(late.all(|(_, name)| name == "b GET /a"), "{instances}");
    }
}

#[test]
fn a_client_that_keeps_failing_takes_out_no_instance() {
    for instances in [3, 6, 20, 100] {
        let played = play(instances, |ask| f64::from(ask.client == 0));
        assert_eq!(played.opened(), [""; 0], "{instances}");
    }
}

#[test]
fn a_broken_instance_is_found_beside_a_client_that_keeps_failing() {
    for instances in [3, 20, 100] {
        let played = play(instances, |ask| {
            f64::from(ask.client == 0 || ask.instance == Some(0))
        });
        assert_eq!(played.opened(), ["s@0"], "{instances}");
    }
}

#[test]
fn failures_that_all_instances_share_take_out_few_of_them() {
    for instances in [20, 100] {
        let out = taken_out(&play(instances, |_| 0.3));
        assert!(out.len() <= instances / 4, "{instances}: {out:?}");
    }
}

#[test]
fn a_broken_half_of_the_instances_is_taken_out() {
    for instances in [6, 20, 100] {
        let played = play(instances, |ask| {
            f64::from(ask.instance < Some(instances / 2))
        });
        assert_eq!(taken_out(&played), Vec::from_iter(0..instances / 2));
    }
}

#[test]
fn an_outage_of_many_instances_opens_the_routes_circuit_alone() {
    let world = World {
        instances: 100,
        per_second: 200,
        seconds: 10,
        ..World::default()
    };
    let played = world.play(|rng, _| ask(rng.u32(0..50), "/a"), |_, _| ERROR);
    assert_eq!(played.opened(), ["b"]);
}

#[test]
fn a_sick_instance_is_taken_out_though_it_answers_a_monitor() {
    for (seed, one_in) in (0..10).zip([20, 2].into_iter().cycle()) {
        let world = World {
            instances: 3,
            seed,
            ..World::default()
        };
        let played = world.play(
            |rng, _| {
                if rng.u32(0..one_in) == 0 {
                    ask(1, "/health")
                } else {
                    ask(0, "/a")
                }
            },
            |_, ask| {
                if ask.instance == Some(0) && ask.client == 0 {
                    ERROR
                } else {
                    OK
                }
            },
        );
        assert_eq!(played.opened(), ["s@0"], "{seed}");
        let served = played.share(|it| it.client == 0, |it| it.is_served);
        assert!(served > 0.95, "{seed}: {served}");
    }
}

#[test]
fn an_instance_that_is_just_back_takes_over_from_one_that_stalls() {
    let lost = |ramping| {
        let world = World {
            instances: 2,
            ramping,
            seconds: 20,
            ..World::default()
        };
        let played = world.play(
            |_, _| ask(0, "/a"),
            |_, ask| {
                if ask.instance == Some(1) && ask.at > 3_000 {
                    HANG
                } else {
                    Reply { takes: 50, ..OK }
                }
            },
        );
        played.asks.iter().filter(|it| !it.is_served).count()
    };
    let (cold, warm) = (lost(Some(0)), lost(None));
    assert!(cold <= warm + 6, "{cold} against {warm}");
}

#[test]
fn an_instance_that_answers_errors_at_once_gets_no_more_than_its_share() {
    for status in [404, 429] {
        let world = World {
            instances: 3,
            per_second: 200,
            seconds: 10,
            ..World::default()
        };
        let played = world.play(
            |_, _| ask(0, "/a"),
            |rng, ask| match ask.instance {
                Some(0) => Reply { status, ..ERROR },
                _ => Reply {
                    takes: rng.u64(20..200),
                    ..OK
                },
            },
        );
        let share = played.share(|_| true, |it: &Ask| it.instance == Some(0));
        assert!(share <= 1.0 / 3.0, "{share}");
    }
}
