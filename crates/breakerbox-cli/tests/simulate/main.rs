//! `breakerbox simulate`, run as users run it.

mod blame;
mod breakers;
mod goodput;
mod logs;
mod manual;
mod misreadings;
mod output;
mod priorities;
mod random;
mod regret;
mod routes;
mod scenarios;
mod servers;
mod support;
mod workers;
