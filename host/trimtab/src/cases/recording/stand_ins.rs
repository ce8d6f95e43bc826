//! Replaces secret values with made-up ones: each with the same wherever it stands, so that a replay stays in step.

use std::collections::{HashMap, HashSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use trimtab_plan::text::Redactor;
use trimtab_plan::{GroupKind, Object, marks};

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

#[derive(Default)]
pub struct StandIns {
    secrets: Redactor,
    given: HashMap<String, String>,
    count: usize,
    /// Names, which a case cannot do without. A secret that equals one is replaced only in its Secret.
    public: HashSet<String>,
    /// What users have written. A service that repeats it tells no secret.
    vouched: HashSet<String>,
}

impl StandIns {
    pub fn new(objects: &[Value]) -> Self {
        let mut stand_ins = Self::default();
        let secrets = || objects.iter().filter(|object| GroupKind::of(object).is_secret());
        let names = objects.iter().flat_map(|object| ["name", "namespace"].map(|key| object.metadata()[key].text()));
        let keys = secrets().flat_map(|secret| secret["data"].members()).map(|(key, _)| key.as_str());
        stand_ins.public = names.chain(keys).chain(["true", "false"]).map(str::to_owned).collect();
        secrets()
            .flat_map(|secret| secret["data"].members())
            .for_each(|(_, value)| _ = stand_ins.for_data(value.text()));
        stand_ins
    }

    /// These stay, unless they are known as secrets already.
    pub fn vouch_for(&mut self, value: &Value) {
        self.vouched.extend(strings(value).into_iter().filter(|text| !self.given.contains_key(text)));
    }

    /// For a value that is secret as a whole. JSON keeps its shape, and text its lines.
    pub fn for_content(&mut self, content: &[u8]) -> String {
        let text = String::from_utf8_lossy(content);
        if self.vouched.contains(&*text) {
            return text.into();
        }
        let made_up = match serde_json::from_slice(content) {
            Ok(json @ (Value::Object(_) | Value::Array(_))) => self.for_json(&json).to_string(),
            _ if str::from_utf8(content).is_err() => self.for_text(&BASE64_STANDARD.encode(content)),
            _ => text
                .split_inclusive('\n')
                .map(|line| line.replacen(line.trim(), &self.for_text(line.trim()), 1))
                .collect(),
        };
        self.remember(text.trim(), made_up.trim());
        self.remember(&BASE64_STANDARD.encode(content), &BASE64_STANDARD.encode(&made_up));
        made_up
    }

    fn for_data(&mut self, encoded: &str) -> String {
        let made_up = self.for_content(&BASE64_STANDARD.decode(encoded).unwrap_or(encoded.into()));
        BASE64_STANDARD.encode(made_up)
    }

    /// A key that looks like no field's name may be a token.
    fn for_json(&mut self, json: &Value) -> Value {
        let is_name = |key: &str| key.len() <= 32 && key.chars().all(|c| c.is_ascii_alphabetic() || "_-.".contains(c));
        match json {
            Value::String(text) => self.for_content(text.as_bytes()).into(),
            Value::Number(number) if number.to_string().len() > 2 => {
                self.for_text(&number.to_string()).parse().unwrap_or_default()
            }
            Value::Array(items) => items.iter().map(|item| self.for_json(item)).collect(),
            Value::Object(map) => map
                .iter()
                .map(|(key, value)| (if is_name(key) { key.clone() } else { self.for_text(key) }, self.for_json(value)))
                .collect(),
            other => other.clone(),
        }
    }

    /// A number stays a number.
    pub fn for_text(&mut self, secret: &str) -> String {
        if let Some(made_up) = self.given.get(secret).cloned().or(secret.is_empty().then(String::new)) {
            return made_up;
        }
        self.count += 1;
        let made_up = match secret.parse::<serde_json::Number>() {
            Ok(_) => (10_000 + self.count).to_string(),
            Err(_) => format!("secret-{}", self.count),
        };
        self.remember(secret, &made_up);
        self.remember(&BASE64_STANDARD.encode(secret), &BASE64_STANDARD.encode(&made_up));
        let in_form = String::from_iter(url::form_urlencoded::byte_serialize(secret.as_bytes()));
        [in_form.replace('+', "%20"), in_form].iter().for_each(|spelling| self.remember(spelling, &made_up));
        made_up
    }

    pub fn has_made(&self, text: &str) -> bool {
        self.given.values().any(|made_up| made_up == text)
    }

    fn remember(&mut self, secret: &str, made_up: &str) {
        self.given.entry(secret.into()).or_insert_with(|| made_up.into());
        // Two letters are no secret, and stand everywhere.
        if secret.len() > 2 && !self.public.contains(secret) {
            self.secrets.add(secret);
        }
    }

    /// Text that may have secrets in it.
    pub fn in_text(&mut self, text: &str) -> String {
        let secrets = std::mem::take(&mut self.secrets);
        let replaced = secrets.replace(text, |found| self.for_text(found));
        self.secrets = secrets;
        replaced
    }

    pub fn in_value(&mut self, value: &Value) -> Value {
        match value {
            Value::String(text) => self.in_text(text).into(),
            Value::Number(number) => self
                .given
                .get(&number.to_string())
                .filter(|_| number.to_string().len() > 2)
                .and_then(|made_up| made_up.parse().ok())
                .unwrap_or(value.clone()),
            Value::Array(items) => items.iter().map(|item| self.in_value(item)).collect(),
            Value::Object(map) => map.iter().map(|(key, value)| (self.in_key(key), self.in_value(value))).collect(),
            other => other.clone(),
        }
    }

    /// A key of `managedFields` may quote a value, and a token may be a key. A plain word is more likely a field's name.
    fn in_key(&mut self, key: &str) -> String {
        let name = key.strip_prefix("f:").unwrap_or(key);
        if name.chars().all(|c| c.is_ascii_alphabetic()) || name.contains("trimtab.dev/") {
            key.into()
        } else {
            self.in_text(key)
        }
    }

    pub fn in_object(&mut self, object: &Value) -> Value {
        let mut shown = self.in_value(object);
        let (identity, marks) = (
            IDENTITY.map(|name| format!("/metadata/{name}")),
            [("labels", marks::RECONCILER), ("annotations", marks::PARENT)],
        );
        let marks = marks.map(|(map, key)| format!("/metadata/{map}/{}", key.replace('/', "~1")));
        let entries = (0..object.metadata()["managedFields"].items().len()).flat_map(|index| {
            ["manager", "operation", "apiVersion", "time"].map(|name| format!("/metadata/managedFields/{index}/{name}"))
        });
        for place in ["/apiVersion", "/kind"].map(String::from).into_iter().chain(identity).chain(marks).chain(entries)
        {
            if let Some((shown, whole)) = shown.pointer_mut(&place).zip(object.pointer(&place)) {
                shown.clone_from(whole);
            }
        }
        if GroupKind::of(object).is_secret() && object["data"].is_object() {
            shown["data"] = object["data"].members().map(|(key, value)| (key, self.for_data(value.text()))).collect();
        }
        shown.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut).map(|all| all.remove(LAST_APPLIED));
        shown
    }
}

