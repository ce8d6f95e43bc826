//! Makes text from users, plugins and servers fit to show.

use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use crate::Object;

pub const HIDDEN: &str = "(hidden)";

/// One line of at most `limit` bytes, with nothing that a terminal would act on.
pub fn line(text: &str, limit: usize) -> String {
    if text.len() <= limit && text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
        return text.trim().to_owned();
    }
    let mut shown = String::new();
    for c in text.trim().chars() {
        match c {
            '\n' | '\t' => shown.push(' '),
            // The ranges reorder or break the text around them.
            c if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') => {
                shown.extend(c.escape_default());
            }
            c => shown.push(c),
        }
        if shown.len() > limit {
            shown.truncate(shown.floor_char_boundary(limit.saturating_sub('…'.len_utf8())));
            shown.push('…');
            break;
        }
    }
    shown
}

/// The first few of `parts`, and a count of the others.
pub fn first_few(parts: impl IntoIterator<Item = String>, separator: &str) -> String {
    const SHOWN: usize = 8;
    let mut parts = parts.into_iter();
    let shown = parts.by_ref().take(SHOWN).collect::<Vec<_>>().join(separator);
    match parts.count() {
        0 => shown,
        more => format!("{shown}{separator}and {more} more"),
    }
}

/// The candidate that `word` is most likely a slip for.
pub fn nearest<'c>(word: &str, candidates: impl IntoIterator<Item = &'c str>) -> Option<&'c str> {
    let word = line(word, 100).to_lowercase();
    let distances = candidates.into_iter().map(|c| (strsim::damerau_levenshtein(&word, &c.to_lowercase()), c));
    distances.min().filter(|(distance, _)| *distance <= 1 + word.len() / 3).map(|(_, candidate)| candidate)
}

/// `; did you mean …?`, or nothing.
pub fn suggestion(meant: Option<impl AsRef<str>>) -> String {
    meant.map(|meant| format!("; did you mean `{}`?", meant.as_ref())).unwrap_or_default()
}

/// Hides the values of the Secrets that one reconcile has seen.
#[derive(Default)]
pub struct Redactor(BTreeSet<String>);

impl Redactor {
    /// Hiding shorter values would garble ordinary words.
    const SHORTEST: usize = 6;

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

    fn add(&mut self, value: &str) {
        let value = value.trim();
        if value.len() >= Self::SHORTEST {
            let quoted = Value::from(value).to_string();
            self.0.extend([value.to_owned(), quoted[1..quoted.len() - 1].to_owned()]);
        }
    }

    /// A whole document, with the data of every Secret in it left out, however short.
    pub fn hide_in(&self, value: &Value) -> Value {
        match value {
            Value::String(text) => self.hide(text).into(),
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

    pub fn hide(&self, text: &str) -> String {
        let mut found: Vec<&String> = self.0.iter().filter(|value| text.contains(*value)).collect();
        // One value may contain another.
        found.sort_by_key(|value| std::cmp::Reverse(value.len()));
        found.into_iter().fold(text.to_owned(), |text, value| text.replace(value, HIDDEN))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_line_holds_no_control_character_and_keeps_its_limit() {
        assert_eq!(line("a\nb\x1b[31m\u{202e}", 100), r"a b\u{1b}[31m\u{202e}");
        assert_eq!(line("ééééé", 8), "éé…");
    }

    #[test]
    fn secret_values_are_hidden_in_every_spelling() {
        let mut redactor = Redactor::default();
        redactor.learn(&json!({"apiVersion": "v1", "kind": "Secret", "stringData": {"a": "hunter\"2", "b": "on"}}));
        assert_eq!(redactor.hide(r#"on hunter"2 hunter\"2 aHVudGVyIjI="#), "on (hidden) (hidden) (hidden)");
    }
}
