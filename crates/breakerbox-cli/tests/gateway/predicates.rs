//! Predicates on time, cookies, addresses and weights.
