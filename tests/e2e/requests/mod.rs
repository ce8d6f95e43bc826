//! Queries and actions from `reconcile` and `finalize`.

mod pods;
mod urls;
mod vault;

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_rustls::TlsAcceptor;

use crate::harness::{Server, World, reply};

/// Notes each request. It answers with the path, never to `/hang`, and with a document to `/secret`.
struct Recorder {
    server: Server,
    heard: Arc<Mutex<Vec<String>>>,
}

impl Recorder {
    fn start() -> Self {
        Self::at("127.0.0.1:0", None)
    }

    fn at(address: &str, tls: Option<TlsAcceptor>) -> Self {
        let heard = Arc::<Mutex<Vec<String>>>::default();
        let log = heard.clone();
        let server = Server::start_at(address, tls, move |request| {
            let credentials = request.headers().get("authorization").map_or("", |value| value.to_str().unwrap());
            log.lock().push(format!("{} {} {credentials}", request.method(), request.uri()).trim_end().into());
            async move {
                match request.uri().path() {
                    "/hang" => std::future::pending().await,
                    "/secret" => reply(200, r#"{"password": "hunter2-hunter2"}"#),
                    path => reply(200, path.to_owned()),
                }
            }
        });
        Self { server, heard }
    }

    fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.server.port)
    }

    fn heard(&self) -> Vec<String> {
        self.heard.lock().clone()
    }

    fn count(&self, words: &str) -> usize {
        self.heard().iter().filter(|request| request.contains(words)).count()
    }
}

/// Has the Probe send each request, and waits until it reports each answer.
#[track_caller]
fn expect_answers(world: &World, parent: &str, table: &[(&str, &str)]) {
    let steps = Value::from_iter(table.iter().map(|(request, _)| json!({"send": world.yaml(request)})));
    world.set_as("someone", parent, &json!({"spec.steps": steps}));
    let wanted = json!({"status.seen": Vec::from_iter(table.iter().map(|(_, answer)| answer))});
    // A failure that the plugin has passed over is not retried.
    world.until(|| {
        world.reconcile_again(parent);
        world.check(parent, &wanted)
    });
}
