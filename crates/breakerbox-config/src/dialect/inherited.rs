//! Reads a key from the nearest of several blocks, as Resilience4j and Hystrix both do.

use crate::source::Node;

/// The blocks of keys that apply to one name, nearest first.
pub(super) struct InheritedKeys<'m, 'a>(pub(super) Vec<&'m Node<'a>>);

impl InheritedKeys<'_, '_> {
    /// What `read` finds in the nearest block where it finds anything.
    pub(super) fn find<T>(&self, read: impl Fn(&Node<'_>) -> Option<T>) -> Option<T> {
        self.0.iter().find_map(|block| read(block))
    }

    /// The value of `key` in the nearest block that sets the key.
    pub(super) fn parse<T>(
        &self,
        key: &'static str,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Option<T> {
        self.find(|block| block.get(key).parse(&parse))
    }
}
