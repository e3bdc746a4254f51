//! Kinds of traffic, and the part that each must cut off.

use std::time::Duration;

use breakerbox::Settings;
use fastrand::Rng;

use crate::world::{Ask, ERROR, HANG, OK, Reply, World, ask};

const PDF: &str = "b GET /invoices/{id}/pdf";

/// Each preset, with a few seeds.
fn worlds() -> impl Iterator<Item = World> {
    let presets = [Settings::default(), Settings::adaptive()].into_iter();
    presets.flat_map(|settings| {
        (0..3).map(move |seed| World {
            settings: settings.clone(),
            seed,
            ..World::default()
        })
    })
}

/// Seven requests in ten are for a PDF.
fn invoices(rng: &mut Rng, clients: u32) -> Ask {
    let path = match rng.usize(0..10) {
        other @ 0..3 => ["/invoices", "/invoices/7", "/me"][other].to_owned(),
        _ => format!("/invoices/{}/pdf", rng.u32(..)),
    };
    ask(rng.u32(0..clients), path)
}

fn is_pdf(ask: &Ask) -> bool {
    ask.path.ends_with("pdf")
}

#[test]
fn a_broken_endpoint_is_cut_off_alone() {
    for (clients, instances, from) in [
        (1, 1, 0),
        (1, 1, 10_000),
        (50, 1, 0),
        (50, 3, 10_000),
        (5_000, 3, 0),
    ] {
        for world in worlds() {
            let world = World { instances, ..world };
            let played = world.play(
                |rng, _| invoices(rng, clients),
                |_, ask| {
                    if is_pdf(ask) && ask.at >= from {
                        ERROR
                    } else {
                        OK
                    }
                },
            );
            let case = format!("{clients} {instances} {from} {}", world.seed);
            assert_eq!(played.opened(), [PDF], "{case}");
            let admitted = played.admitted(|it| is_pdf(it) && it.at > from);
            assert!(admitted < 0.1, "{case}: {admitted}");
        }
    }
}

#[test]
fn without_isolation_the_route_has_one_circuit() {
    let world = World {
        isolates: false,
        ..World::default()
    };
    let played = world.play(
        |rng, _| invoices(rng, 1),
        |_, ask| if is_pdf(ask) { ERROR } else { OK },
    );
    assert_eq!((played.opened(), played.breakers), (vec!["b"], 1));
}

#[test]
fn a_few_clients_that_fail_cut_off_nobody_else() {
    for (bad, url) in [
        (1, "/items/13"),
        (2, "/items/13"),
        (2, "/report"),
        (5, "/items/13"),
    ] {
        for world in worlds() {
            let played = world.play(
                |rng, _| match rng.u32(0..5) {
                    0 => ask(100 + rng.u32(0..48), format!("/items/{}", rng.u32(20..99))),
                    _ => ask(rng.u32(0..bad), url),
                },
                |_, ask| if ask.client < bad { ERROR } else { OK },
            );
            // At the very start, the others may not have been seen yet.
            let admitted = played.admitted(|it| it.client >= bad && it.at > 12_000);
            assert_eq!(admitted, 1.0, "{bad} {url} {}", world.seed);
        }
    }
}

#[test]
fn two_busy_clients_that_fail_from_the_start_cut_off_nobody_else() {
    for (world, one_in) in worlds().zip([2, 3, 5, 9].into_iter().cycle()) {
        let mut turn = 0..;
        let played = world.play(
            |_, _| match turn.next().unwrap() {
                turn if turn % one_in == 0 => ask(2 + turn / one_in % 48, "/items/1"),
                turn => ask(turn / 2 % 2, "/items/13"),
            },
            |_, ask| {
                if ask.client < 2 {
                    ERROR
                } else {
                    Reply { takes: 1, ..OK }
                }
            },
        );
        assert_eq!(played.openings, [], "{one_in}");
    }
}

#[test]
fn a_client_that_fails_on_many_endpoints_of_its_own_cuts_off_nobody_else() {
    for world in worlds() {
        let played = world.play(
            |rng, at| match at < 5_000 || rng.u32(0..5) == 0 {
                true => ask(1 + rng.u32(0..20), "/"),
                false => ask(0, format!("/{}", rng.lowercase())),
            },
            |_, ask| if ask.client == 0 { ERROR } else { OK },
        );
        assert_eq!(played.admitted(|it| it.client > 0), 1.0);
    }
}

#[test]
fn a_healthy_monitor_hides_no_outage() {
    for endpoints in [1, 4, 26] {
        for world in worlds() {
            let played = world.play(
                |rng, _| match rng.u32(0..20) {
                    0 => ask(1, "/health"),
                    _ => ask(0, format!("/{}", char::from(b'a' + rng.u8(0..endpoints)))),
                },
                |_, ask| {
                    if ask.client == 1 || ask.at < 10_000 {
                        OK
                    } else {
                        ERROR
                    }
                },
            );
            let admitted = played.admitted(|it| it.client == 0 && it.at > 20_000);
            assert!(admitted < 0.15, "{endpoints} {}: {admitted}", world.seed);
        }
    }
}

