//! Limits on the memory that recordings take.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Bytes that the recordings of many requests share. Clones draw on the same bytes.
#[derive(Clone, Debug)]
pub struct ReplayBudget(Arc<BudgetBytes>);

#[derive(Debug)]
struct BudgetBytes {
    size: AtomicUsize,
    used: AtomicUsize,
}

impl ReplayBudget {
    /// A budget of this many bytes.
    pub fn new(bytes: usize) -> Self {
        let (size, used) = (bytes.into(), 0.into());
        Self(Arc::new(BudgetBytes { size, used }))
    }

    /// Changes the budget's size. The bytes that recordings already hold count against the new size.
    pub fn resize(&self, bytes: usize) {
        self.0.size.store(bytes, Relaxed);
    }

    /// The bytes that no recording holds.
    pub fn available(&self) -> usize {
        let BudgetBytes { size, used } = &*self.0;
        size.load(Relaxed).saturating_sub(used.load(Relaxed))
    }

    fn take(&self, bytes: usize) -> bool {
        let size = self.0.size.load(Relaxed);
        let add = |used: usize| used.checked_add(bytes).filter(|total| *total <= size);
        self.0.used.fetch_update(Relaxed, Relaxed, add).is_ok()
    }
}

/// Recorded bytes, whose capacity is within a limit and is paid for from the budget.
///
/// Chunks are copied in. Keeping the chunks would be cheaper, but a chunk of one byte can keep a
/// whole read buffer alive, and the limit would not count that memory.
pub(super) struct Buffer {
    bytes: Vec<u8>,
    reserved: usize,
    limit: usize,
    budget: Option<ReplayBudget>,
}

impl Buffer {
    pub(super) fn new(limit: usize, budget: Option<&ReplayBudget>) -> Self {
        Self {
            bytes: Vec::new(),
            reserved: 0,
            limit,
            budget: budget.cloned(),
        }
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Makes sure of room for `total` bytes in all.
    pub(super) fn reserve(&mut self, total: usize) -> bool {
        let Some(more @ 1..) = total.checked_sub(self.reserved) else {
            return true;
        };
        let granted = total <= self.limit && self.budget.as_ref().is_none_or(|b| b.take(more));
        if granted {
            self.reserved = total;
        }
        granted
    }

    /// Appends a chunk, if there is room for it.
    pub(super) fn push(&mut self, chunk: &[u8]) -> bool {
        let needed = self.bytes.len().saturating_add(chunk.len());
        if needed > self.reserved {
            let doubled = self.reserved.saturating_mul(2).min(self.limit);
            if !self.reserve(needed.max(doubled)) && !self.reserve(needed) {
                return false;
            }
        }
        self.bytes.reserve_exact(self.reserved - self.bytes.len());
        self.bytes.extend_from_slice(chunk);
        true
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some(budget) = &self.budget {
            budget.0.used.fetch_sub(self.reserved, Relaxed);
        }
    }
}
