//! A host that runs the Reconcilers in the cluster. A test checks that the chart in `deploy/` makes the same objects.

use serde_json::{Value, json};
use trimtab_cluster::COMMON_NAMESPACE;
use trimtab_spec::{Rights, crd};

use super::installation::{Installation, object};
use super::rbac::{Through, aggregation_label, grant, role_and_binding};
use super::retention_policy;
use super::webhooks::{Address, Authority, certificate, service};
use super::workload::{self, METRICS_PORT, Mount, Workload};

const WEBHOOK_PORT: u16 = 9443;
const TLS: &str = "/etc/trimtab/tls";

pub fn install(host: &Installation, image: &str, preview: &str, webhooks: Option<&Address>) -> Vec<Value> {
    let restricted = json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    let mut objects = vec![object(("v1", "Namespace"), "", &host.namespace, restricted), crd(), host.service_account()];
    let role = format!("{}:{}", host.namespace, host.name);
    objects.extend(role_and_binding(
        host,
        "",
        &role,
        json!({"aggregationRule": {"clusterRoleSelectors": [{"matchLabels": aggregation_label(host)}]}}),
    ));
    objects.extend(grant(host, &format!("{role}-host"), &own_rights(host), Through::Binding));
    objects.extend(retention_policy(host));
    objects.push(replicas(host, image, preview, webhooks));
    let budget = json!({
        "maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow", "selector": {"matchLabels": host.labels()},
    });
    objects.push(host.object(("policy/v1", "PodDisruptionBudget"), "", json!({"spec": budget})));
    if let Some(address) = webhooks {
        objects.extend(certificate(host).into_iter().filter(|_| address.authority == Authority::CertManager));
        objects.push(service(host));
        objects.extend(address.own_webhook());
    }
    objects
}

fn own_rights(host: &Installation) -> Rights {
    let mut rights = Rights::default();
    rights.add("", ("trimtab.dev", "reconcilers"), "", &["get", "list", "watch", "patch"]);
    rights.add("", ("trimtab.dev", "reconcilers/status"), "", &["patch"]);
    // Events about cluster-scoped objects go to the `default` namespace.
    rights.add("default", ("", "events"), "", &["create"]);
    // The modules that a source cannot give again.
    rights.add(&host.namespace, ("apps", "controllerrevisions"), "", &["get", "list", "create", "patch", "delete"]);
    rights.add_leases(COMMON_NAMESPACE);
    rights.add_leases(&host.namespace);
    rights
}

fn replicas(host: &Installation, image: &str, preview: &str, webhooks: Option<&Address>) -> Value {
    let (name, namespace) = (&host.name, &host.namespace);
    let mut arguments = format!(
        "run --leader-elect --lease-name={name} --host-namespace={namespace} --log-format=text \
         --skip-retention-policy --plugin-dir=/plugins"
    );
    if !preview.is_empty() {
        arguments += &format!(" --preview={preview}");
    }
    let mut mounts = Vec::new();
    if let Some(address) = webhooks {
        arguments += &format!(" --webhook-listen=:{WEBHOOK_PORT}");
        if address.authority == Authority::CertManager {
            arguments += &format!(" --webhook-cert={TLS}/tls.crt --webhook-key={TLS}/tls.key");
            mounts.push(Mount(TLS.into(), ["tls.crt", "tls.key"].map(|key| (key, key.into())).into()));
        } else {
            arguments += &format!(" --webhook-service={name}");
        }
    }
    let mut deployment = workload::deployment(
        host,
        Workload {
            image,
            arguments: arguments.split(' ').map(String::from).collect(),
            metrics_port: METRICS_PORT,
            webhooks: webhooks.map(|_| (WEBHOOK_PORT, mounts)),
        },
    );
    let apart = json!({
        "maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": {"matchLabels": host.labels()},
    });
    let pod = json!({
        // The image names the user. OpenShift assigns another, and refuses a pod that asks for one.
        "securityContext": {"runAsNonRoot": true},
        "topologySpreadConstraints": [apart],
    });
    json_patch::merge(&mut deployment["spec"], &json!({"replicas": 2, "template": {"spec": pod}}));
    let container = json!({
        "securityContext": {"readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "1Gi"}},
    });
    json_patch::merge(&mut deployment["spec"]["template"]["spec"]["containers"][0], &container);
    deployment
}
