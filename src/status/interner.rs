//! Shares equal values. Most routes of a Gateway have the very same status.

use std::{collections::VecDeque, sync::Arc};

const KEPT: usize = 16;

#[derive(Default)]
pub(crate) struct Recent<T>(VecDeque<Arc<T>>);

impl<T: Clone + PartialEq> Recent<T> {
    pub fn share(&mut self, value: T) -> Arc<T> {
        let known = self.0.iter().position(|it| **it == value).and_then(|at| self.0.remove(at));
        // A clone has no spare capacity.
        let shared = known.unwrap_or_else(|| Arc::new(value.clone()));
        self.0.truncate(KEPT - 1);
        self.0.push_front(shared.clone());
        shared
    }
}
