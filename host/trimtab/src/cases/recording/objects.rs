//! Finds the secrets in objects. Whatever a plugin with secrets in its reach has written counts as one, unless it is
//! known to be none: it may be a part of one, a hash, or one that has changed since.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use trimtab_plan::{GroupKind, Object, marks};

use super::stand_ins::StandIns;

/// They say which object it is, and whose.
const IDENTITY: [&str; 9] = [
    "name",
    "namespace",
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "ownerReferences",
    "finalizers",
];
/// It repeats the object as it once was, with values that nothing else has.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// The values of an object, by who has written them.
#[derive(Default)]
pub struct Texts {
    pub plugins: BTreeSet<String>,
    pub others: BTreeSet<String>,
}

impl Texts {
    pub fn of(object: &Value, manager: &str) -> Self {
        let is_plugins = |entry: &&Value| {
            entry["manager"].text().starts_with(manager) || marks::is_parents_manager(entry["manager"].text())
        };
        let held = Vec::from_iter(
            object.metadata()["managedFields"].items().iter().filter(is_plugins).map(|entry| &entry["fieldsV1"]),
        );
        let (mut content, mut texts) = (object.clone(), Self::default());
        let maps = ["labels", "annotations"].map(|map| {
            let kept = object.metadata()[map]
                .members()
                .filter(|(key, _)| !marks::HOST_LABELS.contains(&key.as_str()) && !marks::is_host_annotation(key));
            (map, Value::from_iter(kept.map(|(key, value)| (key, value.clone()))))
        });
        content["metadata"] = Value::from_iter(maps);
        if GroupKind::of(object).is_secret() {
            content["data"].take();
        }
        texts.add(&content, &held, false);
        texts
    }

    /// `held` has each entry's fields at this place. `is_whole` if one of them holds all that is here.
    fn add(&mut self, value: &Value, held: &[&Value], is_whole: bool) {
        let is_whole = is_whole || held.iter().any(|fields| **fields == json!({}));
        let side = if is_whole { &mut self.plugins } else { &mut self.others };
        match value {
            Value::String(text) => _ = side.insert(text.clone()),
            // A smaller one is more likely a port or a count than a checksum.
            Value::Number(number) if number.to_string().len() > 5 || !is_whole => _ = side.insert(number.to_string()),
            _ => {}
        }
        let is_condition = value["type"].is_string() && value["status"].is_string();
        for (name, below) in
            value.members().filter(|(name, _)| !(is_condition && ["type", "status", "reason"].contains(&name.as_str())))
        {
            let held = Vec::from_iter(held.iter().filter_map(|fields| fields.get(format!("f:{name}"))));
            if (is_whole || !held.is_empty())
                && name.len() >= 8
                && name.contains(|c: char| c.is_ascii_digit())
                && !name.contains("k8s")
            {
                self.plugins.insert(name.clone());
            }
            self.add(below, &held, is_whole);
        }
        for item in value.items() {
            let names_it = |key: &str| match key
                .split_once(':')
                .and_then(|(tag, json)| Some((tag, serde_json::from_str::<Value>(json).ok()?)))
            {
                Some(("k", keys)) => keys.members().all(|(name, key)| item.get(name).is_none_or(|own| own == key)),
                Some((_, whole)) => whole == *item,
                None => false,
            };
            let held = held.iter().flat_map(|fields| fields.members()).filter(|(key, _)| names_it(key));
            self.add(item, &Vec::from_iter(held.map(|(_, below)| below)), is_whole);
        }
    }
}

/// Also the keys, and what is inside a Secret's JSON.
pub fn strings(value: &Value) -> BTreeSet<String> {
    let documents = value["data"].members().filter(|_| value["kind"] == "Secret");
    let documents = documents
        .filter_map(|(_, text)| serde_json::from_slice::<Value>(&BASE64_STANDARD.decode(text.text()).ok()?).ok());
    let below = value.members().map(|(_, below)| below).chain(value.items()).flat_map(strings);
    let own = value.as_str().map(str::to_owned).or(value.as_number().map(ToString::to_string));
    below
        .chain(documents.flat_map(|json| strings(&json)))
        .chain(value.members().map(|(key, _)| key.clone()))
        .chain(own)
        .collect()
}

