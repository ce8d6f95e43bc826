//! A copy of a dependent that is being replaced. It outlasts a crash between the deletion and the creation.
//! Every later release must read this form.

use serde_json::{Value, json};

use crate::object::map_at;
use crate::{GroupKind, KindInfo, Object, ObjectId, Parent, Policy, Schema, canonical, marks};

const NAME_PREFIX: &str = "trimtab-replacing-";

/// A Secret's copy is a Secret. Any other is a ControllerRevision, which those who may edit a namespace cannot forge.
pub fn kind_for(dependent: &GroupKind) -> KindInfo {
    let (api_version, kind, plural) = match dependent.is_secret() {
        true => ("v1", "Secret", "secrets"),
        false => ("apps/v1", "ControllerRevision", "controllerrevisions"),
    };
    KindInfo {
        api_version: api_version.into(),
        kind: GroupKind::new(api_version, kind),
        plural: plural.into(),
        namespaced: true,
        status_subresource: false,
        schema: Schema::default(),
    }
}

fn namespace_for<'i>(dependent: &'i ObjectId, parent: &'i Parent) -> &'i str {
    [&dependent.namespace, &parent.id.namespace]
        .into_iter()
        .find(|name| !name.is_empty())
        .map_or("default", |name| name)
}

pub fn is_stash(object: &Value) -> bool {
    is_named(object.metadata()["name"].text()) && object.annotation(marks::STASH).is_some()
}

pub fn is_named(name: &str) -> bool {
    name.starts_with(NAME_PREFIX)
}

pub fn pack(policy: &Policy, parent: &Parent, old: &Value) -> Value {
    let (id, mut copy) = (ObjectId::of(old), old.clone());
    let info = kind_for(&id.kind);
    map_at(&mut copy, &[]).remove("status");
    // It repeats a Secret's data.
    map_at(&mut copy, &["metadata", "annotations"]).remove("kubectl.kubernetes.io/last-applied-configuration");
    let digest = canonical::digest(&(old.uid(), old.resource_version()), 30).to_lowercase().replace(['-', '_'], "");
    let mut stash = json!({"apiVersion": info.api_version, "kind": info.kind.kind, "metadata": {
        "name": format!("{NAME_PREFIX}{digest:.16}"),
        "namespace": namespace_for(&id, parent),
        "labels": {marks::RECONCILER: policy.reconciler},
        "annotations": {marks::PARENT: parent.id.mark(), marks::STASH: ""},
    }});
    if parent.can_own(&ObjectId::of(&stash)) {
        let mut owner = parent.reference();
        map_at(&mut owner, &[]).retain(|name, _| name != "controller" && name != "blockOwnerDeletion");
        stash["metadata"]["ownerReferences"] = json!([owner]);
    }
    if id.kind.is_secret() {
        stash["data"] = map_at(&mut copy, &[]).remove("data").unwrap_or_default();
        stash["metadata"]["annotations"][marks::STASH] = copy.to_string().into();
    } else {
        (stash["data"], stash["revision"]) = (copy, 0.into());
    }
    stash
}

/// The copied object. `None` unless the stash has the kind and namespace that the host would have given it.
pub fn unpack(parent: &Parent, stash: &Value) -> Option<Value> {
    let (stash_id, note) = (ObjectId::of(stash), stash.annotation(marks::STASH)?);
    let mut old = stash["data"].clone();
    if stash_id.kind.is_secret() {
        let data = std::mem::replace(&mut old, serde_json::from_str(note).ok()?);
        map_at(&mut old, &[]).extend(Some(("data".to_owned(), data)).filter(|(_, data)| !data.is_null()));
    }
    let id = ObjectId::of(&old);
    (kind_for(&id.kind).kind == stash_id.kind && namespace_for(&id, parent) == stash_id.namespace).then_some(old)
}