#[test]
fn failures_everywhere_open_the_routes_circuit_until_they_end() {
    for (clients, instances, percent) in [
        (1, 1, 100),
        (2, 1, 100),
        (50, 3, 100),
        (5_000, 1, 100),
        (1, 1, 75),
        (50, 3, 75),
    ] {
        for world in worlds() {
            let world = World {
                instances,
                seconds: 90,
                ..world
            };
            let played = world.play(
                |rng, _| {
                    ask(
                        rng.u32(0..clients),
                        ["/a", "/b", "/c", "/d"][rng.usize(0..4)],
                    )
                },
                |rng, ask| {
                    if (15_000..45_000).contains(&ask.at) && rng.u32(0..100) < percent {
                        ERROR
                    } else {
                        OK
                    }
                },
            );
            let case = format!(
                "{clients} {instances} {percent} {}: {}",
                world.seed,
                played.admitted(|it| (25_000..45_000).contains(&it.at))
            );
            assert!(
                played
                    .openings
                    .iter()
                    .any(|(at, name)| name == "b" && *at < 24_000),
                "{case} {:?}",
                played.openings
            );
            assert!(
                played.admitted(|it| (25_000..45_000).contains(&it.at))
                    < if percent == 100 { 0.1 } else { 0.3 },
                "{case}"
            );
            assert_eq!(played.admitted(|it| it.at > 75_000), 1.0, "{case}");
        }
    }
}

#[test]
fn one_urls_retry_after_holds_for_no_other_url() {
    let paused = Reply {
        status: 503,
        retry_after: Some(Duration::from_secs(3_600)),
        ..ERROR
    };
    for (url, other, free_from) in [
        ("/report", "/me", 0),
        ("/items/13", "/me", 0),
        ("/items/13", "/items/14", 10_000),
        ("/report?id=13", "/report?id=14", 10_000),
    ] {
        // The other client comes only after the first has had the upstream to itself.
        let played = World::default().play(
            |rng, at| {
                if at < 2_000 || rng.bool() {
                    ask(0, url)
                } else {
                    ask(1, other)
                }
            },
            |_, ask| if ask.client == 0 { paused } else { OK },
        );
        assert_eq!(
            played.admitted(|it| it.client == 1 && it.at > free_from),
            1.0,
            "{url} {other}"
        );
    }
}

#[test]
fn a_hang_opens_the_circuit_within_seconds_though_clients_leave() {
    for (clients, instances, is_grpc) in [
        (1, 1, false),
        (50, 1, false),
        (50, 3, false),
        (1, 1, true),
        (50, 3, true),
    ] {
        for world in worlds() {
            let world = World {
                instances,
                seconds: 70,
                ..world
            };
            let played = world.play(
                |rng, _| Ask {
                    patience: Some(rng.u64(900..1_100)),
                    is_grpc,
                    ..ask(rng.u32(0..clients), "/a")
                },
                |_, ask| {
                    if (20_000..40_000).contains(&ask.at) {
                        HANG
                    } else {
                        OK
                    }
                },
            );
            let case = format!(
                "{clients} {instances} {is_grpc} {}: {:?}",
                world.seed, played.openings
            );
            assert!(
                played
                    .openings
                    .iter()
                    .any(|(at, name)| name == "b" && *at < 27_000),
                "{case}"
            );
            assert_eq!(played.admitted(|it| it.at > 52_000), 1.0, "{case}");
        }
    }
}

#[test]
fn long_polls_that_their_clients_leave_open_nothing() {
    // The percentage of polls that find something waiting, and so end at once.
    for (instances, at_once) in [(1, 0), (1, 30), (3, 0), (3, 30)] {
        for world in worlds() {
            let world = World { instances, ..world };
            let played = world.play(
                |rng, _| Ask {
                    patience: Some(1_000),
                    ..ask(
                        rng.u32(0..20),
                        if rng.u32(0..5) == 0 { "/me" } else { "/poll" },
                    )
                },
                |rng, ask| match ask.path == "/poll" && rng.u32(0..100) >= at_once {
                    true => Reply {
                        takes: 20_000,
                        ..OK
                    },
                    false => OK,
                },
            );
            assert_eq!(played.openings, [], "{instances} {at_once} {}", world.seed);
        }
    }
}

#[test]
fn one_clients_retry_after_on_several_urls_holds_for_no_other() {
    let paused = Reply {
        status: 503,
        retry_after: Some(Duration::from_secs(3_600)),
        ..ERROR
    };
    let played = World::default().play(
        |rng, at| {
            if at < 4_000 {
                ask(0, ["/a", "/b"][rng.usize(0..2)])
            } else {
                ask(1, "/me")
            }
        },
        |_, ask| if ask.client == 0 { paused } else { OK },
    );
    assert_eq!(played.admitted(|it| it.client == 1), 1.0);
}

