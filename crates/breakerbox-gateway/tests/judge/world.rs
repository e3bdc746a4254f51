//! Plays requests through a route's judge and a service's balancer, as the gateway does.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use breakerbox::{ManualClock, Outcome, Registry, Settings, State};
use breakerbox_gateway::internals::judge::{
    Balancer, Check, Choice, Health, Instance, Judge, JudgedCall, JudgedRequest, Part, Patience,
    Results,
};
use breakerbox_tower::internals::Blame;
use fastrand::Rng;

/// All times are milliseconds.
pub(crate) const TIMEOUT: u64 = 30_000;
pub(crate) const HANG: Reply = Reply {
    status: 504,
    takes: TIMEOUT,
    retry_after: None,
};
pub(crate) const OK: Reply = Reply {
    status: 200,
    takes: 10,
    ..HANG
};
pub(crate) const ERROR: Reply = Reply {
    status: 500,
    takes: 2,
    ..HANG
};

#[derive(Clone, Copy)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) takes: u64,
    pub(crate) retry_after: Option<Duration>,
}

/// One request, and what came of it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Ask {
    pub(crate) at: u64,
    pub(crate) client: u32,
    pub(crate) path: String,
    /// When the client leaves. A gRPC call is cancelled then, and any other goes on.
    pub(crate) patience: Option<u64>,
    pub(crate) is_grpc: bool,
    /// `None` if a circuit refused the request.
    pub(crate) instance: Option<usize>,
    pub(crate) is_served: bool,
}

pub(crate) fn ask(client: u32, path: impl Into<String>) -> Ask {
    Ask {
        client,
        path: path.into(),
        ..Ask::default()
    }
}

pub(crate) struct World {
    pub(crate) instances: usize,
    pub(crate) settings: Settings,
    pub(crate) isolates: bool,
    /// The instance that begins with a tenth of its share.
    pub(crate) ramping: Option<usize>,
    pub(crate) per_second: u64,
    pub(crate) seconds: u64,
    pub(crate) seed: u64,
}

impl Default for World {
    fn default() -> Self {
        Self {
            instances: 1,
            settings: Settings::default(),
            isolates: true,
            ramping: None,
            per_second: 50,
            seconds: 60,
            seed: 1,
        }
    }
}

pub(crate) struct Played {
    pub(crate) asks: Vec<Ask>,
    /// Each opening, with its time and its breaker's name. The route's breaker is `b`.
    pub(crate) openings: Vec<(u64, String)>,
    pub(crate) breakers: usize,
}

struct Running<'a> {
    reply: Reply,
    route: JudgedCall,
    instance: Option<(Option<Choice<'a>>, JudgedCall)>,
    has_left: bool,
}

#[derive(Clone, Copy)]
enum Event {
    Arrive,
    Look(usize),
    Leave(usize),
    End(usize),
}

