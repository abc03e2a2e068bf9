//! Shrinks hash maps after deletions, with [`shrink_if_sparse`].
//!
//! A hash map keeps its capacity after removals, and can even grow when keys are only replaced.

use std::{
    collections::HashMap,
    hash::{BuildHasher, Hash},
};

/// Frees the spare capacity of a map that is less than two fifths full. A map that has just grown
/// is half full, so adding and removing one key repeatedly does not rebuild it each time.
pub(crate) fn shrink_if_sparse<K: Eq + Hash, V>(map: &mut HashMap<K, V, impl BuildHasher>) {
    if map.len() < map.capacity() / 5 * 2 {
        map.shrink_to_fit();
    }
}
