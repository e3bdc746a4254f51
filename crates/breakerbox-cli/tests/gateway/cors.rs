//! Requests from pages of other origins.
