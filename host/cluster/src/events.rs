//! Sends Events in the background. When the server cannot keep up they are dropped, and no reconcile waits.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tracing::warn;
use trimtab_contract::Event;
use trimtab_plan::{Object, text};

use crate::{Api, Leadership, Url, WriteRequest, now_rfc3339};

const QUEUE: usize = 1024;
/// The pause after each Event, which limits their rate.
const PAUSE: Duration = Duration::from_millis(20);
const MAX_MESSAGE_BYTES: usize = 1024;

enum Job {
    /// It is sent only while that leadership has a term.
    Send(Value, Leadership),
    Flush(oneshot::Sender<()>),
}

pub struct Events {
    jobs: mpsc::Sender<Job>,
    leadership: Leadership,
}

impl Events {
    pub(crate) fn start(api: Api, leadership: Leadership) -> Self {
        let (sender, jobs) = mpsc::channel(QUEUE);
        tokio::spawn(send_all(api, jobs));
        Self { jobs: sender, leadership }
    }

    pub(crate) fn under(&self, leadership: Leadership) -> Self {
        Self { jobs: self.jobs.clone(), leadership }
    }

    pub fn record(&self, manager: &str, subject: &Value, event: &Event) {
        let metadata = subject.metadata();
        let reason: String = event.reason.chars().filter(char::is_ascii_alphanumeric).take(128).collect();
        let now = now_rfc3339();
        // An Event's name must be a DNS name, which a parent's need not be.
        let stem: String =
            metadata["name"].text().chars().filter(|c| c.is_ascii_lowercase() || c.is_ascii_digit()).take(40).collect();
        let event = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {
                "name": format!("{stem}{:x}", jiff::Timestamp::now().as_nanosecond()),
                "namespace": metadata["namespace"].as_str().unwrap_or("default"),
            },
            "involvedObject": {
                "apiVersion": subject["apiVersion"],
                "kind": subject["kind"],
                "namespace": metadata["namespace"],
                "name": metadata["name"],
                "uid": metadata["uid"],
            },
            "type": if event.warning { "Warning" } else { "Normal" },
            "reason": if reason.is_empty() { "Plugin" } else { &reason },
            "message": text::line(&event.message, MAX_MESSAGE_BYTES),
            "source": {"component": manager},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        let _ = self.jobs.try_send(Job::Send(event, self.leadership.clone()));
    }

    /// Gives the queued Events a moment to go out.
    pub async fn flush(&self) {
        let (done, flushed) = oneshot::channel();
        let flush = async {
            let _ = self.jobs.send(Job::Flush(done)).await;
            flushed.await
        };
        let _ = tokio::time::timeout(Duration::from_secs(2), flush).await;
    }
}

async fn send_all(api: Api, mut jobs: mpsc::Receiver<Job>) {
    let mut reported = false;
    while let Some(job) = jobs.recv().await {
        let (event, leadership) = match job {
            Job::Send(event, leadership) => (event, leadership),
            Job::Flush(done) => {
                let _ = done.send(());
                continue;
            }
        };
        let url =
            Url::group("v1").segment("namespaces").segment(event.metadata()["namespace"].text()).segment("events");
        let request = WriteRequest::Create { body: &event, dry_run: false };
        let Some(term) = leadership.term() else { continue };
        if let Some(Err(error)) =
            leadership.during(Some(term), api.write(url, event["source"]["component"].text(), request)).await
            && error.to_string().contains("cannot create resource")
            && !std::mem::replace(&mut reported, true)
        {
            warn!("cannot record Events: {error}");
        }
        tokio::time::sleep(PAUSE).await;
    }
}
