//! The tokens that one worker has met lately, so that it checks no signature twice.

use std::cell::RefCell;
use std::collections::HashMap;

use super::token::Verified;

/// A worker has two generations of tokens, and drops the older when the recent one has this size.
const GENERATION_BYTES: usize = 4 << 20;
/// What an entry takes beside its token and claims: a place in a table that may be half empty.
const ENTRY_BYTES: usize = 192;

pub(super) enum Known {
    Valid(Verified),
    /// The token fitted no key of a fetch that it had waited for, which ended at this time.
    Unsigned(f64),
}

thread_local! {
    static CACHE: RefCell<TokenCache> = RefCell::default();
}

#[derive(Default)]
pub(super) struct TokenCache {
    /// The version of the key set that the tokens were checked with.
    version: u64,
    recent: HashMap<Box<[u8]>, Known>,
    recent_bytes: usize,
    older: HashMap<Box<[u8]>, Known>,
}

impl TokenCache {
    /// Lends this worker's cache, which is emptied first if it is for other keys.
    pub(super) fn with<T>(version: u64, work: impl FnOnce(&mut Self) -> T) -> T {
        CACHE.with_borrow_mut(|cache| {
            if cache.version != version {
                *cache = Self {
                    version,
                    ..Self::default()
                };
            }
            work(cache)
        })
    }

    pub(super) fn get(&self, token: &[u8]) -> Option<&Known> {
        self.recent.get(token).or_else(|| self.older.get(token))
    }

    pub(super) fn add(&mut self, token: &[u8], known: Known) {
        let claims = match &known {
            Known::Valid(verified) => verified.claims.bytes(),
            Known::Unsigned(_) => 0,
        };
        // Allocators round a size up by as much as a quarter.
        let bytes = (token.len() + claims) * 5 / 4 + ENTRY_BYTES;
        if self.recent_bytes + bytes > GENERATION_BYTES {
            (self.older, self.recent_bytes) = (std::mem::take(&mut self.recent), 0);
        }
        self.recent_bytes += bytes;
        self.recent.insert(token.into(), known);
    }
}
