//! Finds the `caBundle` fields that are the host's to fill in, and makes the patch for them.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use trimtab_plan::Object;

use super::Name;

pub const CERT_MANAGER: &str = "cert-manager.io/inject-ca-from";

/// The JSON patch for a webhook configuration or a CRD, if a client of this host lacks the bundle that `wanted` makes
/// of the one that it has.
///
/// An apply would also own the webhook's place in its list, which its author could then not remove.
pub fn patch(live: &Value, host: &Name, wanted: impl Fn(&str) -> String) -> Option<Value> {
    let webhooks = (0..live["webhooks"].items().len()).map(|index| format!("/webhooks/{index}/clientConfig"));
    let step = |path: String| {
        let client = live.pointer(&path).filter(|client| host.is_called_by(client))?;
        let has = String::from_utf8(STANDARD.decode(client["caBundle"].text()).ok()?).unwrap_or_default();
        let wanted = Some(wanted(&has)).filter(|wanted| *wanted != has)?;
        Some(json!({"op": "add", "path": path + "/caBundle", "value": STANDARD.encode(wanted)}))
    };
    let mut steps = Vec::from_iter(webhooks.chain(["/spec/conversion/webhook/clientConfig".into()]).filter_map(step));
    let precondition = json!({"op": "replace", "path": "/metadata/resourceVersion", "value": live.resource_version()});
    (!steps.is_empty()).then(|| {
        steps.push(precondition);
        steps.into()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_clients_of_this_host_get_the_bundle_and_only_once() {
        let host = Name { service: "t".into(), namespace: "ns".into(), url: Some("https://h:1".parse().unwrap()) };
        for (client, is_patched) in [
            (json!({"service": {"namespace": "ns", "name": "t"}}), true),
            (json!({"service": {"namespace": "ns", "name": "t"}, "caBundle": STANDARD.encode("pem")}), false),
            (json!({"service": {"namespace": "other", "name": "t"}}), false),
            (json!({"url": "https://h:1/check", "caBundle": "Cg=="}), true),
            (json!({"url": "https://h:12/check"}), false),
            (json!(null), false),
        ] {
            let crd = json!({"spec": {"conversion": {"webhook": {"clientConfig": client}}}});
            for live in [crd, json!({"webhooks": [{}, {"clientConfig": client}]})] {
                assert_eq!(patch(&live, &host, |_| "pem".into()).is_some(), is_patched, "{live}");
            }
        }
    }
}
