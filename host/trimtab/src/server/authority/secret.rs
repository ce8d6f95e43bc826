//! The Secret in which replicas share their authorities. Whichever finds it due first writes it.

use anyhow::{Context, Result, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use trimtab_cluster::{Api, MAX_ATTEMPTS, Url, WriteRequest};
use trimtab_plan::Object;

use super::rotation::Authorities;
use super::{MANAGER, Name};

const KEY: &str = "authorities-v1";

/// Returns what the Secret has once it is up to date. One that was deleted is made again from those `known`.
pub async fn renew(api: &Api, name: &Name, known: &Authorities, now: i64) -> Result<Authorities> {
    let (namespace, secret) = (&name.namespace, Name::secret(&name.service));
    let failed = || format!("cannot keep its authority in the Secret {namespace}/{secret}");
    let url = Url::group("v1").segment("namespaces").segment(namespace).segment("secrets").segment(&secret);
    for _ in 0..MAX_ATTEMPTS {
        let live = api.get::<Value>(&url).await.with_context(failed)?;
        let read = |live: &Value| serde_json::from_slice(&STANDARD.decode(live["data"][KEY].text()).ok()?).ok();
        let stored: Authorities = live.as_ref().map_or_else(|| known.clone(), |live| read(live).unwrap_or_default());
        let renewed = stored.renewed(now)?;
        if live.is_some() && renewed == stored {
            return Ok(stored);
        }
        // An apply can be granted for one name, unlike a POST. With the version 1 it only creates.
        let body = json!({
            "apiVersion": "v1", "kind": "Secret",
            "metadata": {"name": secret, "resourceVersion": live.as_ref().map_or("1", Object::resource_version)},
            "data": {KEY: STANDARD.encode(json!(renewed).to_string()), "ca.crt": STANDARD.encode(renewed.pem())},
        });
        match api.write(url.clone(), MANAGER, WriteRequest::Apply { body: &body, force: true }).await {
            Err(error) if error.code() == Some(409) => {}
            written => return written.map(|_| renewed).with_context(failed),
        }
    }
    bail!("{}: it keeps changing", failed())
}
