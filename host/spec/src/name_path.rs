//! `nameFieldPath`: kubectl's JSONPath, translated to the standard one.

use std::collections::BTreeSet;

use jsonpath_rust::parser::model::JpQuery;
use jsonpath_rust::parser::parse_json_path;
use jsonpath_rust::query::js_path_process;
use serde::{Deserialize, Serialize};
use serde_json::Value;

const MAX_BYTES: usize = 512;
/// The parser backtracks, so its time doubles with each level of brackets.
const MAX_BRACKETS: usize = 10;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct NamePath {
    text: String,
    query: JpQuery,
}

impl NamePath {
    /// The strings at the path, and those in lists at it.
    pub fn names(&self, parent: &Value) -> BTreeSet<String> {
        let found = js_path_process(&self.query, parent).unwrap_or_default().into_iter().map(|found| found.val());
        let names = found.flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
        names.filter_map(Value::as_str).filter(|name| !name.is_empty()).map(str::to_owned).collect()
    }
}

impl TryFrom<String> for NamePath {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.len() > MAX_BYTES || text.matches(['[', '(']).count() > MAX_BRACKETS {
            return Err(format!("nameFieldPath has at most {MAX_BYTES} bytes and {MAX_BRACKETS} brackets"));
        }
        match parse_json_path(&standard(&text)) {
            Ok(query) if !query.segments.is_empty() => Ok(Self { text, query }),
            _ => Err(format!("nameFieldPath `{text}` is not a JSONPath such as .spec.configMapRef")),
        }
    }
}

impl From<NamePath> for String {
    fn from(path: NamePath) -> Self {
        path.text
    }
}

/// Puts each dotted name in brackets, since kubectl allows more in a name than the standard does.
fn standard(kubectl: &str) -> String {
    let path = kubectl.trim();
    let path = path.strip_prefix('{').and_then(|path| path.strip_suffix('}')).unwrap_or(path).trim_start_matches('$');
    let (mut standard, mut name, mut depth) = (String::from("$"), String::new(), 0);
    let flush = |name: &mut String, standard: &mut String| match std::mem::take(name).as_str() {
        "" => {}
        "*" => standard.push_str("[*]"),
        name => standard.push_str(&format!("[{}]", Value::from(name))),
    };
    let mut characters = path.chars().peekable();
    while let Some(c) = characters.next() {
        match c {
            '[' | ']' => {
                flush(&mut name, &mut standard);
                depth += if c == '[' { 1 } else { -1 };
                standard.push(c);
            }
            _ if depth > 0 => standard.push(c),
            '\\' => name.extend(characters.next()),
            '.' => {
                flush(&mut name, &mut standard);
                if characters.next_if_eq(&'.').is_some() {
                    standard.push_str("..");
                }
            }
            _ => name.push(c),
        }
    }
    flush(&mut name, &mut standard);
    standard
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn kubectls_spellings_find_the_names() {
        let parent = json!({
            "metadata": {"annotations": {"example.com/config-map": "a"}},
            "spec": {"ref": "b", "all": ["c", "d", 1], "items": [{"use": "yes", "name": "e"}, {"name": "f"}]},
        });
        for (path, wanted) in [
            (r".metadata.annotations.example\.com/config-map", "a"),
            ("{.spec.ref}", "b"),
            ("spec.ref", "b"),
            (".spec.all", "cd"),
            (".spec.all[*]", "cd"),
            (r#".spec.items[?(@.use=="yes")].name"#, "e"),
            (".spec.items[1].name", "f"),
            ("..name", "ef"),
            (".spec.missing", ""),
        ] {
            assert_eq!(
                String::from_iter(NamePath::try_from(path.to_owned()).unwrap().names(&parent)),
                wanted,
                "{path}"
            );
        }
        for path in ["", ".", ".spec[", ".spec]"] {
            assert!(NamePath::try_from(path.to_owned()).is_err(), "{path}");
        }
    }
}
