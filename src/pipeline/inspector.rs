//! [`Inspector`] lets other tasks read the [`Model`], by running a closure between two passes of
//! the pipeline's loop.

use tokio::sync::{mpsc, oneshot};

use super::Model;

type InspectRequest = Box<dyn FnOnce(&Model) + Send>;
pub(crate) type InspectRequests = mpsc::Receiver<InspectRequest>;

#[derive(Clone)]
pub(crate) struct Inspector(mpsc::Sender<InspectRequest>);

impl Inspector {
    pub fn new() -> (Self, InspectRequests) {
        let (sender, requests) = mpsc::channel(1);
        (Self(sender), requests)
    }

    /// Runs `inspect` on the model, once the first snapshot is published. The closure blocks the
    /// loop, so it should leave as much work as possible to the caller. Returns `None` if the
    /// process is shutting down.
    pub async fn inspect<T: Send + 'static>(
        &self,
        inspect: impl FnOnce(&Model) -> T + Send + 'static,
    ) -> Option<T> {
        let (caller, answer) = oneshot::channel();
        self.0.send(Box::new(|model| drop(caller.send(inspect(model))))).await.ok()?;
        answer.await.ok()
    }
}
