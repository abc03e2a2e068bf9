//! Sources of objects. Each feeds an [`Inbox`], and says when it has listed everything.

pub(crate) mod file;

use std::{collections::BTreeMap, sync::Mutex};

use tokio::sync::Notify;

use crate::{resource::Problem, store::Batch};

/// What a provider has to say.
#[derive(Default)]
pub(crate) struct Update {
    pub objects: Batch,
    pub survey: Survey,
}

/// The state of a source as a whole.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Survey {
    /// Whether every object has been delivered. Nothing may be served before.
    pub is_listed: bool,
    /// Mistakes that belong to no single object.
    pub problems: Vec<Problem>,
    /// How many objects of each kind are none of our business.
    pub passed_over: BTreeMap<String, u64>,
}

/// Holds the latest value for each key, so it never grows past the size of the source.
#[derive(Default)]
pub(crate) struct Inbox {
    pending: Mutex<Option<Update>>,
    arrived: Notify,
}

impl Inbox {
    pub fn put(&self, mut update: Update) {
        let mut pending = self.pending.lock().expect("no holder of this lock panics");
        if let Some(mut earlier) = pending.take() {
            earlier.objects.extend(update.objects);
            update.objects = earlier.objects;
        }
        *pending = Some(update);
        self.arrived.notify_one();
    }

    /// Waits for all that has arrived since the last call. It is safe to cancel.
    pub async fn take(&self) -> Update {
        loop {
            if let Some(update) = self.pending.lock().expect("no holder of this lock panics").take()
            {
                return update;
            }
            self.arrived.notified().await;
        }
    }
}
