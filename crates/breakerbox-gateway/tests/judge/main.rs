//! The gateway's verdicts, on a manual clock and with no socket.

mod attempts;
mod endpoints;
mod instances;
mod random;
mod scenes;
mod world;
