//! Replaces secret values with made-up ones: each with the same wherever it stands, so that a replay stays in step.

use std::collections::{HashMap, HashSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use trimtab_plan::text::Redactor;

/// A shorter secret is as likely a word such as `TCP`, so it is looked for only where the plugin may have put it.
const SHORTEST_ANYWHERE: usize = 6;

/// What is known to be no secret.
#[derive(Default)]
pub struct Harmless<'c> {
    /// The plugin's module, which has its constants.
    pub code: &'c [u8],
    /// Names, which a case cannot do without, and what a replay has made with no secret at hand.
    pub certain: HashSet<String>,
    /// What users and other controllers have written outside Secrets. It is a secret if a Secret has it too.
    pub public: HashSet<String>,
}

pub struct StandIns<'h> {
    harmless: &'h Harmless<'h>,
    sought: Redactor,
    given: HashMap<String, String>,
    count: usize,
}

impl<'h> StandIns<'h> {
    pub fn new(harmless: &'h Harmless<'h>) -> Self {
        Self { harmless, sought: Redactor::default(), given: HashMap::new(), count: 0 }
    }

    pub fn has_any(&self) -> bool {
        self.count > 0
    }

    /// For a value of unknown origin.
    fn is_harmless(&self, text: &str) -> bool {
        let Harmless { code, certain, public } = self.harmless;
        let is_plain = || text.len() < 3 || text.parse::<jiff::Timestamp>().is_ok() || public.contains(text);
        certain.contains(text)
            || (!self.given.contains_key(text) && (is_plain() || memchr::memmem::find(code, text.as_bytes()).is_some()))
    }

    /// Takes it for a secret, unless it is known to be none.
    pub fn suspect(&mut self, text: &str) {
        if !self.is_harmless(text) {
            self.for_text(text);
        }
        let is_short_secret =
            |word: &&str| word.len() > 2 && self.given.contains_key(*word) && !self.harmless.certain.contains(*word);
        let words = Vec::from_iter(text.split(|c: char| !c.is_alphanumeric()).chain([text]).filter(is_short_secret));
        words.into_iter().for_each(|word| self.sought.add(word));
    }

    /// For a value that is secret as a whole. Text keeps its lines, and JSON its shape. If that `is_mixed`, as a
    /// plugin's own record or an answer is, it keeps what is harmless too.
    pub fn for_content(&mut self, content: &[u8], is_mixed: bool) -> String {
        let text = String::from_utf8_lossy(content);
        let made_up = match serde_json::from_slice(content) {
            Ok(json @ (Value::Object(_) | Value::Array(_))) => self.for_json(&json, is_mixed).to_string(),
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

    fn for_json(&mut self, json: &Value, is_mixed: bool) -> Value {
        match json {
            Value::String(text) if is_mixed && self.is_harmless(text) => json.clone(),
            Value::String(text) => self.for_content(text.as_bytes(), is_mixed).into(),
            Value::Number(number) if number.to_string().len() > 2 => {
                self.for_text(&number.to_string()).parse().unwrap_or_default()
            }
            Value::Array(items) => items.iter().map(|item| self.for_json(item, is_mixed)).collect(),
            Value::Object(map) => {
                let member = |(key, value): (&String, &Value)| {
                    let key = if self.is_harmless(key) { key.clone() } else { self.for_text(key) };
                    let is_mixed = is_mixed && !(value.is_string() && names_a_secret(&key));
                    (key, self.for_json(value, is_mixed))
                };
                map.iter().map(member).collect()
            }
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

    fn remember(&mut self, secret: &str, made_up: &str) {
        self.given.entry(secret.into()).or_insert_with(|| made_up.into());
        if secret.len() >= SHORTEST_ANYWHERE && !self.harmless.certain.contains(secret) {
            self.sought.add(secret);
        }
    }

    /// In settings, only its name tells a secret.
    pub fn learn_by_name(&mut self, settings: &Value) {
        for (key, value) in settings.as_object().into_iter().flatten() {
            match value.as_str().filter(|text| names_a_secret(key) && !self.harmless.certain.contains(*text)) {
                Some(text) => {
                    self.for_content(text.as_bytes(), false);
                    self.suspect(text);
                }
                None => self.learn_by_name(value),
            }
        }
        settings.as_array().into_iter().flatten().for_each(|item| self.learn_by_name(item));
    }

    /// Text that may have secrets in it.
    pub fn in_text(&mut self, text: &str) -> String {
        if self.harmless.certain.contains(text) {
            return text.into();
        }
        let sought = std::mem::take(&mut self.sought);
        let replaced = sought.replace(text, |found| self.for_text(found));
        self.sought = sought;
        replaced
    }

    pub fn in_bytes(&mut self, bytes: &[u8]) -> Vec<u8> {
        let text = String::from_utf8_lossy(bytes);
        Some(self.in_text(&text)).filter(|shown| *shown != text).map_or(bytes.to_vec(), String::into_bytes)
    }

    pub fn in_value(&mut self, value: &Value) -> Value {
        match value {
            Value::String(text) => self.in_text(text).into(),
            Value::Number(number) => match self.in_text(&number.to_string()).parse() {
                Ok(Value::Number(shown)) => shown.into(),
                _ => value.clone(),
            },
            Value::Array(items) => items.iter().map(|item| self.in_value(item)).collect(),
            Value::Object(map) => map.iter().map(|(key, value)| (self.in_key(key), self.in_value(value))).collect(),
            other => other.clone(),
        }
    }

    /// A key of `managedFields` may quote a value, and a hash may be a key. A plain word is more likely a field's name.
    fn in_key(&mut self, key: &str) -> String {
        let (tag, name) = key.strip_prefix("f:").map_or(("", key), |name| ("f:", name));
        if name.chars().all(|c| c.is_ascii_alphabetic()) || name.contains("trimtab.dev/") {
            key.into()
        } else {
            tag.to_owned() + &self.in_text(name)
        }
    }
}

fn names_a_secret(key: &str) -> bool {
    let key = key.to_lowercase().replace(['_', '-'], "");
    ["password", "passwd", "passphrase", "token", "apikey", "accesskey", "secretkey", "privatekey", "clientsecret"]
        .iter()
        .any(|end| key.ends_with(end))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_has_one_stand_in_in_every_spelling_and_what_is_harmless_stays() {
        let harmless =
            Harmless { code: b"token state active admin", certain: ["shop-db".into()].into(), ..Harmless::default() };
        let mut stand_ins = StandIns::new(&harmless);
        for (content, is_mixed, made_up) in [
            ("hun/ter 2\n", false, "secret-1\n"),
            ("shop-db", false, "secret-2"),
            ("4711", false, "10003"),
            ("TCP", false, "secret-4"),
            (
                r#"{"state": "active", "token": "admin", "x9f": 1}"#,
                true,
                r#"{"secret-6":1,"state":"active","token":"secret-5"}"#,
            ),
        ] {
            assert_eq!(stand_ins.for_content(content.as_bytes(), is_mixed), made_up);
        }
        stand_ins.suspect("pin=4711");
        stand_ins.suspect("active");
        stand_ins.learn_by_name(&json!({"api_key": "abcdefgh", "tokenPath": "/var/token"}));
        assert_eq!(
            stand_ins.in_value(&json!([
                "db://shop-db:hun%2Fter%202@x",
                "aHVuL3RlciAyCg==",
                4711,
                "TCP",
                "active",
                "abcdefgh",
                "/var/token"
            ])),
            json!(["db://shop-db:secret-1@x", "c2VjcmV0LTEK", 10003, "TCP", "active", "secret-8", "/var/token"])
        );
    }
}
