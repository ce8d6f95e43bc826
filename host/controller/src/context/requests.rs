//! What a call asks of endpoints. An action waits here for the reconcile's consent.

use std::hash::Hash;

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use crate::fingerprint::fingerprint;

/// A request that has effects. Its texts have no Secret values in them.
#[derive(Clone, Debug)]
pub struct Action {
    pub endpoint: String,
    /// What it would send.
    pub shown: String,
}

/// Dropping the sender refuses the action.
pub(crate) type Proposal = (Action, oneshot::Sender<()>);

#[derive(Default)]
pub struct Requests {
    proposals: Mutex<Option<mpsc::UnboundedSender<Proposal>>>,
    sent: Mutex<Option<SentRequests>>,
}

#[derive(Clone, Default)]
pub(crate) struct SentRequests {
    /// A fingerprint of the answers.
    pub answers: u64,
    /// Why the first request that got no answer got none.
    pub unanswered: Option<String>,
}

impl Requests {
    pub(crate) fn proposals(&self) -> mpsc::UnboundedReceiver<Proposal> {
        let (sender, receiver) = mpsc::unbounded_channel();
        *self.proposals.lock() = Some(sender);
        receiver
    }

    /// Whether the action is to be sent. If not, the call must end.
    pub async fn consent(&self, action: Action) -> bool {
        let (consent, given) = oneshot::channel();
        let proposed =
            self.proposals.lock().as_ref().is_some_and(|proposals| proposals.send((action, consent)).is_ok());
        proposed && given.await.is_ok()
    }

    pub fn note_sending(&self) {
        self.sent.lock().get_or_insert_default();
    }

    pub fn note_answer(&self, answer: Result<impl Hash, String>) {
        let mut sent = self.sent.lock();
        let sent = sent.get_or_insert_default();
        match answer {
            Ok(answer) => sent.answers = fingerprint((sent.answers, answer)),
            Err(why) => _ = sent.unanswered.get_or_insert(why),
        }
    }

    /// `None` if the call has sent no request.
    pub(crate) fn sent(&self) -> Option<SentRequests> {
        self.sent.lock().clone()
    }

    /// For what no longer rests on the call.
    pub(crate) fn clear(&self) {
        self.sent.lock().take();
    }
}
