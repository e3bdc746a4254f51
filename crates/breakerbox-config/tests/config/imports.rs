//! Files that name further files.
