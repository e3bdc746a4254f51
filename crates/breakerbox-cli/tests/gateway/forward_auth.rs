//! Asking another service whether a request may pass.
