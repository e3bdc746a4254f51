//! Telling breakers apart, since a name can pass from one breaker to the next.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, Weak};

use super::Breaker;
use crate::circuit::Circuit;

impl Breaker {
    /// A number that clones of a breaker share, and that no other live breaker has.
    #[doc(hidden)]
    pub fn id(&self) -> usize {
        Arc::as_ptr(self.circuit.shared()).addr()
    }
}

/// Tells a breaker from a later breaker of the same name. Unlike a clone, an identity does not
/// affect eviction.
#[derive(Debug)]
pub struct Identity(Weak<Circuit>);

impl Identity {
    /// The identity of this breaker and its clones.
    pub fn of(breaker: &Breaker) -> Self {
        Self(Arc::downgrade(breaker.circuit.shared()))
    }

    /// Whether this is the identity of `breaker`.
    pub fn is(&self, breaker: &Breaker) -> bool {
        self.0.as_ptr().addr() == breaker.id()
    }
}

impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        self.0.ptr_eq(&other.0)
    }
}

impl Eq for Identity {}

impl Hash for Identity {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.as_ptr().hash(state);
    }
}
