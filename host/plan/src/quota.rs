//! Whether deleting an object frees the quota that its replacement needs.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::field_set::Managers;
use crate::{ApiStatus, KindInfo, Object, Quantity};

/// Billionths, by the names that a ResourceQuota uses.
type Usage = BTreeMap<String, i128>;

const ONE: i128 = 1_000_000_000;

/// Whether the refusal of `new` is a quota's, and will end once `old` is gone.
///
/// The server names only the first quota that is exceeded. So that no other can keep the replacement out, it must
/// need no more of anything, and fall into the same scopes.
pub fn is_freed_by(refusal: &ApiStatus, info: &KindInfo, manager: &str, old: &Value, new: &Value) -> bool {
    let Some([requested, used, limited]) = amounts(refusal) else { return false };
    let held = usage(info, old);
    let holds = |name: &str| match name {
        _ if name.starts_with("count/") => ONE,
        _ if matches!(old["status"]["phase"].text(), "Succeeded" | "Failed") && info.kind.is("", "Pod") => 0,
        _ => held.get(name).or_else(|| held.get(&format!("requests.{name}"))).copied().unwrap_or(0),
    };
    let fits = |(name, wanted): (&String, &i128)| {
        let after = used.get(name).map(|used| used.saturating_sub(holds(name)).saturating_add(*wanted));
        after.zip(limited.get(name)).is_some_and(|(after, limit)| after <= *limit)
    };
    // Admission fills in defaults, and will do the same for the replacement.
    let declared = Managers::of(old, manager, "").ours.map(|ours| ours.extract(old, info.schema.root()));
    requested.iter().all(fits)
        && usage(info, new).iter().all(|(name, wanted)| held.get(name).unwrap_or(&0) >= wanted)
        && (!info.kind.is_built_in() || scopes(info, &declared.unwrap_or_default()) == scopes(info, new))
}

/// From `exceeded quota: NAME, requested: a=1,b=2, used: …, limited: …`.
fn amounts(refusal: &ApiStatus) -> Option<[Usage; 3]> {
    let (_, rest) = refusal.message.split_once("is forbidden: exceeded quota: ").filter(|_| refusal.code == 403)?;
    let (requested, rest) = rest.split_once(", requested: ")?.1.split_once(", used: ")?;
    let (used, limited) = rest.split_once(", limited: ")?;
    let amount = |entry: &str| {
        let (name, amount) = entry.split_once('=')?;
        Some((name.to_owned(), Quantity::parse(amount)?.billionths()))
    };
    let parse = |list: &str| list.split(',').map(amount).collect::<Option<Usage>>();
    Some([parse(requested)?, parse(used)?, parse(limited)?])
}

/// What a quota's scopes select by.
fn scopes(info: &KindInfo, object: &Value) -> impl PartialEq + use<> {
    let spec = if info.kind.group.is_empty() { &object["spec"] } else { &Value::Null };
    let classes = ["priorityClassName", "volumeAttributesClassName"].map(|name| spec[name].text().to_owned());
    let is_best_effort = info.kind.is("", "Pod") && pod_usage(spec).values().all(|amount| *amount == 0);
    let crosses_namespaces = spec["affinity"].to_string().contains("\"namespace");
    (classes, spec["activeDeadlineSeconds"].is_null(), is_best_effort, crosses_namespaces)
}

fn usage(info: &KindInfo, object: &Value) -> Usage {
    let (spec, mut usage) = (&object["spec"], Usage::from([(info.plural.clone(), ONE)]));
    match (&*info.kind.group, &*info.kind.kind) {
        ("", "Pod") => usage.extend(pod_usage(spec)),
        ("", "PersistentVolumeClaim") => {
            usage.insert("requests.storage".into(), amount(&spec["resources"]["requests"]["storage"]));
            if let Some(class) = spec["storageClassName"].as_str() {
                let of_class = |(name, amount)| (format!("{class}.storageclass.storage.k8s.io/{name}"), amount);
                usage.extend(usage.clone().into_iter().map(of_class));
            }
        }
        ("", "Service") => {
            let is_balanced = spec["type"] == "LoadBalancer";
            let gets_ports =
                spec["type"] == "NodePort" || (is_balanced && spec["allocateLoadBalancerNodePorts"] != false);
            let ports = spec["ports"].items().iter().filter(|port| gets_ports || port["nodePort"].as_u64() > Some(0));
            usage.insert("services.nodeports".into(), ports.map(|_| ONE).sum());
            usage.insert("services.loadbalancers".into(), ONE * i128::from(is_balanced));
        }
        _ => {}
    }
    usage
}

