//! The Reconciler `apps`, its parent App `shop/one`, and live objects. The kinds are in `schemas.yaml`.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use serde::Deserialize;
use serde_json::{Value, json};
use trimtab_plan::{
    Action, DependentKind, Desired, Finding, GroupKind, KindInfo, Object, Observed, OpenApi, Parent, ParentKind,
    Policy, Problem, UserRules, Write, admit, plan_dependent,
};

use crate::table::yaml;

pub const MANAGER: &str = "trimtab/apps";

/// The paths that each manager holds, such as `spec.ports[name=http].port` or `spec.tags[=a]`. `us` is [`MANAGER`].
pub type Managers = BTreeMap<String, Vec<String>>;

fn api_version(kind: &str) -> &'static str {
    if matches!(kind, "Secret" | "Namespace") { "v1" } else { "example.com/v1" }
}

fn is_namespaced(kind: &str) -> bool {
    !matches!(kind, "ClusterWidget" | "Namespace")
}

/// `None` for a kind that is not served.
pub fn kind_info(name: &str) -> Option<Arc<KindInfo>> {
    static DOCUMENT: LazyLock<OpenApi> =
        LazyLock::new(|| serde_json::from_value(yaml(include_str!("schemas.yaml"))).unwrap());
    let kind = GroupKind::new(api_version(name), name);
    Some(Arc::new(KindInfo {
        api_version: api_version(name).into(),
        schema: DOCUMENT.schema(&kind)?,
        kind,
        plural: String::new(),
        namespaced: is_namespaced(name),
        status_subresource: name != "Secret",
    }))
}

/// `options` go into every entry of `dependents`.
pub fn policy(options: &Value) -> Policy {
    let entry = |kind| {
        let options = merged(json!({"apiVersion": api_version(kind), "kind": kind, "namespaces": ["*"]}), options);
        Arc::new(DependentKind::new(serde_json::from_value(options).unwrap(), kind_info(kind)))
    };
    let parent = ParentKind::new(kind_info("App").unwrap(), true, Some(&["*".into()]), &["*".into()]).unwrap();
    Policy::new("apps", parent, ["Widget", "ClusterWidget", "Secret", "Namespace", "Unserved"].map(entry).into())
}

pub fn parent(fields: &Value) -> Parent {
    let metadata = json!({"namespace": "shop", "name": "one", "uid": "parent-uid", "resourceVersion": "5"});
    Parent::new(merged(json!({"apiVersion": "example.com/v1", "kind": "App", "metadata": metadata}), fields))
}

/// By default the Widget `shop/web`.
pub fn object(fields: &Value) -> Value {
    let kind = fields["kind"].as_str().unwrap_or("Widget");
    let mut metadata = json!({"name": "web"});
    if is_namespaced(kind) {
        metadata["namespace"] = "shop".into();
    }
    merged(json!({"apiVersion": api_version(kind), "kind": kind, "metadata": metadata}), fields)
}

pub fn desired(policy: &Policy, parent: &Parent, fields: &Value) -> Desired {
    admit(policy, parent, vec![object(fields)]).unwrap().remove(0)
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Mark {
    Label,
    Annotation,
    State,
    Owner,
    /// Our entry in `managedFields`.
    Entry,
}

/// A dependent in the cluster. It has the marks that creating `applied` gave it, except those in `without`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Live {
    /// The output that was last applied. By default, the one that is declared now.
    applied: Option<Value>,
    without: Vec<Mark>,
    fields: Value,
    managers: Managers,
}

