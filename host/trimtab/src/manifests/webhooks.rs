//! Webhook configurations, and the Service and certificate behind them.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use trimtab_plan::{KindInfo, Object, marks};
use trimtab_spec::Rights;

use super::installation::{Installation, object};
use super::own_objects::sparing;
use super::rbac::{Through, grant};
use crate::server::authority::{CERT_MANAGER, Name, Target};
use crate::server::webhooks::CHECK_PATH;

/// How the API server reaches the host.
pub struct Address {
    pub host: Installation,
    /// In place of its Service.
    pub url: Option<String>,
    pub authority: Authority,
}

/// Who signs the host's certificate, and fills in `caBundle`.
#[derive(Clone, PartialEq)]
pub enum Authority {
    Host,
    CertManager,
    /// In PEM.
    Given(Vec<u8>),
    /// One that the API server trusts anyway.
    Public,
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

    fn check_reconcilers() -> Self {
        Self::check(vec![rule_for(trimtab_spec::API_VERSION, "reconcilers")], json!({}))
    }

    pub fn check_paths(rules: Vec<Value>) -> Self {
        let any = marks::IGNORE_ANNOTATIONS.map(|key| format!("'{key}' in object.metadata.annotations")).join(" || ");
        let annotated = format!("has(object.metadata.annotations) && ({any})");
        // For another version the server would convert first, and fail the write if the host is down.
        let conditions = json!([{"name": "annotated", "expression": annotated}]);
        Self::check(rules, json!({"matchConditions": conditions, "matchPolicy": "Exact"}))
    }
}

impl Address {
    pub fn configurations(&self, name: &str, hooks: &[Hook]) -> Vec<Value> {
        let configuration = |(mutates, kind)| {
            let webhooks: Vec<_> =
                hooks.iter().filter(|hook| hook.mutates == mutates).map(|hook| self.webhook(hook)).collect();
            let mut body = json!({"webhooks": webhooks});
            self.annotate(&mut body);
            (!webhooks.is_empty()).then(|| object(("admissionregistration.k8s.io/v1", kind), "", name, body))
        };
        [(true, "MutatingWebhookConfiguration"), (false, "ValidatingWebhookConfiguration")]
            .into_iter()
            .filter_map(configuration)
            .collect()
    }

    /// The whole CRD, since `kubectl apply` would remove what a part lacks.
    pub fn converting(&self, crd: &Value, path: &str) -> Value {
        let (metadata, mut spec) = (crd.metadata(), crd["spec"].clone());
        let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": self.client(path)});
        spec["conversion"] = json!({"strategy": "Webhook", "webhook": webhook});
        let mut body = json!({"spec": spec});
        for map in ["labels", "annotations"] {
            let is_kept =
                |key: &str| ![CERT_MANAGER, "kubectl.kubernetes.io/last-applied-configuration"].contains(&key);
            let kept = metadata[map].members().filter(|(key, _)| is_kept(key));
            kept.for_each(|(key, value)| body["metadata"][map][key] = value.clone());
        }
        self.annotate(&mut body);
        object(("apiextensions.k8s.io/v1", "CustomResourceDefinition"), "", metadata["name"].text(), body)
    }

    /// What the host needs to fill in the `caBundle` of these objects, and `with_secret` to keep its authority.
    pub fn rights(&self, role: &str, objects: &[Value], with_secret: bool) -> Vec<Value> {
        let mut rights = Rights::default();
        for info in [Target::Mutating, Target::Validating, Target::Crd].map(Target::info) {
            for object in objects.iter().filter(|object| object["kind"] == info.kind.kind) {
                let name = object.metadata()["name"].text();
                rights.add("", (&info.kind.group, &info.plural), name, &["get", "list", "watch", "patch"]);
            }
        }
        if with_secret {
            rights.add(
                &self.host.namespace,
                ("", "secrets"),
                &Name::secret(&self.host.name),
                &["get", "create", "patch"],
            );
        }
        match self.authority {
            Authority::Host => grant(&self.host, role, &rights, Through::Binding),
            _ => Vec::new(),
        }
    }

    /// The check on Reconcilers, and the host's rights for its certificate.
    pub fn own_webhook(&self) -> Vec<Value> {
        let Installation { name, namespace } = &self.host;
        let check = self.configurations(name, &[Hook::check_reconcilers()]);
        [self.rights(&format!("{namespace}:{name}-webhooks"), &check, true), check].concat()
    }

    fn annotate(&self, object: &mut Value) {
        if self.authority == Authority::CertManager {
            object["metadata"]["annotations"][CERT_MANAGER] =
                format!("{}/{}-tls", self.host.namespace, self.host.name).into();
        }
    }

    fn client(&self, path: &str) -> Value {
        let mut client = match &self.url {
            None => json!({"service": {"namespace": self.host.namespace, "name": self.host.name, "path": path}}),
            Some(url) => json!({"url": format!("{}{path}", url.trim_end_matches('/'))}),
        };
        if let Authority::Given(pem) = &self.authority {
            client["caBundle"] = STANDARD.encode(pem).into();
        }
        client
    }

    fn webhook(&self, hook: &Hook) -> Value {
        let mut webhook = json!({
            "name": format!("{}.trimtab.dev", Vec::from_iter(hook.path.rsplit('/').filter(|part| !part.is_empty())).join(".")),
            "admissionReviewVersions": ["v1"], "sideEffects": "None", "failurePolicy": "Fail",
            "clientConfig": self.client(&hook.path), "rules": hook.rules,
        });
        if let Some(names) = &hook.namespaces {
            webhook["namespaceSelector"] = json!({"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": names}]});
        }
        json_patch::merge(&mut webhook, &hook.rest);
        webhook
    }
}

pub fn service(host: &Installation) -> Value {
    let ports = json!([{"name": "webhooks", "port": 443, "targetPort": "webhooks"}]);
    host.object(("v1", "Service"), "", json!({"spec": {"selector": host.labels(), "ports": ports}}))
}

/// Has cert-manager put a certificate into the Secret `<name>-tls`. The certificate has its own CA, so that a
/// renewal does not change what the API server trusts.
pub fn certificate(host: &Installation) -> Vec<Value> {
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
    vec![
        host.object(issuer, "-self-signed", json!({"spec": {"selfSigned": {}}})),
        host.object(certificate, "-ca", json!({"spec": authority})),
        host.object(issuer, "-ca", json!({"spec": {"ca": {"secretName": format!("{name}-ca")}}})),
        host.object(certificate, "-tls", json!({"spec": serving})),
    ]
}