impl World {
    /// `asking` is given the time, and `answering` the request with its instance.
    pub(crate) fn play(
        &self,
        mut asking: impl FnMut(&mut Rng, u64) -> Ask,
        mut answering: impl FnMut(&mut Rng, &Ask) -> Reply,
    ) -> Played {
        let (clock, rng) = (ManualClock::new(), &mut Rng::with_seed(self.seed));
        let registry = Registry::builder()
            .clock(clock.clone())
            .seed(self.seed)
            .timed(true)
            .build()
            .unwrap();
        let (sender, openings) = std::sync::mpsc::channel();
        registry.subscribe(move |it| {
            if it.to == State::Open {
                sender.send(it.name.to_string()).unwrap();
            }
        });
        let breaker = registry.configure("b", self.settings.clone()).unwrap();
        let judge = Judge::of_route(&registry, Some(breaker), self.isolates, Results::default());
        let balancer = (self.instances > 1).then(|| self.balancer(&registry));

        let mut played = Played {
            asks: Vec::new(),
            openings: Vec::new(),
            breakers: 0,
        };
        let (mut events, mut running) =
            (BTreeMap::from([((1, 0), Event::Arrive)]), BTreeMap::new());
        let (mut now, mut count) = (0, 0);
        while let Some(((at, _), event)) = events.pop_first() {
            clock.advance(Duration::from_millis(at - std::mem::replace(&mut now, at)));
            let mut plan = |after: u64, event| {
                count += 1;
                events.insert((now + after, count), event);
            };
            match event {
                Event::Arrive if now >= self.seconds * 1000 => {}
                Event::Arrive => {
                    plan(rng.u64(0..=2000 / self.per_second), Event::Arrive);
                    let (number, mut ask) = (
                        played.asks.len(),
                        Ask {
                            at: now,
                            ..asking(rng, now)
                        },
                    );
                    let request = JudgedRequest {
                        client: Ipv4Addr::from_bits(ask.client).into(),
                        method: "GET",
                        target: &ask.path,
                        is_grpc: ask.is_grpc,
                    };
                    if let Ok(route) = judge.admit(&request, None) {
                        let chosen = balancer
                            .as_ref()
                            .and_then(|it| it.choose(&request, false, &[], &mut Vec::new()));
                        ask.instance = Some(chosen.as_ref().map_or(0, |(choice, _)| choice.place));
                        let (reply, instance) = (
                            answering(rng, &ask),
                            chosen.map(|(choice, call)| (Some(choice), call)),
                        );
                        plan(reply.takes.min(TIMEOUT), Event::End(number));
                        plan(500, Event::Look(number));
                        ask.patience
                            .into_iter()
                            .for_each(|it| plan(it, Event::Leave(number)));
                        running.insert(
                            number,
                            Running {
                                reply,
                                route,
                                instance,
                                has_left: false,
                            },
                        );
                    }
                    played.asks.push(ask);
                }
                Event::Look(number) => {
                    if let Some((_, call)) =
                        running.get_mut(&number).and_then(|it| it.instance.as_mut())
                    {
                        call.settle_if_hung(Patience::Waiting);
                        plan(500, event);
                    }
                }
                Event::Leave(number) if played.asks[number].is_grpc => {
                    running
                        .remove(&number)
                        .into_iter()
                        .for_each(|mut it| it.leave(Patience::MissedDeadline));
                }
                Event::Leave(number) => running
                    .get_mut(&number)
                    .into_iter()
                    .for_each(|it| it.leave(Patience::Left)),
                Event::End(number) => {
                    played.asks[number].is_served =
                        running.remove(&number).is_some_and(Running::end)
                }
            }
            played
                .openings
                .extend(openings.try_iter().map(|name| (now, name)));
            played.breakers = played.breakers.max(registry.len());
        }
        played
    }

    fn balancer(&self, registry: &Registry) -> Balancer {
        let instance = |place| {
            let settings = Settings::consecutive(3, Duration::from_secs(5));
            let breaker = registry.configure(&format!("s@{place}"), settings).unwrap();
            let health = Health::new(registry, self.ramping == Some(place));
            health.set_check(Check::Passed);
            Instance { breaker, health }
        };
        Balancer::new(
            registry,
            (0..self.instances).map(instance).collect(),
            Results::default(),
        )
    }
}

impl Running<'_> {
    fn leave(&mut self, patience: Patience) {
        self.has_left = true;
        let mut part = None;
        if let Some((choice, call)) = &mut self.instance {
            (*choice, part) = (None, call.settle_if_hung(patience));
        }
        match part {
            Some(Part::Instance) => self.route.settle_as_instances_fault(),
            _ => _ = self.route.settle_if_hung(patience),
        }
    }

    /// Returns whether the client was served.
    fn end(mut self) -> bool {
        let Reply {
            status,
            retry_after,
            ..
        } = self.reply;
        self.route.is_client_error = (400..500).contains(&status);
        let (blame, mut part) = (
            if status < 500 {
                Blame::Nobody
            } else {
                Blame::Server
            },
            None,
        );
        if let Some((choice, mut call)) = self.instance {
            choice
                .into_iter()
                .for_each(|it| it.add_reply(status >= 400));
            part = call.settle(blame, retry_after);
            call.held.record(Outcome::Success);
        }
        match part {
            Some(Part::Instance) => self.route.settle_as_instances_fault(),
            _ => _ = self.route.settle(blame, retry_after),
        }
        self.route.held.record(Outcome::Success);
        status < 400 && !self.has_left
    }
}

impl Played {
    /// Among the requests that `are_meant`, the share for which `holds` is true.
    pub(crate) fn share(
        &self,
        are_meant: impl Fn(&Ask) -> bool,
        holds: impl Fn(&Ask) -> bool,
    ) -> f64 {
        let meant = Vec::from_iter(self.asks.iter().filter(|it| are_meant(it)));
        assert!(!meant.is_empty());
        meant.iter().filter(|it| holds(it)).count() as f64 / meant.len() as f64
    }

    /// The share of those requests that got past the circuits.
    pub(crate) fn admitted(&self, are_meant: impl Fn(&Ask) -> bool) -> f64 {
        self.share(are_meant, |it| it.instance.is_some())
    }

    /// The names of the breakers that have opened, in the order of the alphabet.
    pub(crate) fn opened(&self) -> Vec<&str> {
        let names = self.openings.iter().map(|(_, name)| name.as_str());
        names
            .collect::<std::collections::BTreeSet<_>>()
            .into_iter()
            .collect()
    }
}
