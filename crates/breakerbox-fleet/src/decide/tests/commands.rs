//! Operators' commands.

use breakerbox::Mode;
use breakerbox::internals::fleet::Action;

use super::*;
use crate::protocol::Command;

fn with_command(mode: Mode, stamp: u64) -> Record {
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
    let mut node = TestNode::new();
    for (stamp, mode) in (1..).zip([
        Mode::ForcedOpen,
        Mode::Disabled,
        Mode::MetricsOnly,
        Mode::Auto,
    ]) {
        node.receive(with_command(mode, stamp));
        assert_eq!((node.breaker.mode(), node.send()), (mode, vec![]));
    }
}

#[test]
fn a_reset_is_for_nodes_that_were_there_even_if_out_of_contact() {
    let mut present = TestNode::new();
    present.lose_contact();
    for (mut node, expected) in [
        (present, State::Closed),
        (TestNode::before_joining(Settings::default()), State::Open),
    ] {
        node.trip();
        node.send();
        node.receive(with_command(Mode::Auto, 7));
        assert_eq!(node.state(), expected);
    }
}

#[test]
fn a_reset_is_not_undone_by_the_votes_from_before_it() {
    let mut node = TestNode::new();
    node.receive(votes(11, 20));
    node.breaker.reset();
    assert_eq!(node.send(), [command(Mode::Auto, EPOCH, 0)]);
    assert_eq!(node.state(), State::Closed);
}

#[test]
fn evidence_from_after_a_nodes_own_reset_stands() {
    let mut node = TestNode::new();
    node.breaker.reset();
    node.send();
    node.trip();
    node.receive(with_command(Mode::Auto, 1));
    assert_eq!(
        node.send(),
        [Message::Vote {
            generation: Some(1)
        }]
    );
    node.clock.advance(JITTER);
    assert!(!node.call(true));
}

#[test]
fn a_command_keeps_its_stamp_when_sent_again_and_yields_to_a_later_one() {
    let mut node = TestNode::new();
    node.receive(with_command(Mode::Auto, 3));
    node.breaker.set_mode(Mode::ForcedOpen);
    node.send();
    node.lose_contact();
    node.clock.advance(COOLDOWN);
    assert_eq!(
        node.send(),
        [
            command(Mode::ForcedOpen, EPOCH + 4, EPOCH + 3),
            Message::Have
        ]
    );
    node.receive(with_command(Mode::Auto, 9));
    assert_eq!((node.breaker.mode(), node.send()), (Mode::Auto, vec![]));
}

#[test]
fn a_command_given_during_an_exchange_is_not_undone_by_the_answer() {
    let mut node = TestNode::new();
    node.send();
    node.breaker.set_mode(Mode::Disabled);
    node.receive(with_command(Mode::ForcedOpen, 5));
    assert_eq!(node.breaker.mode(), Mode::Disabled);
    assert_eq!(node.send(), [command(Mode::Disabled, EPOCH + 6, EPOCH + 5)]);
}

#[test]
fn an_action_decided_before_a_command_does_nothing() {
    let node = TestNode::new();
    let seen = node.breaker.fleet_view();
    node.breaker.reset();
    node.breaker.apply_for_fleet(&seen, Action::Open);
    node.breaker
        .apply_for_fleet(&seen, Action::Restart(Mode::ForcedOpen));
    assert_eq!(node.state(), State::Closed);
}

#[test]
fn an_override_outlives_contact_and_is_handed_back() {
    let mut node = TestNode::new();
    node.receive(with_command(Mode::ForcedOpen, 5));
    node.lose_contact();
    node.clock.advance(Duration::from_secs(86_400));
    let restore = Message::Restore {
        mode: Mode::ForcedOpen,
        stamp: EPOCH + 5,
    };
    assert_eq!(node.send(), [restore, Message::Have]);
    assert_eq!(node.breaker.mode(), Mode::ForcedOpen);
}

#[test]
fn a_nodes_stamps_rise_though_the_store_confirms_none() {
    let mut node = TestNode::new();
    node.breaker.set_mode(Mode::ForcedOpen);
    assert_eq!(node.send(), [command(Mode::ForcedOpen, EPOCH, 0)]);
    node.lose_contact();
    node.breaker.reset();
    assert_eq!(node.send()[0], command(Mode::Auto, EPOCH + 1, EPOCH));
}

#[test]
fn a_mode_from_a_file_gives_way_to_the_override() {
    let mut node = TestNode::new();
    node.receive(with_command(Mode::ForcedOpen, 1));
    node.breaker.configure_mode(Mode::MetricsOnly);
    assert_eq!(
        (node.send(), node.breaker.mode()),
        (vec![], Mode::ForcedOpen)
    );
}

#[test]
fn a_reset_returns_to_the_configured_mode_and_is_no_override() {
    for (configured, expected) in [
        (Mode::MetricsOnly, Mode::MetricsOnly),
        (Mode::Disabled, Mode::Disabled),
        (Mode::ForcedOpen, Mode::Auto),
    ] {
        let mut node = TestNode::new();
        node.breaker.configure_mode(configured);
        node.receive(with_command(Mode::ForcedOpen, 1));
        node.receive(with_command(Mode::Auto, 2));
        assert_eq!((node.send(), node.breaker.mode()), (vec![], expected));

        node.breaker.reset();
        assert_eq!(node.send(), [command(Mode::Auto, EPOCH + 3, EPOCH + 2)]);
        node.receive(with_command(Mode::Auto, 3));
        assert_eq!((node.send(), node.breaker.mode()), (vec![], expected));
    }
}

#[test]
fn an_override_is_sent_though_the_node_has_that_mode_already() {
    let mut node = TestNode::new();
    node.breaker.set_mode(Mode::Auto);
    node.breaker.configure_mode(Mode::Disabled);
    node.breaker.configure_mode(Mode::Disabled);
    assert_eq!(node.send(), []);
    node.breaker.set_mode(Mode::Disabled);
    assert_eq!(node.send(), [command(Mode::Disabled, EPOCH, 0)]);
}

#[test]
fn an_old_reset_that_is_restored_ends_only_an_older_override() {
    for (first, expected) in [
        (votes(0, 20), Mode::ForcedOpen),
        (with_command(Mode::Disabled, 1), Mode::Auto),
    ] {
        let mut node = TestNode::before_joining(Settings::default());
        node.breaker.configure_mode(Mode::ForcedOpen);
        node.clock.advance(COOLDOWN);
        node.send();
        node.receive(first);
        node.receive(with_command(Mode::Auto, 2));
        assert_eq!(node.breaker.mode(), expected);
    }
}

#[test]
fn a_mode_of_a_later_release_is_neither_obeyed_nor_fought() {
    let mut node = TestNode::new();
    node.receive(with_command(Mode::Disabled, 1));
    let command = Some(Command {
        mode: None,
        stamp: EPOCH + 2,
    });
    node.receive(Record {
        command,
        ..votes(0, 20)
    });
    assert_eq!((node.send(), node.breaker.mode()), (vec![], Mode::Disabled));
    node.lose_contact();
    assert_eq!(node.send(), [Message::Have]);
}