#[test]
fn strangers_that_get_401_hide_no_outage() {
    let played = World::default().play(
        |rng, _| ask(rng.u32(0..50).saturating_sub(47), "/"),
        |_, ask| {
            if ask.client == 0 {
                ERROR
            } else {
                Reply { status: 401, ..OK }
            }
        },
    );
    let admitted = played.admitted(|it| it.client == 0);
    assert!(admitted < 0.3, "{admitted}");
}

#[test]
fn watches_that_were_quick_at_first_open_nothing() {
    // How many end at once, whether other calls succeed meanwhile, and whether the watches are gRPC calls.
    for (quick, has_others, is_grpc) in [
        (1, false, false),
        (16, true, false),
        (0, true, true),
        (3, true, true),
    ] {
        let mut watches = 0..;
        let played = World::default().play(
            |rng, _| match has_others && rng.bool() {
                true => ask(0, "/me"),
                false => Ask {
                    patience: Some(2_000),
                    is_grpc,
                    ..ask(0, "/watch")
                },
            },
            |_, ask| {
                if ask.path == "/watch" && watches.next().unwrap() >= quick {
                    Reply {
                        takes: 20_000,
                        ..OK
                    }
                } else {
                    OK
                }
            },
        );
        assert_eq!(played.openings, [], "{quick} {has_others} {is_grpc}");
    }
}

#[test]
fn polls_that_looked_hung_are_served_once_their_probes_have_ended() {
    let played = World::default().play(
        |_, _| Ask {
            patience: Some(2_000),
            ..ask(0, "/poll")
        },
        |_, ask| {
            if ask.at < 4_000 {
                OK
            } else {
                Reply {
                    takes: 20_000,
                    ..OK
                }
            }
        },
    );
    assert_eq!(played.admitted(|it| it.at > 50_000), 1.0);
}

#[test]
fn a_second_hang_opens_the_circuit_though_the_first_ended_in_successes() {
    let world = World {
        per_second: 15,
        ..World::default()
    };
    let played = world.play(
        |_, _| Ask {
            patience: Some(1_000),
            ..ask(0, "/")
        },
        |_, ask| match ask.at {
            4_000..12_000 => Reply {
                takes: 12_000 - ask.at,
                ..OK
            },
            22_000.. => HANG,
            _ => OK,
        },
    );
    assert!(
        played
            .openings
            .iter()
            .any(|(at, _)| (22_000..29_000).contains(at)),
        "{:?}",
        played.openings
    );
}

#[test]
fn an_endpoint_that_is_cut_off_stays_to_blame_while_the_others_are_idle() {
    for world in worlds() {
        let world = World {
            seconds: 240,
            per_second: 10,
            ..world
        };
        let played = world.play(
            |rng, at| match (20_000..200_000).contains(&at) || rng.bool() {
                true => ask(0, "/pdf"),
                false => ask(0, ["/a", "/b"][rng.usize(0..2)]),
            },
            |_, ask| {
                if is_pdf(ask) && ask.at > 5_000 {
                    ERROR
                } else {
                    OK
                }
            },
        );
        assert_eq!(played.opened(), ["b GET /pdf"]);
    }
}

#[test]
fn the_old_successes_of_quiet_clients_do_not_delay_an_opening_for_long() {
    for world in worlds() {
        let played = world.play(
            |rng, _| match rng.u32(0..50) {
                0 => ask(1 + rng.u32(0..4), "/a"),
                _ => ask(0, "/a"),
            },
            |_, ask| if ask.at >= 30_000 { ERROR } else { OK },
        );
        let opened_at = played.openings[0].0;
        assert!((30_000..38_500).contains(&opened_at), "{opened_at}");
    }
}

#[test]
fn a_crowd_of_refused_clients_does_not_erase_the_evidence_of_an_outage() {
    let world = World {
        seconds: 90,
        per_second: 500,
        ..World::default()
    };
    let played = world.play(
        |rng, _| ask(rng.u32(..), "/a"),
        |_, ask| if ask.at >= 10_000 { ERROR } else { OK },
    );
    let late = played.asks.iter().filter(|it| it.at >= 20_000);
    let admitted = late.filter(|it| it.instance.is_some()).count();
    assert!(admitted < 30, "{admitted}");
}

#[test]
fn calls_that_hung_before_an_endpoint_was_cut_off_do_not_fail_its_probes() {
    for world in worlds() {
        let world = World {
            seconds: 90,
            ..world
        };
        let has_hung = |ask: &Ask| is_pdf(ask) && (5_000..30_000).contains(&ask.at);
        let played = world.play(
            |rng, _| invoices(rng, 50),
            |_, ask| if has_hung(ask) { HANG } else { OK },
        );
        assert_eq!(played.openings.len(), 1, "{:?}", played.openings);
        assert_eq!(played.admitted(|it| it.at > 50_000), 1.0);
    }
}
