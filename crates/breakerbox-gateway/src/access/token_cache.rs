//! Each worker's cache of recent tokens, which saves checking their signatures again.

use std::cell::RefCell;
use std::collections::HashMap;

use super::token::Verified;

/// The cache has two generations, and drops the older generation when the recent one reaches this size.
const GENERATION_BYTES: usize = 4 << 20;
/// An entry's overhead in a hash table that may be half empty.
const ENTRY_BYTES: usize = 192;

pub(super) enum CachedToken {
    Valid(Verified),
    /// The token matched no key even after a new fetch, which ended at this time in seconds since 1970.
    Unsigned(f64),
}

thread_local! {
    static CACHE: RefCell<TokenCache> = RefCell::default();
}

#[derive(Default)]
pub(super) struct TokenCache {
    /// The version of the key set that the tokens were checked with.
    version: u64,
    recent: HashMap<Box<[u8]>, CachedToken>,
    recent_bytes: usize,
    older: HashMap<Box<[u8]>, CachedToken>,
}

impl TokenCache {
    /// Runs `work` on this worker's cache. The cache is emptied first if the keys have changed.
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

    pub(super) fn get(&self, token: &[u8]) -> Option<&CachedToken> {
        self.recent.get(token).or_else(|| self.older.get(token))
    }

    pub(super) fn add(&mut self, token: &[u8], known: CachedToken) {
        let claims = match &known {
            CachedToken::Valid(verified) => verified.claims.bytes(),
            CachedToken::Unsigned(_) => 0,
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
