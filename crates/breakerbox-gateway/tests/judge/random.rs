//! Random traffic over clients, endpoints and instances, of which one part is broken or none.

use breakerbox::Settings;
use fastrand::Rng;

use crate::world::{Ask, ERROR, HANG, OK, Reply, World, ask};

const BREAKS_AT: u64 = 20_000;

/// One a second, from when a broken part must be cut off until the run ends.
const PROBES: usize = 28;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Broken {
    Nothing,
    Client,
    Endpoint,
    Instance,
    Everything,
}

/// Draws numbers below `count`, with 0 as busy as all others together, or as busy as any other.
fn draw(rng: &mut Rng, count: u32, is_skewed: bool) -> u32 {
    if is_skewed && rng.bool() {
        0
    } else {
        rng.u32(0..count)
    }
}

/// Returns what went wrong.
fn run(seed: u64) -> Option<String> {
    use Broken::{Client, Endpoint, Everything, Instance, Nothing};
    let rng = &mut Rng::with_seed(seed);
    let broken = [Nothing, Client, Endpoint, Instance, Everything][seed as usize % 5];
    // A part can be told from the whole only if it has siblings.
    let mut count =
        |part, choices: &[u32]| choices[rng.usize(usize::from(broken == part) * 2..choices.len())];
    let clients = count(Client, &[1, 2, 5, 50, 2_000]);
    let (endpoints, instances) = (
        count(Endpoint, &[1, 1, 2, 4, 12]),
        count(Instance, &[1, 1, 2, 3, 6]),
    );
    let (is_skewed, hangs, noise) = (
        rng.bool(),
        rng.u32(0..3) == 0,
        [0.0, 0.0, 0.01, 0.03][rng.usize(0..4)],
    );
    let world = World {
        instances: instances as usize,
        settings: if rng.bool() {
            Settings::default()
        } else {
            Settings::adaptive()
        },
        per_second: [20, 50, 200][rng.usize(0..3)],
        seed,
        ..World::default()
    };
    let is_broken = |ask: &Ask| match broken {
        _ if ask.at < BREAKS_AT => false,
        Nothing => false,
        Client => ask.client == 0,
        Endpoint => ask.path.starts_with("/a/"),
        Instance => ask.instance == Some(0),
        Everything => true,
    };
    let played = world.play(
        |rng, _| {
            let name = char::from(b'a' + draw(rng, endpoints, is_skewed) as u8);
            let ask = ask(
                draw(rng, clients, is_skewed),
                format!("/{name}/{}", rng.u32(..)),
            );
            Ask {
                patience: Some(1_000),
                ..ask
            }
        },
        |rng, ask| match is_broken(ask) {
            true if hangs => HANG,
            false if rng.f64() >= noise => Reply {
                takes: rng.u64(5..60),
                ..OK
            },
            _ => ERROR,
        },
    );

    let is_late = |ask: &Ask| ask.at > BREAKS_AT + 12_000;
    let healthy = (broken != Everything).then(|| played.admitted(|it| !is_broken(it)));
    let leak = match broken {
        Nothing | Client => 0.0,
        Endpoint | Everything => played.admitted(|it| is_late(it) && is_broken(it)),
        Instance => played.share(is_late, is_broken) * f64::from(instances),
    };
    let (rate, opened) = (world.per_second, played.opened());
    // Probes alone are over a fifth of a quiet part's requests.
    let leaked = played
        .asks
        .iter()
        .filter(|it| is_late(it) && is_broken(it) && it.instance.is_some());
    let is_leaky = leak > 0.2 && leaked.count() > PROBES;
    (healthy.is_some_and(|it| it < 0.98) || is_leaky).then(|| {
        format!(
            "seed {seed}: {broken:?}, hangs {hangs}, {clients} clients, {endpoints} endpoints, {instances} instances, {rate}/s, \
             skewed {is_skewed}, noise {noise}: healthy {healthy:.2?}, leak {leak:.2}, opened {opened:?}"
        )
    })
}

fn expect_right_verdicts(seeds: std::ops::Range<u64>, most_wrong: usize) {
    let wrong = Vec::from_iter(seeds.filter_map(run));
    assert!(
        wrong.len() <= most_wrong,
        "{} runs:\n{}",
        wrong.len(),
        wrong.join("\n")
    );
}

#[test]
fn healthy_parts_are_served_and_the_broken_one_is_cut_off() {
    expect_right_verdicts(0..100, 0);
}

#[test]
#[ignore = "takes several minutes"]
fn the_same_holds_for_nearly_all_of_many_more_seeds() {
    // A quiet endpoint that hangs before it has succeeded often is cut off only by its timeouts.
    expect_right_verdicts(100..3_000, 4);
}
