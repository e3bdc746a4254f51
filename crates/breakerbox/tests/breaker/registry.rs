//! Breakers by name: settings, subscriptions and eviction.

use std::sync::{Arc, Mutex};

use breakerbox::{Backoff, Jitter, ManualClock, Mode, Registry, Settings, State};

use crate::support::{fragile, secs};

fn with_capacity(capacity: u32) -> Registry {
    Registry::builder()
        .defaults(fragile())
        .clock(ManualClock::new())
        .capacity(capacity)
        .build()
        .unwrap()
}

fn names(registry: &Registry) -> String {
    registry
        .breakers()
        .iter()
        .map(|breaker| breaker.name())
        .collect()
}

fn fail(registry: &Registry, name: &str) {
    let _ = registry.get(name).call(|| Err::<(), _>(()));
}

#[test]
fn a_name_always_gives_the_same_breaker_even_to_racing_threads() {
    let registry = Registry::new();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                (0..500).for_each(|n| {
                    registry
                        .get(&n.to_string())
                        .call(|| Ok::<_, ()>(()))
                        .unwrap()
                })
            });
        }
    });
    assert_eq!(registry.len(), 500);
    assert!(
        registry
            .breakers()
            .iter()
            .all(|breaker| breaker.snapshot().total_successes == 4)
    );
    assert!(registry.find("unknown").is_none());
}

#[test]
fn new_defaults_reach_only_unconfigured_breakers_and_keep_their_state() {
    let registry = with_capacity(9);
    fail(&registry, "a");
    fail(&registry, "b");
    registry.configure("b", Settings::hystrix()).unwrap();
    registry.set_defaults(Settings::resilience4j()).unwrap();
    assert!(
        registry
            .set_defaults(fragile().with_half_open_max(0))
            .is_err()
    );
    assert!(
        registry
            .configure("c", fragile().with_half_open_max(0))
            .is_err()
    );
    let seen =
        ["a", "b", "c"].map(|name| (registry.get(name).settings(), registry.get(name).state()));
    let (defaults, own) = (Settings::resilience4j(), Settings::hystrix());
    assert_eq!(
        seen,
        [
            (defaults.clone(), State::Open),
            (own, State::Open),
            (defaults, State::Closed)
        ]
    );
}

#[test]
fn subscribers_hear_old_and_new_breakers_and_may_call_the_registry() {
    let (registry, log) = (with_capacity(9), Arc::new(Mutex::new(Vec::new())));
    registry.get("old");
    registry.subscribe(|_| std::panic::resume_unwind(Box::new(())));
    let (writer, inner) = (log.clone(), registry.clone());
    let subscription = registry.subscribe(move |t| {
        writer
            .lock()
            .unwrap()
            .push(inner.get(&format!("{}-seen", t.name)).name().to_owned());
    });
    fail(&registry, "old");
    fail(&registry, "new");
    subscription.cancel();
    fail(&registry, "unheard");
    assert_eq!(*log.lock().unwrap(), ["old-seen", "new-seen"]);
}

#[test]
fn the_longest_idle_goes_first_in_whatever_state() {
    let registry = with_capacity(3);
    ["a", "b", "c", "a"]
        .into_iter()
        .for_each(|name| fail(&registry, name));
    registry.find("b").unwrap().snapshot();
    registry.get("d");
    assert_eq!(names(&registry), "acd");
    registry.get("e");
    assert_eq!(names(&registry), "ade");
    assert_eq!(registry.get("b").state(), State::Closed);
}

#[test]
fn eviction_matches_a_list_ordered_by_use() {
    let (registry, mut by_use, mut rng) =
        (with_capacity(5), Vec::new(), fastrand::Rng::with_seed(3));
    for _ in 0..3000 {
        let name = rng.char('a'..='j');
        by_use.retain(|other| *other != name);
        if rng.u8(..10) == 0 {
            registry.remove(&name.to_string());
        } else {
            fail(&registry, &name.to_string());
            by_use.insert(0, name);
            by_use.truncate(5);
        }
        assert_eq!(
            names(&registry),
            ('a'..='j')
                .filter(|name| by_use.contains(name))
                .collect::<String>()
        );
    }
}

#[test]
fn a_kept_handle_is_idle_only_when_it_is_not_called() {
    let registry = with_capacity(3);
    let (busy, quiet) = (registry.get("a"), registry.get("b"));
    quiet.call(|| Ok::<_, ()>(())).unwrap();
    for name in 'c'..='z' {
        busy.call(|| Ok::<_, ()>(())).unwrap();
        registry.get(&name.to_string());
    }
    assert_eq!(names(&registry), "ayz");
}

#[test]
fn configured_and_overridden_breakers_stay_and_a_full_registry_still_answers() {
    let registry = with_capacity(2);
    registry.configure("a", Settings::default()).unwrap();
    registry.get("b").set_mode(Mode::ForcedOpen);
    fail(&registry, "c");
    assert_eq!(
        (names(&registry).as_str(), registry.get("c").state()),
        ("ab", State::Closed)
    );
    assert_eq!(
        registry
            .configure("c", Settings::default())
            .unwrap_err()
            .setting(),
        "capacity"
    );

    registry.get("b").reset();
    registry.get("c");
    assert_eq!(names(&registry), "ac");
}

#[test]
fn limits_are_checked() {
    assert_eq!(
        Registry::builder()
            .capacity(0)
            .build()
            .unwrap_err()
            .setting(),
        "capacity"
    );
    let registry = with_capacity(2);
    assert!(registry.get(&"x".repeat(1025)).try_acquire().is_ok());
    assert!(registry.is_empty());
}

#[test]
fn a_seed_repeats_jitter_and_names_differ() {
    let cooldown = |name| {
        let settings =
            fragile().with_cooldown(Backoff::constant(secs(9)).with_jitter(Jitter::Full));
        let registry = Registry::builder()
            .defaults(settings)
            .clock(ManualClock::new())
            .seed(5)
            .build()
            .unwrap();
        fail(&registry, name);
        registry.get(name).snapshot().retry_after
    };
    assert_eq!(cooldown("a"), cooldown("a"));
    assert_ne!(cooldown("a"), cooldown("b"));
}

#[test]
fn an_evicted_breakers_listener_may_call_the_registry_when_it_is_dropped() {
    struct CountsWhenDropped(Registry, std::sync::mpsc::Sender<usize>);

    impl Drop for CountsWhenDropped {
        fn drop(&mut self) {
            self.1.send(self.0.len()).unwrap();
        }
    }

    let additions: [fn(&Registry); 2] = [
        |registry| drop(registry.get("new")),
        |registry| drop(registry.configure("new", Settings::default())),
    ];
    for add in additions {
        let registry = Registry::builder().capacity(1).build().unwrap();
        let (sender, counts) = std::sync::mpsc::channel();
        let owned = CountsWhenDropped(registry.clone(), sender);
        (registry.get("old")).subscribe(move |_| _ = std::hint::black_box(&owned));
        std::thread::spawn(move || add(&registry));
        assert_eq!(
            counts.recv_timeout(std::time::Duration::from_secs(30)),
            Ok(1)
        );
    }
}
