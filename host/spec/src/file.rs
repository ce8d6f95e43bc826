//! Reads Reconcilers and other objects from YAML or JSON files.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use trimtab_plan::{Object, text};

use crate::Reconciler;
use crate::yaml::{self, Node};

pub const MAX_FILE_BYTES: u64 = 4 << 20;

/// Reads the file, or stdin for `-`.
pub fn read_file(path: &Path) -> Result<Vec<Reconciler>> {
    parse_file(path, &read_bytes(path)?).with_context(|| path.display().to_string())
}

/// The YAML or JSON documents in a file. Empty ones are skipped.
pub fn read_documents<T: DeserializeOwned>(path: &Path) -> Result<Vec<T>> {
    let typed = |documents: Vec<Rc<Node>>| documents.iter().map(|document| Ok(T::deserialize(&**document)?)).collect();
    parse_documents(&read_bytes(path)?).and_then(typed).with_context(|| path.display().to_string())
}

/// The same for the contents of a file.
pub fn parse_values(bytes: &[u8]) -> Result<Vec<Value>> {
    parse_documents(bytes)?.iter().map(|document| Ok(Value::deserialize(&**document)?)).collect()
}

/// The Kubernetes objects in these files, with each List replaced by its items.
pub fn read_objects(paths: &[PathBuf]) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    for path in paths {
        let documents = parse_documents(&read_bytes(path)?).with_context(|| path.display().to_string())?;
        for (number, document) in (1..).zip(documents) {
            let items = document.unlisted().iter().map(|item| Value::deserialize(&**item));
            let items = items.collect::<Result<Vec<_>, _>>()?;
            items
                .iter()
                .try_for_each(check_object)
                .with_context(|| format!("{}: document {number}", path.display()))?;
            objects.extend(items);
        }
    }
    Ok(objects)
}

/// Refuses what any API server would, since the host assumes that objects are well formed.
pub fn check_object(object: &Value) -> Result<()> {
    let names = [&object["apiVersion"], &object["kind"], &object.metadata()["name"]];
    ensure!(names.iter().all(|field| !field.text().is_empty()), "an object needs apiVersion, kind and metadata.name");
    misshapen(object).map_or(Ok(()), |fault| bail!(fault))
}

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

fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = if path == Path::new("-") {
        std::io::stdin().take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)
    } else {
        File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
    };
    read.with_context(|| format!("cannot read {}", path.display())).map(|_| bytes)
}

fn parse_documents(bytes: &[u8]) -> Result<Vec<Rc<Node>>> {
    ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "the file is larger than {}Mi", MAX_FILE_BYTES >> 20);
    yaml::parse(&decode(bytes)?)
}

fn parse_file(path: &Path, bytes: &[u8]) -> Result<Vec<Reconciler>> {
    let documents = parse_documents(bytes)?;
    let items = documents.iter().flat_map(Node::unlisted).map(|item| Reconciler::deserialize(&**item));
    let mut reconcilers = items.collect::<Result<Vec<_>, _>>()?;
    // An editor may truncate a file before it writes, so an empty one must not read as a removal.
    ensure!(!reconcilers.is_empty(), "the file holds no Reconciler");

    let mut names = HashSet::new();
    for (reconciler, item) in reconcilers.iter_mut().zip(documents.iter().flat_map(Node::unlisted)) {
        let filled = reconciler.fill_in_defaults(|| Ok(Value::deserialize(&**item)?["spec"].take()));
        filled
            .and_then(|()| reconciler.validate())
            .with_context(|| format!("Reconciler {}", text::line(reconciler.name(), 100)))?;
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
    fn a_reconciler_takes_each_scalar_as_its_field_needs_and_names_the_line_of_a_fault() {
        let read = |spec: &str| {
            let text = format!(
                "kind: List\nitems:\n- apiVersion: trimtab.dev/v1\n  kind: Reconciler\n  metadata: {{name: no}}\n  spec:\n    \
                 resource: {{apiVersion: v1, kind: Secret}}\n    {spec}"
            );
            parse_file("r.yaml".as_ref(), text.as_bytes())
                .map(|mut all| all.remove(0))
                .map_err(|error| error.to_string())
        };
        let found =
            read("plugin: {oci: r.example/p, plainHttp: yes, config: [0400, off]}\n    concurrency: '4'\n    limits:")
                .unwrap();
        assert_eq!((found.name(), found.spec.plugin.plain_http), ("no", true));
        assert_eq!(found.spec.plugin.config, Some(serde_json::json!([256, false])));
        for (spec, error) in [
            ("plugin: {}\n    concurency: 1", "line 9: unknown key `concurency`; did you mean `concurrency`?"),
            ("plugin:\n      plainHttp: maybe", "line 9: expected true or false"),
            ("dependents: none", "line 8: expected a list"),
            ("", "line 7: missing field `plugin`"),
        ] {
            assert_eq!(read(spec).unwrap_err(), error);
        }
    }

    #[test]
    fn malformed_text_is_refused_with_its_line() {
        let error = |bytes| decode(bytes).unwrap_err().to_string();
        assert_eq!(error(b"a: 1\nb: \xe9\n"), "line 2: the file is not valid UTF-8");
        assert_eq!(error(b"\xff\xfea\0\0\xd8"), "line 1: the file is not valid UTF-16LE");
    }
}
