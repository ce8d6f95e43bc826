//! Hides the values of the Secrets that one reconcile has seen.

use std::collections::BTreeSet;
use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use crate::Object;

pub const HIDDEN: &str = "(hidden)";

/// A shorter value is hidden only where it stands as a word, or it would garble ordinary ones.
const SHORTEST_INSIDE_A_WORD: usize = 6;

#[derive(Default)]
pub struct Redactor(BTreeSet<String>);

impl Redactor {
    pub fn learn(&mut self, object: &Value) {
        if object["kind"] != "Secret" || object["apiVersion"] != "v1" {
            return;
        }
        for (_, value) in object["data"].members() {
            self.add(value.text());
            self.add(&String::from_utf8_lossy(&STANDARD.decode(value.text()).unwrap_or_default()));
        }
        for (_, value) in object["stringData"].members() {
            self.add(value.text());
            self.add(&STANDARD.encode(value.text()));
        }
    }

    /// Learns each string of a JSON document, or else each line of the text.
    pub fn learn_answer(&mut self, answer: &[u8]) {
        match serde_json::from_slice(answer) {
            Ok(document @ (Value::Object(_) | Value::Array(_) | Value::String(_))) => self.learn_strings(&document),
            _ => self.add(&String::from_utf8_lossy(answer)),
        }
    }

    fn learn_strings(&mut self, value: &Value) {
        match value {
            Value::String(text) => [text, &STANDARD.encode(text)].into_iter().for_each(|text| self.add(text)),
            Value::Array(items) => items.iter().for_each(|item| self.learn_strings(item)),
            _ => value.members().for_each(|(_, member)| self.learn_strings(member)),
        }
    }

    pub fn add(&mut self, value: &str) {
        let quoted = Value::from(value.trim()).to_string();
        let quoted = &quoted[1..quoted.len() - 1];
        let escaped = |is_escaped: fn(char) -> bool| {
            let escape = |c: char| match is_escaped(c) {
                true => c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect(),
                false => c.to_string(),
            };
            quoted.chars().map(escape).collect::<String>()
        };
        // As JSON is printed by default in Python and in Go.
        let spellings = [escaped(|c| !c.is_ascii()), escaped(|c| "<>&\u{2028}\u{2029}".contains(c))];
        self.0.extend([value.trim().to_owned(), quoted.to_owned()].into_iter().chain(spellings));
    }

    /// A whole document, with the data of every Secret in it left out, known or not.
    pub fn hide_in(&self, value: &Value) -> Value {
        match value {
            Value::String(text) => self.hide(text).into(),
            Value::Number(number) if self.0.contains(&number.to_string()) => HIDDEN.into(),
            Value::Array(items) => items.iter().map(|item| self.hide_in(item)).collect(),
            Value::Object(map) => {
                let hide = |(key, inner): (&String, &Value)| match key.as_str() {
                    "data" | "stringData" if value["kind"] == "Secret" => {
                        (key.clone(), inner.members().map(|(key, _)| (key.clone(), HIDDEN)).collect())
                    }
                    "kubectl.kubernetes.io/last-applied-configuration" => (key.clone(), HIDDEN.into()),
                    _ => (key.clone(), self.hide_in(inner)),
                };
                map.iter().map(hide).collect()
            }
            other => other.clone(),
        }
    }

    /// Each line of a value counts by itself, since text is logged line by line.
    pub fn hide(&self, text: &str) -> String {
        self.replace(text, |_| HIDDEN.into())
    }

    /// `stand_in` gets each value that is found. Of several that overlap, it gets the whole stretch.
    pub fn replace(&self, text: &str, mut stand_in: impl FnMut(&str) -> String) -> String {
        let lines = self.0.iter().flat_map(|value| value.split(['\n', '\r'])).map(str::trim);
        let mut found: Vec<Range<usize>> = lines.flat_map(|line| occurrences(text, line)).collect();
        found.sort_by_key(|range| range.start);
        found.dedup_by(|next, last| (next.start < last.end).then(|| last.end = last.end.max(next.end)).is_some());
        let (mut shown, mut end) = (String::new(), 0);
        for range in found {
            shown.extend([&text[end..range.start], &stand_in(&text[range.clone()])]);
            end = range.end;
        }
        shown + &text[end..]
    }
}

fn occurrences<'t>(text: &'t str, value: &'t str) -> impl Iterator<Item = Range<usize>> + 't {
    let is_long = value.len() >= SHORTEST_INSIDE_A_WORD;
    let is_word = |range: &Range<usize>| {
        !text[..range.start].ends_with(char::is_alphanumeric) && !text[range.end..].starts_with(char::is_alphanumeric)
    };
    let found = (is_long || value.contains(char::is_alphanumeric)).then(|| text.match_indices(value));
    found.into_iter().flatten().map(|(at, _)| at..at + value.len()).filter(move |range| is_long || is_word(range))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_strings_or_the_lines_of_an_answer_are_hidden() {
        let mut redactor = Redactor::default();
        redactor.learn_answer(br#"{"data": {"keys": ["hunter2"]}, "version": 1}"#);
        redactor.learn_answer(b"$6\r\nsesame\r\n");
        redactor.learn_answer(b"4711");
        assert_eq!(
            redactor.hide("1 data hunter2 aHVudGVyMg== sesame 4711"),
            format!("1 data{}", " (hidden)".repeat(4))
        );
    }

    #[test]
    fn secret_values_are_hidden_in_every_spelling() {
        let data = json!({"a": "hunter\"2", "short": "q1x", "lines": "{\r\n  first-line\r\nend\n}", "empty": "", "n": "4711", "odd": "pä&ss🔑"});
        let mut redactor = Redactor::default();
        redactor.learn(&json!({"apiVersion": "v1", "kind": "Secret", "stringData": data}));
        for (text, wanted) in [
            (r#"hunter"2 xhunter\"2 aHVudGVyIjI="#, "(hidden) x(hidden) (hidden)"),
            ("pin=q1x, not q1xy", "pin=(hidden), not q1xy"),
            ("cannot parse: first-line end {}", "cannot parse: (hidden) (hidden) {}"),
            (r"p\u00e4&ss\ud83d\udd11 pä\u0026ss🔑", "(hidden) (hidden)"),
            ("", ""),
        ] {
            assert_eq!(redactor.hide(text), wanted);
        }
        assert_eq!(redactor.hide_in(&json!({"pin": 4711, "port": 80})), json!({"pin": HIDDEN, "port": 80}));
    }
}
