//! Webhook configurations, and the Service and certificate behind them.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use trimtab_plan::{KindInfo, marks};

use super::installation::{Installation, object};
use super::own_objects::sparing;
use crate::server::webhooks::CHECK_PATH;

/// How the API server reaches the host.
pub enum Address {
    Service(Installation),
    Url { url: String, authority: Option<Vec<u8>> },
}

pub struct Hook {
    pub mutates: bool,
    pub path: String,
    pub rules: Vec<Value>,
    pub namespaces: Option<Vec<String>>,
    /// More fields of the webhook.
    pub rest: Value,
}

pub fn rule(info: &KindInfo) -> Value {
    rule_for(&info.api_version, &info.plural)
}

fn rule_for(api_version: &str, plural: &str) -> Value {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    json!({"apiGroups": [group], "apiVersions": [version], "resources": [plural], "operations": ["CREATE", "UPDATE"]})
}

impl Hook {
    /// These checks only catch mistakes early, so they fail open: a host that is down blocks no write.
    fn check(rules: Vec<Value>, mut rest: Value) -> Self {
        (rest["failurePolicy"], rest["timeoutSeconds"]) = ("Ignore".into(), 5.into());
        Self { mutates: false, path: CHECK_PATH.into(), rules, namespaces: None, rest }
    }

    /// For a hook that fails closed.
    pub fn sparing(mut self, host: &Installation) -> Self {
        let conditions = Vec::from_iter(self.rules.iter().filter_map(|rule| sparing(host, rule)));
        if !conditions.is_empty() {
            self.rest["matchConditions"] = conditions.into();
        }
        self
    }

    pub fn check_reconcilers() -> Self {
        Self::check(vec![rule_for(trimtab_spec::API_VERSION, "reconcilers")], json!({}))
    }

    pub fn check_paths(rules: Vec<Value>) -> Self {
        let any = marks::IGNORE_ANNOTATIONS.map(|key| format!("'{key}' in object.metadata.annotations")).join(" || ");
        let annotated = format!("has(object.metadata.annotations) && ({any})");
        Self::check(rules, json!({"matchConditions": [{"name": "annotated", "expression": annotated}]}))
    }
}

impl Address {
    pub fn configurations(&self, name: &str, hooks: &[Hook]) -> Vec<Value> {
        let configuration = |(mutates, kind)| {
            let webhooks: Vec<_> =
                hooks.iter().filter(|hook| hook.mutates == mutates).map(|hook| self.webhook(hook)).collect();
            let mut body = json!({"webhooks": webhooks});
            if let Self::Service(Installation { name, namespace }) = self {
                body["metadata"] =
                    json!({"annotations": {"cert-manager.io/inject-ca-from": format!("{namespace}/{name}-tls")}});
            }
            (!webhooks.is_empty()).then(|| object(("admissionregistration.k8s.io/v1", kind), "", name, body))
        };
        [(true, "MutatingWebhookConfiguration"), (false, "ValidatingWebhookConfiguration")]
            .into_iter()
            .filter_map(configuration)
            .collect()
    }

    fn webhook(&self, hook: &Hook) -> Value {
        let client = match self {
            Self::Service(Installation { name, namespace }) => {
                json!({"service": {"namespace": namespace, "name": name, "path": hook.path}})
            }
            Self::Url { url, authority } => {
                let mut client = json!({"url": format!("{}{}", url.trim_end_matches('/'), hook.path)});
                authority.iter().for_each(|pem| client["caBundle"] = STANDARD.encode(pem).into());
                client
            }
        };
        let mut webhook = json!({
            "name": format!("{}.trimtab.dev", Vec::from_iter(hook.path.rsplit('/').filter(|part| !part.is_empty())).join(".")),
            "admissionReviewVersions": ["v1"], "sideEffects": "None", "failurePolicy": "Fail",
            "clientConfig": client, "rules": hook.rules,
        });
        if let Some(names) = &hook.namespaces {
            webhook["namespaceSelector"] = json!({"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": names}]});
        }
        json_patch::merge(&mut webhook, &hook.rest);
        webhook
    }
}

/// The Service, and a certificate in the Secret `<name>-tls`. The certificate has its own CA, so that a
/// renewal does not change what the API server trusts.
pub fn serving(host: &Installation) -> Vec<Value> {
    let (name, namespace) = (&host.name, &host.namespace);
    let (issuer, certificate) = (("cert-manager.io/v1", "Issuer"), ("cert-manager.io/v1", "Certificate"));
    let authority = json!({
        "isCA": true, "commonName": name, "duration": "87600h", "secretName": format!("{name}-ca"),
        "issuerRef": {"name": format!("{name}-self-signed")},
    });
    let serving = json!({
        "dnsNames": [format!("{name}.{namespace}.svc")], "secretName": format!("{name}-tls"),
        "issuerRef": {"name": format!("{name}-ca")},
    });
    let service =
        json!({"selector": host.labels(), "ports": [{"name": "webhooks", "port": 443, "targetPort": "webhooks"}]});
    vec![
        host.object(issuer, "-self-signed", json!({"spec": {"selfSigned": {}}})),
        host.object(certificate, "-ca", json!({"spec": authority})),
        host.object(issuer, "-ca", json!({"spec": {"ca": {"secretName": format!("{name}-ca")}}})),
        host.object(certificate, "-tls", json!({"spec": serving})),
        host.object(("v1", "Service"), "", json!({"spec": service})),
    ]
}
