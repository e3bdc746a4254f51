//! Cooldowns that follow the traffic.

use super::*;

#[test]
fn they_are_shorter_the_busier_the_traffic_is() {
    let at = |gap| Rig::new(without_jitter()).cooldowns(gap, 6);
    assert_eq!(at(ms(10_000)), [50, 200, 800, 3_200, 5_000, 5_000]);
    // √(0.01 s × (15 s + 0.27 s)) is 0.39 s.
    assert_eq!(at(ms(10)), [50, 200, 390, 395, 400, 406]);
    assert_eq!(at(ms(1)), [50, 122, 123, 123, 124, 124]);
}

#[test]
fn they_grow_to_the_maximum_even_if_callers_return_on_the_dot() {
    let cooldowns = Rig::new(without_jitter()).cooldowns(ms(0), 10_000);
    assert!(cooldowns.is_sorted());
    assert_eq!(cooldowns.last(), Some(&5_000));
}

#[test]
fn a_constant_one_is_kept_exactly() {
    let rig = Rig::new(Settings::adaptive().with_cooldown(ms(2_000)));
    assert_eq!(rig.cooldowns(ms(1), 3), [2_000; 3]);
}

#[test]
fn other_verdicts_keep_the_whole_schedule() {
    let rig = Rig::new(without_jitter().with_verdict(Verdict::AllSucceed));
    assert_eq!(rig.cooldowns(ms(1), 4), [50, 200, 800, 3_200]);
}

#[test]
fn a_hanging_probe_serves_the_next_one() {
    let rig = Rig::new(without_jitter());
    rig.cooldowns(ms(10), 5);
    rig.clock.advance(rig.cooldown() + ms(10));
    let probe = rig.acquire();
    rig.clock.advance(ms(1_000));
    probe.record(Failure);
    assert_eq!(rig.cooldown(), ms(50));
}

#[test]
fn they_have_jitter_that_follows_the_seed() {
    let with = |seed| {
        let mut rig = Rig::new(Settings::adaptive());
        let builder = Breaker::builder().settings(Settings::adaptive());
        rig.breaker = builder.clock(rig.clock.clone()).seed(seed).build().unwrap();
        rig.cooldowns(ms(10_000), 50)
    };
    assert_eq!(with(1), with(1));
    assert_ne!(with(1), with(2));
    assert!(
        with(1)[4..]
            .iter()
            .all(|cooldown| (4_000..6_000).contains(cooldown))
    );
}
