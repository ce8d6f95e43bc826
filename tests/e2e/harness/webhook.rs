//! An admission webhook on loopback, for the objects of one namespace.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::server::{Server, reply};
use super::{Identity, World};

pub struct Webhook {
    _server: Server,
}

impl Webhook {
    /// `review` turns an object into a JSON patch, or into a reason to deny it. It takes effect a moment later.
    pub fn start(world: &World, plural: &str, review: fn(&Value) -> Result<Value, String>) -> Self {
        let identity = Identity::new();
        let server = Server::start(Some(identity.acceptor(None)), move |request| async move {
            let mut review_object: Value = serde_json::from_slice(request.body()).unwrap();
            let request = review_object["request"].take();
            review_object["response"] = match review(&request["object"]) {
                Ok(patch) => {
                    json!({"uid": request["uid"], "allowed": true, "patchType": "JSONPatch", "patch": STANDARD.encode(patch.to_string())})
                }
                Err(reason) => json!({"uid": request["uid"], "allowed": false, "status": {"message": reason}}),
            };
            reply(200, review_object.to_string())
        });
        world.create(&json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": world.namespace},
            "webhooks": [{
                "name": "test.trimtab.dev",
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "clientConfig": {"url": format!("https://127.0.0.1:{}", server.port), "caBundle": STANDARD.encode(identity.pem())},
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": world.namespace}},
                "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": [plural]}],
            }],
        }));
        Self { _server: server }
    }
}
