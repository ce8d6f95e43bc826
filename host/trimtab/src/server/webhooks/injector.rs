//! Turns a request from outside the cluster into an object.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use http::{Request, Response, StatusCode};
use serde_json::{Value, json};
use trimtab_cluster::{Url, WriteRequest};
use trimtab_contract::Level;
use trimtab_plan::text::Redactor;
use trimtab_plan::whitebox::member;

use super::configured::Configured;
use crate::server::responses::plain;
use crate::supervisor::Supervisor;

pub async fn inject(
    supervisor: &Supervisor,
    injector: &Configured,
    namespace: &str,
    request: &Request<Bytes>,
) -> Response<String> {
    if injector.hook.namespaces.as_ref().is_some_and(|allowed| !allowed.iter().any(|name| name == namespace)) {
        return plain(StatusCode::BAD_REQUEST, "the token is refused: its namespace is not served");
    }
    match create(supervisor, injector, namespace, request).await {
        Ok(true) => plain(StatusCode::CREATED, "created"),
        Ok(false) => plain(StatusCode::OK, "nothing to create"),
        Err(error) => {
            // The details go only to the log, since the caller is outside the cluster.
            injector.log(Level::Warning, &format!("nothing is injected: {error:#}"));
            plain(StatusCode::INTERNAL_SERVER_ERROR, "nothing is injected; the host's log says why")
        }
    }
}

async fn create(
    supervisor: &Supervisor,
    injector: &Configured,
    namespace: &str,
    request: &Request<Bytes>,
) -> Result<bool> {
    let mut headers = BTreeMap::<String, Vec<_>>::new();
    for (name, value) in request.headers().iter().filter(|(name, _)| *name != "host") {
        headers.entry(canonical(name.as_str())).or_default().push(String::from_utf8_lossy(value.as_bytes()));
    }
    let output = injector.call(&json!({"headers": headers, "body": String::from_utf8_lossy(request.body())})).await;
    let output: Value = serde_json::from_slice(&output.map_err(|_| anyhow!("the handler failed"))?)
        .context("the handler's output is not JSON")?;
    ensure!(output.is_object() || output.is_null(), "the handler's output is not a JSON object");
    let mut object = member(&output, "object").cloned().unwrap_or_default();
    if object.is_null() {
        return Ok(false);
    }
    let (api_version, kind) = (&injector.hook.api_version, &injector.hook.kind);
    let is_configured = object["apiVersion"] == *api_version && object["kind"] == *kind;
    ensure!(is_configured && object["metadata"].is_object(), "the handler's object is not a {kind} in {api_version}");
    let info = supervisor
        .shared
        .cluster
        .discovery
        .kind_if_served(api_version, kind)
        .await?
        .with_context(|| format!("{kind} is not served"))?;
    let namespace = if info.namespaced { namespace } else { "" };
    object["metadata"]["namespace"] = namespace.into();
    let request = WriteRequest::Create { body: &object, dry_run: false };
    let created =
        supervisor.shared.cluster.api.write(Url::collection(&info, namespace), "trimtab-injector", request).await;
    let mut secrets = Redactor::default();
    secrets.learn(&object);
    created.map(|_| true).map_err(|error| anyhow!(secrets.hide(&error.to_string())))
}

/// A header name in Go's canonical form, such as `X-Github-Event`.
fn canonical(name: &str) -> String {
    let words = name.split_inclusive('-').map(|word| word[..1].to_ascii_uppercase() + &word[1..]);
    words.collect()
}