pub fn strings(value: &Value) -> HashSet<String> {
    let below = value.members().map(|(_, below)| below).chain(value.items()).flat_map(strings);
    below.chain(value.as_str().map(str::to_owned)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_has_one_stand_in_in_every_spelling_and_names_stay() {
        let data =
            [("pw", "hun/ter 2\n"), ("user", "shop"), ("pin", "4711"), ("conf", r#"{"token": "sesame", "x9f": 1}"#)];
        let data = Value::from_iter(data.map(|(key, value)| (key, BASE64_STANDARD.encode(value))));
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "shop"}, "data": data});
        let mut stand_ins = StandIns::new(std::slice::from_ref(&secret));
        let shown = stand_ins.in_object(&secret);
        let value = |key: &str| String::from_utf8(BASE64_STANDARD.decode(shown["data"][key].text()).unwrap()).unwrap();
        assert_eq!(
            ["conf", "pin", "pw", "user"].map(value),
            [r#"{"secret-2":1,"token":"secret-1"}"#, "10003", "secret-4\n", "secret-5"]
        );
        assert_eq!(
            stand_ins.in_value(&json!([
                "db://shop:hun%2Fter%202@x",
                "hun/ter 2",
                data["pw"],
                4711,
                "Bearer sesame",
                1
            ])),
            json!(["db://shop:secret-4@x", "secret-4", shown["data"]["pw"], 10003, "Bearer secret-1", 1])
        );
        assert_eq!(shown["metadata"]["name"], "shop");
    }
}