/// The most that a pod's containers ask for at one time.
fn pod_usage(spec: &Value) -> Usage {
    let (mut running, mut peak) = (Usage::new(), Usage::new());
    let starting = spec["initContainers"].items().iter().map(|one| (one, one["restartPolicy"] == "Always"));
    for (container, stays) in starting.chain(spec["containers"].items().iter().map(|one| (one, true))) {
        for (name, wanted) in resources(&container["resources"]) {
            let now = running.get(&name).unwrap_or(&0).saturating_add(wanted);
            peak.entry(name.clone()).and_modify(|peak| *peak = now.max(*peak)).or_insert(now);
            running.extend(stays.then_some((name, now)));
        }
    }
    peak.extend(resources(&spec["resources"]));
    for (name, overhead) in spec["overhead"].members() {
        for total in ["requests", "limits"].map(|part| format!("{part}.{name}")) {
            peak.entry(total).and_modify(|total| *total = total.saturating_add(amount(overhead)));
        }
    }
    peak
}

/// A limit is also the request, unless there is one.
fn resources(asked: &Value) -> Usage {
    let parts = [("limits", "limits"), ("limits", "requests"), ("requests", "requests")];
    let named = |(part, counted): (&str, &'static str)| {
        asked[part].members().map(move |(name, value)| (format!("{counted}.{name}"), amount(value)))
    };
    let mut usage = Usage::new();
    usage.extend(parts.into_iter().flat_map(named));
    usage
}

fn amount(value: &Value) -> i128 {
    Quantity::of(value).map_or(0, Quantity::billionths)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{GroupKind, Schema};

    #[test]
    fn a_replacement_goes_ahead_only_if_it_will_fit() {
        let pod = |cpu: &str, memory: &str| {
            let container = json!({"resources": {"limits": {"cpu": cpu, "memory": memory}}});
            json!({"containers": [container, container], "initContainers": [container]})
        };
        let with = |mut spec: Value, field: &str, value: Value| {
            spec[field] = value;
            spec
        };
        let claim = |class, size| json!({"storageClassName": class, "resources": {"requests": {"storage": size}}});
        let (same, fast) = (pod("500m", "1Gi"), "fast.storageclass.storage.k8s.io/requests.storage");
        // The last column is what is requested, used and allowed.
        for (kind, new, phase, name, amounts, wanted) in [
            ("Pod", same.clone(), "Running", "pods", ["1", "3", "3"], true),
            ("Pod", same.clone(), "Running", "pods", ["1", "3", "2"], false),
            ("Pod", same.clone(), "Succeeded", "pods", ["1", "3", "3"], false),
            ("Pod", same.clone(), "Succeeded", "count/pods", ["1", "3", "3"], true),
            ("Pod", same.clone(), "Running", "cpu", ["1", "2", "2"], true),
            ("Pod", same.clone(), "Running", "limits.memory", ["2Gi", "2Gi", "2Gi"], true),
            ("Pod", same.clone(), "Running", "requests.cpu", ["1500m", "2", "2"], false),
            ("Pod", pod("500m", "2Gi"), "Running", "pods", ["1", "3", "3"], false),
            ("Pod", with(same.clone(), "priorityClassName", json!("high")), "Running", "pods", ["1", "3", "3"], false),
            ("Pod", json!({}), "Running", "pods", ["1", "3", "3"], false),
            ("PersistentVolumeClaim", claim("fast", "1Gi"), "Bound", fast, ["1Gi", "2Gi", "2Gi"], true),
            ("PersistentVolumeClaim", claim("fast", "3Gi"), "Bound", fast, ["3Gi", "2Gi", "2Gi"], false),
            ("PersistentVolumeClaim", claim("slow", "1Gi"), "Bound", "requests.storage", ["1Gi", "2Gi", "2Gi"], false),
        ] {
            let info = KindInfo {
                api_version: "v1".into(),
                kind: GroupKind::new("v1", kind),
                plural: format!("{}s", kind.to_lowercase()),
                namespaced: true,
                status_subresource: true,
                schema: Schema::default(),
            };
            let spec = if kind == "Pod" { same.clone() } else { claim("fast", "2Gi") };
            let fields = json!({"f:spec": {"f:containers": {}}});
            let entry = json!({"manager": "us", "operation": "Apply", "fieldsV1": fields});
            let old = json!({"metadata": {"managedFields": [entry]}, "spec": spec, "status": {"phase": phase}});
            let [requested, used, limited] = amounts.map(|amount| format!("{name}={amount}"));
            let message =
                format!("x is forbidden: exceeded quota: q, requested: {requested}, used: {used}, limited: {limited}");
            let refusal = ApiStatus { code: 403, message, ..ApiStatus::default() };
            assert_eq!(is_freed_by(&refusal, &info, "us", &old, &json!({"spec": new})), wanted, "{refusal:?} {new}");
        }
    }
}
