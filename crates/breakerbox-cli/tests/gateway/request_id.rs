//! Following a request.
