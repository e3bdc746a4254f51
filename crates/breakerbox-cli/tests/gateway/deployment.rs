//! Running with no file, and in a container.
