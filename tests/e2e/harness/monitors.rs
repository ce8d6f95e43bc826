//! The service behind the `rest-api` example.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use trimtab_plan::Object;

use super::{Server, reply};

pub struct Monitors {
    server: Server,
    pub state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    pub stored: BTreeMap<String, Value>,
    /// By method and name, the status to answer with in place of doing anything.
    pub overrides: HashMap<(&'static str, String), u16>,
    /// Names that the next request does not find.
    pub missed_once: HashSet<String>,
}

impl Monitors {
    pub fn start() -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let server = Server::start(None, move |request| {
            let sent: Value = serde_json::from_slice(request.body()).unwrap_or_default();
            let name =
                sent.get("name").map_or(request.uri().path().rsplit('/').next().unwrap(), Object::text).to_owned();
            let method =
                ["GET", "POST", "PUT", "DELETE"].into_iter().find(|method| request.method() == method).unwrap();
            let State { stored, overrides, missed_once } = &mut *shared.lock();
            let exists = !missed_once.remove(&name) && stored.contains_key(&name);
            let status = match (overrides.get(&(method, name.clone())), method, exists) {
                (Some(status), ..) => *status,
                (_, "POST", true) => 409,
                (_, "POST", false) | (_, "PUT", true) => stored.insert(name.clone(), sent).map_or(201, |_| 200),
                (_, "DELETE", true) => stored.remove(&name).map_or(404, |_| 200),
                (_, _, true) => 200,
                (_, _, false) => 404,
            };
            std::future::ready(reply(status, stored.get(&name).unwrap_or(&Value::Null).to_string()))
        });
        Self { server, state }
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.server.port)
    }

    /// Null if there is none.
    pub fn get(&self, name: &str) -> Value {
        self.state.lock().stored.get(name).cloned().unwrap_or_default()
    }
}
