//! Converts one object of the parents' kind to another API version.
//!
//! Only the metadata is parsed, so an object of any depth passes, and a large one costs little.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use trimtab_contract::{Limits, Reply};
use trimtab_plan::{GroupKind, Object, ObjectId, converted_metadata, text};
use trimtab_sandbox::{Caller, CompiledPlugin, Export};
use trimtab_spec::Reconciler;

use super::deep_parts::DeepParts;
use crate::module::{Code, Module};

type Members<'j> = BTreeMap<String, &'j RawValue>;

/// A module that exports `convert`, with what its Reconciler allows it.
#[derive(Clone)]
pub struct Converter {
    plugin: Arc<CompiledPlugin>,
    caller: Caller,
    kind: GroupKind,
    limits: Limits,
}

struct Parts<'j> {
    members: Members<'j>,
    /// `apiVersion`, `kind`, and `metadata` without `managedFields`.
    head: Value,
    managed_fields: Option<&'j RawValue>,
}

impl<'j> Parts<'j> {
    fn of(json: &'j str) -> serde_json::Result<Self> {
        let members: Members<'_> = serde_json::from_str(json)?;
        let member = |name: &str| members.get(name).map_or("null", |raw| raw.get());
        let mut metadata = serde_json::from_str::<Option<Members<'_>>>(member("metadata"))?.unwrap_or_default();
        let managed_fields = metadata.remove("managedFields");
        let parse = |json: &str| serde_json::from_str::<Value>(json);
        let head = serde_json::json!({
            "apiVersion": parse(member("apiVersion"))?, "kind": parse(member("kind"))?,
            "metadata": parse(&serde_json::to_string(&metadata)?)?,
        });
        Ok(Self { members, head, managed_fields })
    }

    fn with(&self, metadata: &Value, managed_fields: Option<&RawValue>) -> serde_json::Result<Box<RawValue>> {
        let text = metadata.to_string();
        let mut metadata: Members<'_> = serde_json::from_str(&text)?;
        metadata.extend(managed_fields.map(|raw| ("managedFields".to_owned(), raw)));
        let (metadata, mut members) = (to_raw_value(&metadata)?, self.members.clone());
        members.insert("metadata".into(), &metadata);
        to_raw_value(&members)
    }
}

impl Converter {
    pub fn new(module: &Module, reconciler: &Reconciler) -> Option<Self> {
        let Code::Component(plugin) = &module.code else { return None };
        plugin.has(Export::Converter).then(|| Self {
            plugin: plugin.clone(),
            caller: Caller::new(reconciler.name()),
            kind: reconciler.spec.resource.group_kind(),
            limits: reconciler.spec.limits(),
        })
    }

    /// The error names the object.
    pub async fn convert(&self, object: &RawValue, api_version: &str) -> Result<Box<RawValue>, String> {
        let original = Parts::of(object.get()).map_err(|_| "an object is no JSON object with metadata")?;
        let (id, wanted) = (ObjectId::of(&original.head), GroupKind::new(api_version, &self.kind.kind));
        let converted = if id.kind != self.kind || wanted != self.kind {
            Err(format!("the Reconciler is for {}", self.kind))
        } else if original.head["apiVersion"] == api_version {
            Ok(object.to_owned())
        } else {
            self.call(&original, api_version).await
        };
        let key = trimtab_cluster::Key::of(&id);
        converted
            .map_err(|why| text::line(&format!("cannot convert {} {key} to {api_version}: {why}", id.kind.kind), 4096))
    }

    async fn call(&self, original: &Parts<'_>, api_version: &str) -> Result<Box<RawValue>, String> {
        let unreadable = |_| "the result is no JSON object with metadata".to_owned();
        let input = original.with(original.head.metadata(), None).map_err(unreadable)?;
        let output = match self.ask(input.get().into(), api_version).await {
            Ok(output) => output,
            Err(refusal) => {
                let (shallow, parts) = DeepParts::take_from(&input).ok_or(refusal)?;
                let output = self.ask(shallow, api_version).await?;
                parts.put_into(&output).ok_or("it is nested too deeply for the plugin")?
            }
        };
        let converted = Parts::of(&output).map_err(unreadable)?;
        let metadata = converted_metadata(&original.head, &converted.head, api_version)?;
        converted.with(&metadata, original.managed_fields).map_err(unreadable)
    }

    async fn ask(&self, input: String, api_version: &str) -> Result<String, String> {
        let call = self.plugin.convert(self.caller, input, api_version, self.limits).await;
        match call.result.map_err(|error| error.to_string())? {
            Reply::Json(output) => Ok(output),
            Reply::Failed(failure) => Err(failure.message),
            _ => Ok(String::new()),
        }
    }
}