/// A Secret's data. `is_plugins` if the plugin has put it together.
pub fn secret_data(secret: &Value, is_plugins: bool, stand_ins: &mut StandIns<'_>) -> Value {
    let replaced = |(key, text): (&String, &Value)| {
        let content = BASE64_STANDARD.decode(text.text()).unwrap_or(text.text().into());
        (key.clone(), BASE64_STANDARD.encode(stand_ins.for_content(&content, is_plugins)))
    };
    secret["data"].members().map(replaced).collect()
}

/// A plugin may keep a digest of secrets in a Secret's JSON, and take its stand-in for a change. So the stand-ins there
/// get what `written` has in their places, and the rest of the record stays. Returns whether any did.
pub fn fill_in_records(secret: &mut Value, written: &Value) -> bool {
    let record = |text: &Value| serde_json::from_slice::<Value>(&BASE64_STANDARD.decode(text.text()).ok()?).ok();
    let mut has_changed = false;
    let is_secret = GroupKind::of(secret).is_secret();
    for (key, text) in secret.get_mut("data").filter(|_| is_secret).and_then(Value::as_object_mut).into_iter().flatten()
    {
        let Some((stored, written)) = record(text).zip(record(&written["data"][key])) else { continue };
        let filled = filled_in(&stored, &written);
        if filled != stored {
            (*text, has_changed) = (BASE64_STANDARD.encode(filled.to_string()).into(), true);
        }
    }
    has_changed
}

fn filled_in(stored: &Value, written: &Value) -> Value {
    match stored {
        Value::String(text) if text.starts_with("secret-") && written.is_string() => written.clone(),
        Value::Array(items) => items.iter().enumerate().map(|(index, item)| filled_in(item, &written[index])).collect(),
        Value::Object(map) => map.iter().map(|(key, below)| (key, filled_in(below, &written[key]))).collect(),
        other => other.clone(),
    }
}

pub fn without_secrets(object: &Value, is_plugins: bool, stand_ins: &mut StandIns<'_>) -> Value {
    let (mut shown, is_secret) = (stand_ins.in_value(object), GroupKind::of(object).is_secret());
    let marks = marks::HOST_LABELS.map(|key| ("labels", key)).into_iter().chain([("annotations", marks::PARENT)]);
    let marks = marks.map(|(map, key)| format!("{map}/{}", key.replace('/', "~1")));
    let entries = (0..object.metadata()["managedFields"].items().len()).flat_map(|index| {
        ["manager", "operation", "apiVersion", "time"].map(|name| format!("managedFields/{index}/{name}"))
    });
    let places =
        IDENTITY.map(String::from).into_iter().chain(marks).chain(entries).map(|place| format!("/metadata/{place}"));
    for place in places.chain(["/apiVersion", "/kind"].map(String::from)) {
        if let Some((shown, whole)) = shown.pointer_mut(&place).zip(object.pointer(&place)) {
            shown.clone_from(whole);
        }
    }
    if is_secret && object["data"].is_object() {
        shown["data"] = secret_data(object, is_plugins, stand_ins);
    }
    for (_, text) in shown.get_mut("binaryData").and_then(Value::as_object_mut).into_iter().flatten() {
        *text =
            BASE64_STANDARD.encode(stand_ins.in_bytes(&BASE64_STANDARD.decode(text.text()).unwrap_or_default())).into();
    }
    let has_changed = shown != *object;
    if let Some(annotations) = shown.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
        // Other tools keep such a copy too.
        let is_copy = |key: &str, text: &Value| key == LAST_APPLIED || (is_secret && text.text().contains('{'));
        annotations.retain(|key, text| marks::is_host_annotation(key) || !is_copy(key, text));
        // Its digest would let a reader test guesses. That of a Secret leaves the values out.
        let state = annotations.get_mut(marks::STATE).filter(|_| has_changed && !is_secret);
        if let Some((Ok(mut state @ Value::Object(_)), text)) =
            state.map(|text| (serde_json::from_str(text.text()), text))
        {
            state["digest"] = "replaced".into();
            *text = state.to_string().into();
        }
    }
    shown
}