impl Live {
    pub fn build(mut self, policy: &Policy, declared: &Value) -> Value {
        let parent = parent(&Value::Null);
        let applied = desired(policy, &parent, self.applied.as_ref().unwrap_or(declared));
        let plan = plan_dependent(policy, &parent, &UserRules::default(), &applied, Observed::default());
        let Action::Create(Write { body, .. }) = plan.action else { panic!("{:?}", plan.action) };

        let created = body.metadata();
        let metadata = json!({"name": created["name"], "namespace": created["namespace"], "uid": "live-uid", "resourceVersion": "7"});
        let mut live = object(&json!({"kind": body["kind"], "metadata": metadata}));
        let ours = self.managers.entry("us".into()).or_default();
        for (mark, map, key) in [
            (Mark::Label, "labels", "trimtab.dev/reconciler"),
            (Mark::Annotation, "annotations", "trimtab.dev/parent"),
            (Mark::State, "annotations", "state.trimtab.dev/v1"),
        ] {
            if !self.without.contains(&mark) {
                live["metadata"][map][key] = created[map][key].clone();
                ours.push(format!("metadata.{map}[{key}]"));
            }
        }
        if let Some(owners) = created.get("ownerReferences").filter(|_| !self.without.contains(&Mark::Owner)) {
            live["metadata"]["ownerReferences"] = owners.clone();
            ours.push("metadata.ownerReferences[uid=parent-uid]".into());
        }
        if self.without.contains(&Mark::Entry) {
            self.managers.remove("us");
        }
        with_managers(merged(live, &self.fields), &self.managers)
    }
}

/// A name that ends in ` status` stands for an entry of that subresource.
pub fn with_managers(mut live: Value, managers: &Managers) -> Value {
    let entry = |(name, paths): (&String, &Vec<String>)| {
        let (name, subresource) = name.split_once(' ').unwrap_or((name, ""));
        let name = if name == "us" { MANAGER } else { name };
        let operation = if name.starts_with("trimtab/") { "Apply" } else { "Update" };
        let mut fields = json!({});
        paths.iter().for_each(|path| hold(&mut fields, path));
        json!({"manager": name, "operation": operation, "apiVersion": live["apiVersion"], "subresource": subresource, "fieldsV1": fields})
    };
    live["metadata"]["managedFields"] = managers.iter().map(entry).collect();
    live
}

/// Adds a path to a `fieldsV1` value.
fn hold(fields: &mut Value, path: &str) {
    if path.is_empty() {
        fields["."] = json!({});
        return;
    }
    let (step, rest) = match path.strip_prefix('[') {
        Some(inside) => inside.split_once(']').unwrap(),
        None => path.split_at(path.find(['.', '[']).unwrap_or(path.len())),
    };
    let key = match step.split_once('=') {
        None => format!("f:{step}"),
        Some(("", value)) => format!("v:{}", json!(value)),
        Some((key, value)) => format!("k:{}", json!({key: value})),
    };
    hold(&mut fields[key], rest.trim_start_matches('.'));
}

/// Applies a merge patch. A row that leaves the patch out changes nothing.
pub fn merged(mut base: Value, patch: &Value) -> Value {
    for (name, value) in patch.members() {
        match value {
            Value::Null => drop(base.as_object_mut().unwrap().remove(name)),
            Value::Object(_) if base[name].is_object() => base[name] = merged(base[name].take(), value),
            _ => base[name] = value.clone(),
        }
    }
    base
}

/// Asserts that `body` has all of `common`, and takes that out, so that a row states only the rest.
pub fn remove_common(body: &mut Value, common: &Value) {
    for (name, value) in common.members() {
        if value.is_object() {
            remove_common(&mut body[name], value);
        } else {
            assert_eq!(body[name], *value, "{name}");
        }
        if !value.is_object() || body[name] == json!({}) {
            body.as_object_mut().unwrap().remove(name);
        }
    }
}

pub fn show_write(write: &Write, common: &Value) -> Value {
    let mut shown = json!({"body": write.body, "force": write.force});
    remove_common(&mut shown["body"], common);
    if let Some(patch) = &write.first {
        shown["first"] = patch.clone();
    }
    shown
}

/// `Correct spec.size (kubectl)`, with the other managers of the field in brackets.
pub fn show_findings(findings: &[Finding]) -> Value {
    let show = |finding: &Finding| match finding.others.join(", ") {
        others if others.is_empty() => format!("{:?} {}", finding.action, finding.path),
        others => format!("{:?} {} ({others})", finding.action, finding.path),
    };
    findings.iter().map(show).collect()
}

pub fn show_problem(problem: &Problem) -> String {
    format!("{}{}: {}", problem.reason, if problem.retry { ", retried" } else { "" }, problem.message)
}
