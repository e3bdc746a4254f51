//! Operators' commands.

use breakerbox::Mode;
use breakerbox::internals::fleet::Action;

use super::*;
use crate::protocol::Command;

fn ordered(mode: Mode, stamp: u64) -> Record {
    Record {
        command: Some(Command {
            mode: Some(mode),
            stamp: EPOCH + stamp,
        }),
        generation: stamp,
        ..votes(0, 20)
    }
}

fn command(mode: Mode, stamp: u64, after: u64) -> Message {
    Message::Command { mode, stamp, after }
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
    assert_eq!(rig.say(), [command(Mode::Auto, EPOCH, 0)]);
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
fn a_command_keeps_its_stamp_when_sent_again_and_yields_to_a_later_one() {
    let mut rig = Rig::new();
    rig.hear(ordered(Mode::Auto, 3));
    rig.breaker.set_mode(Mode::ForcedOpen);
    rig.say();
    rig.lose_contact();
    rig.clock.advance(COOLDOWN);
    assert_eq!(
        rig.say(),
        [
            command(Mode::ForcedOpen, EPOCH + 4, EPOCH + 3),
            Message::Have
        ]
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
    assert_eq!(rig.say(), [command(Mode::Disabled, EPOCH + 6, EPOCH + 5)]);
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
    let restore = Message::Restore {
        mode: Mode::ForcedOpen,
        stamp: EPOCH + 5,
    };
    assert_eq!(rig.say(), [restore, Message::Have]);
    assert_eq!(rig.breaker.mode(), Mode::ForcedOpen);
}

#[test]
fn a_nodes_stamps_rise_though_the_store_confirms_none() {
    let mut rig = Rig::new();
    rig.breaker.set_mode(Mode::ForcedOpen);
    assert_eq!(rig.say(), [command(Mode::ForcedOpen, EPOCH, 0)]);
    rig.lose_contact();
    rig.breaker.reset();
    assert_eq!(rig.say()[0], command(Mode::Auto, EPOCH + 1, EPOCH));
}

#[test]
fn a_mode_from_a_file_gives_way_to_the_override() {
    let mut rig = Rig::new();
    rig.hear(ordered(Mode::ForcedOpen, 1));
    rig.breaker.configure_mode(Mode::MetricsOnly);
    assert_eq!((rig.say(), rig.breaker.mode()), (vec![], Mode::ForcedOpen));
}

#[test]
fn a_reset_returns_to_the_configured_mode_and_is_no_override() {
    for (configured, expected) in [
        (Mode::MetricsOnly, Mode::MetricsOnly),
        (Mode::Disabled, Mode::Disabled),
        (Mode::ForcedOpen, Mode::Auto),
    ] {
        let mut rig = Rig::new();
        rig.breaker.configure_mode(configured);
        rig.hear(ordered(Mode::ForcedOpen, 1));
        rig.hear(ordered(Mode::Auto, 2));
        assert_eq!((rig.say(), rig.breaker.mode()), (vec![], expected));

        rig.breaker.reset();
        assert_eq!(rig.say(), [command(Mode::Auto, EPOCH + 3, EPOCH + 2)]);
        rig.hear(ordered(Mode::Auto, 3));
        assert_eq!((rig.say(), rig.breaker.mode()), (vec![], expected));
    }
}

#[test]
fn an_override_is_sent_though_the_node_has_that_mode_already() {
    let mut rig = Rig::new();
    rig.breaker.set_mode(Mode::Auto);
    rig.breaker.configure_mode(Mode::Disabled);
    rig.breaker.configure_mode(Mode::Disabled);
    assert_eq!(rig.say(), []);
    rig.breaker.set_mode(Mode::Disabled);
    assert_eq!(rig.say(), [command(Mode::Disabled, EPOCH, 0)]);
}

#[test]
fn an_old_reset_that_is_restored_ends_only_an_older_override() {
    for (first, expected) in [
        (votes(0, 20), Mode::ForcedOpen),
        (ordered(Mode::Disabled, 1), Mode::Auto),
    ] {
        let mut rig = Rig::before_joining(Settings::default());
        rig.breaker.configure_mode(Mode::ForcedOpen);
        rig.clock.advance(COOLDOWN);
        rig.say();
        rig.hear(first);
        rig.hear(ordered(Mode::Auto, 2));
        assert_eq!(rig.breaker.mode(), expected);
    }
}

#[test]
fn a_mode_of_a_later_release_is_neither_obeyed_nor_fought() {
    let mut rig = Rig::new();
    rig.hear(ordered(Mode::Disabled, 1));
    let command = Some(Command {
        mode: None,
        stamp: EPOCH + 2,
    });
    rig.hear(Record {
        command,
        ..votes(0, 20)
    });
    assert_eq!((rig.say(), rig.breaker.mode()), (vec![], Mode::Disabled));
    rig.lose_contact();
    assert_eq!(rig.say(), [Message::Have]);
}
