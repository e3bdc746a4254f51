//! Recent traffic and outages.
