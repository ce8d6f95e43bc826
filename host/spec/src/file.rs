//! Reads Reconcilers and other objects from YAML or JSON files.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::Error;
use trimtab_plan::{Object, text};

use crate::Reconciler;

const MAX_BYTES: u64 = 4 << 20;

/// Reads the file, or stdin for `-`.
pub fn read_file(path: &Path) -> Result<Vec<Reconciler>> {
    parse_file(path, &read_bytes(path)?).with_context(|| path.display().to_string())
}

/// The YAML or JSON documents in a file. Empty ones are skipped.
pub fn read_documents<T: DeserializeOwned>(path: &Path) -> Result<Vec<T>> {
    parse_documents(&read_bytes(path)?).with_context(|| path.display().to_string())
}

/// The Kubernetes objects in these files, with each List replaced by its items.
pub fn read_objects(paths: &[PathBuf]) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    for path in paths {
        for (number, document) in (1..).zip(read_documents::<Value>(path)?) {
            let items = listed(&document).unwrap_or(std::slice::from_ref(&document));
            let is_object = |item: &Value| {
                [&item["apiVersion"], &item["kind"], &item.metadata()["name"]]
                    .iter()
                    .all(|field| !field.text().is_empty())
            };
            ensure!(
                items.iter().all(is_object),
                "{}: document {number}: an object needs apiVersion, kind and metadata.name",
                path.display()
            );
            if let Some(fault) = items.iter().find_map(misshapen) {
                bail!("{}: document {number}: {fault}", path.display());
            }
            objects.extend_from_slice(items);
        }
    }
    Ok(objects)
}

/// Finds a field that any API server would reject, since the host assumes that objects are well formed.
fn misshapen(object: &Value) -> Option<String> {
    let (id, metadata) = (trimtab_plan::ObjectId::of(object), object.metadata());
    let is_text = |value: &Value| value.is_string() || value.is_null();
    let is_texts = |map: &Value| map.is_null() || map.as_object().is_some_and(|map| map.values().all(Value::is_string));
    let secret = |name| if id.kind.is_secret() { &object[name] } else { &Value::Null };
    let maps = [
        ("metadata.labels", &metadata["labels"]),
        ("metadata.annotations", &metadata["annotations"]),
        ("data", secret("data")),
        ("stringData", secret("stringData")),
    ];
    let finalizers = &metadata["finalizers"];
    let fault = if let Some((name, _)) = maps.iter().find(|(_, map)| !is_texts(map)) {
        format!("{name} must map keys to strings; put numbers in quotes")
    } else if let Some(name) =
        ["namespace", "uid", "resourceVersion"].into_iter().find(|name| !is_text(&metadata[name]))
    {
        format!("metadata.{name} must be a string")
    } else if !(finalizers.is_null() || finalizers.as_array().is_some_and(|names| names.iter().all(Value::is_string))) {
        "metadata.finalizers must be a list of strings".into()
    } else if secret("data").members().any(|(_, value)| value == text::HIDDEN) {
        "its data is hidden; `render --show-secrets` prints it".into()
    } else {
        return None;
    };
    Some(format!("{id}: {fault}"))
}

fn listed(document: &Value) -> Option<&[Value]> {
    document.get("items").filter(|_| document["kind"].text().ends_with("List")).map(Object::items)
}

/// Deserializes straight from the text unless it holds a List, since only then can errors name a line.
fn parse_reconcilers(bytes: &[u8]) -> Result<Vec<Reconciler>> {
    let documents: Vec<Value> = parse_documents(bytes).unwrap_or_default();
    if documents.iter().all(|document| listed(document).is_none()) {
        return parse_documents(bytes);
    }
    let items = documents.iter().flat_map(|document| listed(document).unwrap_or(std::slice::from_ref(document)));
    (1..)
        .zip(items)
        .map(|(number, item)| serde_path_to_error::deserialize(item).with_context(|| format!("item {number}")))
        .collect()
}

fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = if path == Path::new("-") {
        std::io::stdin().take(MAX_BYTES + 1).read_to_end(&mut bytes)
    } else {
        File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
    };
    read.with_context(|| format!("cannot read {}", path.display())).map(|_| bytes)
}

fn parse_documents<T: DeserializeOwned>(bytes: &[u8]) -> Result<Vec<T>> {
    ensure!(bytes.len() as u64 <= MAX_BYTES, "the file is larger than {}Mi", MAX_BYTES >> 20);
    let options = serde_saphyr::options! { with_snippet: false, strict_booleans: true };
    serde_saphyr::from_str_multiple_with_options(&decode(bytes)?, options).map_err(explain)
}

fn parse_file(path: &Path, bytes: &[u8]) -> Result<Vec<Reconciler>> {
    let mut reconcilers = parse_reconcilers(bytes)?;
    // An editor may truncate a file before it writes, so an empty one must not read as a removal.
    ensure!(!reconcilers.is_empty(), "the file holds no Reconciler");

    let mut names = HashSet::new();
    for reconciler in &mut reconcilers {
        reconciler.validate().with_context(|| format!("Reconciler {}", text::line(reconciler.name(), 100)))?;
        ensure!(names.insert(reconciler.name().to_owned()), "two Reconcilers are named {}", reconciler.name());
        reconciler.spec.plugin.anchor(path.parent().unwrap_or(path));
    }
    Ok(reconcilers)
}

/// UTF-8, unless a byte order mark says otherwise: PowerShell saves UTF-16.
fn decode(bytes: &[u8]) -> Result<Cow<'_, str>> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        let valid = text.chars().take_while(|character| *character != char::REPLACEMENT_CHARACTER);
        let line = 1 + valid.filter(|character| *character == '\n').count();
        bail!("line {line}: the file is not valid {}", encoding.name());
    }
    Ok(text)
}

fn explain(error: Error) -> anyhow::Error {
    let unknown = |what: &str, word: &str, expected: &[&str]| match text::nearest(word, expected.iter().copied()) {
        None => format!("unknown {what} `{word}`; expected {}", expected.join(", ")),
        nearest => format!("unknown {what} `{word}`{}", text::suggestion(nearest)),
    };
    let told = match error.without_snippet() {
        Error::SerdeUnknownField { field, expected, .. } => unknown("key", field, expected),
        Error::SerdeUnknownVariant { variant, expected, .. } => unknown("value", variant, expected),
        other => return anyhow!("{}", other.render_with_formatter(&serde_saphyr::UserMessageFormatter)),
    };
    match error.location() {
        Some(location) => anyhow!("line {}: {told}", location.line()),
        None => anyhow!("{told}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_order_mark_chooses_the_encoding() {
        let marked = "\u{feff}name: é\n";
        let utf16 = |unit: fn(u16) -> [u8; 2]| Vec::from_iter(marked.encode_utf16().flat_map(unit));
        for bytes in ["name: é\n".into(), marked.into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
            assert_eq!(decode(&bytes).unwrap(), "name: é\n");
        }
    }

    #[test]
    fn malformed_text_is_refused_with_its_line() {
        let error = |bytes| decode(bytes).unwrap_err().to_string();
        assert_eq!(error(b"a: 1\nb: \xe9\n"), "line 2: the file is not valid UTF-8");
        assert_eq!(error(b"\xff\xfea\0\0\xd8"), "line 1: the file is not valid UTF-16LE");
    }
}
