//! Lets others look at the model, between two passes.

use tokio::sync::{mpsc, oneshot};

use super::Model;

type Look = Box<dyn FnOnce(&Model) + Send>;
pub(crate) type Looks = mpsc::Receiver<Look>;

#[derive(Clone)]
pub(crate) struct Inspector(mpsc::Sender<Look>);

impl Inspector {
    pub fn new() -> (Self, Looks) {
        let (sender, looks) = mpsc::channel(1);
        (Self(sender), looks)
    }

    /// Waits for the first snapshot. `look` holds up the loop, so it should leave what it can to
    /// its caller. Returns `None` if the process is shutting down.
    pub async fn look<T: Send + 'static>(
        &self,
        look: impl FnOnce(&Model) -> T + Send + 'static,
    ) -> Option<T> {
        let (caller, answer) = oneshot::channel();
        self.0.send(Box::new(|model| drop(caller.send(look(model))))).await.ok()?;
        answer.await.ok()
    }
}
