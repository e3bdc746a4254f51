//! What an endpoint is, and how many there can be.

use breakerbox_gateway::internals::judge::JudgedRequest;

use crate::world::{ERROR, OK, Reply, World, ask};

#[test]
fn identifiers_are_folded_and_words_are_not() {
    let long = format!("/{}", "a".repeat(65));
    for (path, endpoint) in [
        ("/", "/"),
        ("/a?b=/c", "/a"),
        ("/invoices/42/pdf/", "/invoices/{id}/pdf"),
        ("//a;jsessionid=x/b", "/a/b"),
        ("/u/f47ac10b-58cc-4372-a567-0e02b2c3d479", "/u/{id}"),
        ("/u/01ARZ3NDEKTSV4RRFFQ69G5FAV/deadbeef", "/u/{id}/{id}"),
        (
            "/u/INV-2024/cus_NffrFeUfNV2Hib9/dQw4w9WgXcQ",
            "/u/{id}/{id}/{id}",
        ),
        (
            "/u/ada@example.test/caf%C3%A9/é/<b>/\u{1b}",
            "/u/{id}/{id}/{id}/{id}/{id}",
        ),
        (&long, "/{id}"),
        (
            "/v1/v2alpha1/oauth2/s3/index.html/a:batchGet",
            "/v1/v2alpha1/oauth2/s3/index.html/a:batchGet",
        ),
        ("/a/b/c/d/e/f/g/h/i", "/a/b/c/d/e/f/g/h"),
        ("/shop.v1.X509/Sha256", "/shop.v1.X509/Sha256"),
    ] {
        let request = JudgedRequest {
            client: [0; 4].into(),
            method: "POST",
            target: path,
            is_grpc: path.starts_with("/shop"),
        };
        assert_eq!(request.endpoint(None), format!("POST {endpoint}"));
    }
}

/// A name that does not look like an identifier.
fn name(number: u32) -> String {
    number
        .to_string()
        .bytes()
        .map(|digit| char::from(digit - b'0' + b'k'))
        .collect()
}

#[test]
fn many_distinct_paths_make_few_breakers_and_hide_no_outage() {
    for (names, monitors) in [
        (u32::MAX, 0),
        (u32::MAX, 1),
        (u32::MAX, 3),
        (300, 0),
        (300, 1),
        (300, 3),
    ] {
        let world = World {
            per_second: 200,
            ..World::default()
        };
        let played = world.play(
            |rng, _| match rng.u32(0..100) {
                monitor if monitor < monitors => ask(1 + monitor, "/health"),
                _ => ask(0, format!("/{}", name(rng.u32(0..names)))),
            },
            |_, ask| {
                if ask.client > 0 || ask.at < 10_000 {
                    OK
                } else {
                    ERROR
                }
            },
        );
        let admitted = played.admitted(|it| it.client == 0 && it.at > 25_000);
        assert!(admitted < 0.25, "{names} {monitors}: {admitted}");
        assert!(played.breakers <= 66, "{}", played.breakers);
    }
}

#[test]
fn paths_that_cannot_be_folded_cut_off_no_healthy_endpoint() {
    for names in [u32::MAX, 300, 40] {
        let world = World {
            per_second: 200,
            ..World::default()
        };
        let played = world.play(
            |rng, at| match rng.usize(0..if at < 5_000 { 3 } else { 20 }) {
                healthy @ 0..3 => ask(0, ["/a", "/b", "/c"][healthy]),
                _ => ask(0, format!("/users/{}/avatar", name(rng.u32(0..names)))),
            },
            |_, ask| if ask.path.len() == 2 { OK } else { ERROR },
        );
        assert_eq!(played.admitted(|it| it.path.len() == 2), 1.0, "{names}");
        let admitted = played.admitted(|it| it.path.len() > 2 && it.at > 25_000);
        assert!(admitted < 0.25, "{names}: {admitted}");
    }
}

#[test]
fn an_endpoint_that_has_recovered_gives_up_its_breaker() {
    let world = World {
        per_second: 5,
        seconds: 900,
        ..World::default()
    };
    // Two endpoints fail, one long after the other.
    let played = world.play(
        |rng, _| ask(0, ["/a", "/b", "/c"][rng.usize(0..3)]),
        |_, ask| match (&*ask.path, ask.at / 60_000) {
            ("/a", 1) | ("/b", 13) => ERROR,
            _ => OK,
        },
    );
    assert_eq!(
        (played.opened(), played.breakers),
        (vec!["b GET /a", "b GET /b"], 2)
    );
}

#[test]
fn a_segment_that_is_ever_new_counts_as_an_identifier() {
    let played = World::default().play(
        |rng, _| {
            ask(
                0,
                format!(
                    "/users/{}{}",
                    name(rng.u32(..)),
                    if rng.u32(0..4) == 0 { "" } else { "/pdf" }
                ),
            )
        },
        |_, ask| {
            if ask.path.ends_with("/pdf") && ask.at > 2_000 {
                ERROR
            } else {
                OK
            }
        },
    );
    assert_eq!(played.opened(), ["b GET /users/{id}/pdf"]);
}

#[test]
fn many_broken_endpoints_keep_no_quiet_healthy_ones_out() {
    for (broken, seed) in [8, 8, 20, 60].into_iter().zip(0..) {
        let (world, mut turn) = (
            World {
                seed,
                per_second: 30,
                ..World::default()
            },
            0..,
        );
        let played = world.play(
            |_, at| match turn.next().unwrap() {
                turn if turn % 5 == 0 => ask(0, ["/a", "/b", "/c"][turn as usize % 3]),
                _ if at < 5_000 => ask(0, "/missing"),
                turn => ask(0, format!("/x/{}", name(turn % broken))),
            },
            |_, ask| match ask.path.as_str() {
                "/missing" => Reply { status: 404, ..OK },
                path if path.len() == 2 => OK,
                _ => ERROR,
            },
        );
        assert_eq!(played.admitted(|it| it.path.len() == 2), 1.0, "{broken}");
    }
}

#[test]
fn recovered_endpoints_soon_make_room_for_the_breaker_of_another() {
    let world = World {
        seconds: 90,
        per_second: 200,
        ..World::default()
    };
    let played = world.play(
        |rng, at| match rng.u32(0..10) {
            0..3 => ask(0, ["/a", "/b", "/c"][rng.usize(0..3)]),
            _ if at >= 60_000 => ask(0, "/a"),
            _ => ask(0, format!("/{0}/{0}", name(at as u32 / 300 % 70))),
        },
        |_, ask| match ask.path.as_str() {
            "/a" if ask.at > 60_000 => ERROR,
            path if path.len() > 2 && ask.at < 21_000 => ERROR,
            _ => OK,
        },
    );
    let mut late = Vec::from_iter(
        played
            .openings
            .iter()
            .filter(|(at, _)| *at > 60_000)
            .map(|(_, name)| name),
    );
    late.dedup();
    assert_eq!(late, ["b GET /a"]);
}
