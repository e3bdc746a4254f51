//! Which instance gets a request, and which is taken out.

use crate::world::{Ask, ERROR, HANG, OK, Reply, World, ask};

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
