//! Operators' commands.

use breakerbox::Mode;
use breakerbox::internals::fleet::Action;

use super::*;
use crate::protocol::Command;

fn ordered(mode: Mode, stamp: u64) -> Record {
    Record {
        command: Some(Command { mode, stamp }),
        generation: stamp,
        ..votes(0, 20)
    }
}

fn command(mode: Mode, age: Duration, after: u64) -> Message {
    Message::Command { mode, age, after }
}

#[test]
fn a_command_is_obeyed_and_not_sent_back() {
    let mut rig = Rig::new();
    for (stamp, mode) in (1..).zip([
        Mode::ForcedOpen,
        Mode::Disabled,
        Mode::MetricsOnly,
        Mode::Auto,
    ]) {
        rig.hear(ordered(mode, stamp));
        assert_eq!((rig.breaker.mode(), rig.say()), (mode, vec![]));
    }
}

#[test]
fn a_reset_is_for_nodes_that_were_there_even_if_out_of_contact() {
    let mut present = Rig::new();
    present.lose_contact();
    for (mut rig, expected) in [
        (present, State::Closed),
        (Rig::before_joining(Settings::default()), State::Open),
    ] {
        rig.trip();
        rig.say();
        rig.hear(ordered(Mode::Auto, 7));
        assert_eq!(rig.state(), expected);
    }
}

#[test]
fn a_reset_is_not_undone_by_the_votes_from_before_it() {
    let mut rig = Rig::new();
    rig.hear(votes(11, 20));
    rig.breaker.reset();
    assert_eq!(rig.say(), [command(Mode::Auto, Duration::ZERO, 0)]);
    assert_eq!(rig.state(), State::Closed);
}

#[test]
fn evidence_from_after_a_nodes_own_reset_stands() {
    let mut rig = Rig::new();
    rig.breaker.reset();
    rig.say();
    rig.trip();
    rig.hear(ordered(Mode::Auto, 1));
    assert_eq!(
        rig.say(),
        [Message::Vote {
            generation: Some(1)
        }]
    );
    rig.clock.advance(JITTER);
    assert!(!rig.call(true));
}

#[test]
fn a_command_given_out_of_contact_is_sent_with_its_age_and_yields_to_a_later_one() {
    let mut rig = Rig::new();
    rig.hear(ordered(Mode::Auto, 3));
    rig.breaker.set_mode(Mode::ForcedOpen);
    rig.say();
    rig.lose_contact();
    rig.clock.advance(COOLDOWN);
    assert_eq!(
        rig.say(),
        [command(Mode::ForcedOpen, COOLDOWN, 3), Message::Have]
    );
    rig.hear(ordered(Mode::Auto, 9));
    assert_eq!((rig.breaker.mode(), rig.say()), (Mode::Auto, vec![]));
}

#[test]
fn a_command_given_during_an_exchange_is_not_undone_by_the_answer() {
    let mut rig = Rig::new();
    rig.say();
    rig.breaker.set_mode(Mode::Disabled);
    rig.hear(ordered(Mode::ForcedOpen, 5));
    assert_eq!(rig.breaker.mode(), Mode::Disabled);
    assert_eq!(rig.say(), [command(Mode::Disabled, Duration::ZERO, 5)]);
}

#[test]
fn an_action_decided_before_a_command_does_nothing() {
    let rig = Rig::new();
    let seen = view(&rig.breaker);
    rig.breaker.reset();
    apply(&rig.breaker, &seen, Action::Open);
    apply(&rig.breaker, &seen, Action::Restart(Mode::ForcedOpen));
    assert_eq!(rig.state(), State::Closed);
}

#[test]
fn an_override_outlives_contact_and_is_handed_back() {
    let mut rig = Rig::new();
    rig.hear(ordered(Mode::ForcedOpen, 5));
    rig.lose_contact();
    rig.clock.advance(Duration::from_secs(86_400));
    let restore = Message::Restore(Command {
        mode: Mode::ForcedOpen,
        stamp: 5,
    });
    assert_eq!(rig.say(), [restore, Message::Have]);
    assert_eq!(rig.breaker.mode(), Mode::ForcedOpen);
}
