//! A hash map keeps its room after removals, and even grows when keys only come and go.

use std::{
    collections::HashMap,
    hash::{BuildHasher, Hash},
};

/// Gives back the room of a map that is less than two fifths full. One that has just grown is
/// half full, so a key that comes and goes cannot have it rebuilt each time.
pub(crate) fn release<K: Eq + Hash, V>(map: &mut HashMap<K, V, impl BuildHasher>) {
    if map.len() < map.capacity() / 5 * 2 {
        map.shrink_to_fit();
    }
}
