//! An [`Interner`] that saves memory by sharing equal values. Most routes of a Gateway have
//! exactly the same status.

use std::{collections::VecDeque, sync::Arc};

const CAPACITY: usize = 16;

/// Deduplicates values against the `CAPACITY` most recently used ones.
#[derive(Default)]
pub(crate) struct Interner<T>(VecDeque<Arc<T>>);

impl<T: Clone + PartialEq> Interner<T> {
    pub fn intern(&mut self, value: T) -> Arc<T> {
        let known = self.0.iter().position(|it| **it == value).and_then(|at| self.0.remove(at));
        // Store a clone, because a clone's vectors and strings have no spare capacity.
        let shared = known.unwrap_or_else(|| Arc::new(value.clone()));
        self.0.truncate(CAPACITY - 1);
        self.0.push_front(shared.clone());
        shared
    }
}
