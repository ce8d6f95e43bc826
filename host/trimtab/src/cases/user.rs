//! The writes of a step, as a user or another controller makes them. Those to a parent pass the plugin's hooks.

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use serde_json::{Value, json};
use trimtab_contract::{Cause, Hook, Reply};
use trimtab_controller::{ASSUMED, Context};
use trimtab_plan::{FieldManager, GroupKind, Object, ObjectId, Target, predict_apply, text};
use trimtab_plugins::{Converter, call_problem};
use trimtab_spec::check_object;

use super::case::KUBECTL;
use super::golden::{self, title};
use super::ready::ready_status;
use crate::offline::{Operator, Server};

pub struct User<'a> {
    pub server: &'a Server,
    pub operators: &'a [Operator],
}

impl User<'_> {
    /// An input that names no managers is taken to have been applied, so that a later `apply` can drop its fields.
    pub async fn take_inputs(&self) -> Result<()> {
        let cluster = self.server.cluster();
        let is_assumed = |entry: &Value| entry[ASSUMED] == true && entry["subresource"] == "status";
        for object in
            self.server.objects().iter().filter(|one| one.metadata()["managedFields"].items().iter().all(is_assumed))
        {
            if let Some(info) =
                cluster.discovery.kind_if_served(object["apiVersion"].text(), object["kind"].text()).await?
            {
                let mut body = object.clone();
                json_patch::merge(
                    &mut body,
                    &json!({"status": null, "metadata": {"managedFields": null, "finalizers": null}}),
                );
                self.server
                    .store(FieldManager { schema: &info.schema, name: KUBECTL, subresource: "" }.apply(object, &body));
            }
        }
        Ok(())
    }

    /// Each returns what `expected.yaml` says of it.
    pub async fn apply(&self, object: &Value, manager: &str) -> Result<Value> {
        let mut object = check_object(object).map(|()| object.clone())?;
        let stored = self.operator_of(&object).map(|operator| &operator.reconciler.spec.resource.api_version);
        if let Some(stored) = stored.filter(|stored| object["apiVersion"] != **stored) {
            object = match self.converted(&object, stored).await? {
                Ok(converted) => converted,
                Err(message) => return Ok(json!({"denied": message})),
            };
        }
        self.server.complete(&mut object);
        let live = self.server.get(&ObjectId::of(&object));
        self.write(&object, manager, |manager| manager.apply(&live, &object)).await
    }

    /// Lists merge by their keys, and null removes a field.
    pub async fn edit(&self, target: &Target, patch: &Value, manager: &str) -> Result<Value> {
        let live = self.find(target)?;
        let edited = |manager: FieldManager<'_>| {
            let mut edited = predict_apply(manager.schema, "", "", &live, patch);
            json_patch::merge(&mut edited, &removals(patch));
            manager.update(&live, without_nulls(edited))
        };
        self.write(&live, manager, edited).await
    }

    pub async fn ready(&self, target: &Target) -> Result<Value> {
        self.edit(target, &json!({"status": ready_status(&self.find(target)?)}), "controller").await
    }

    pub fn delete(&self, target: &Target) -> Result<Value> {
        self.server.delete(self.find(target)?);
        Ok(Value::Null)
    }

    pub async fn convert(&self, target: &Target, to: &str) -> Result<Value> {
        Ok(match self.converted(&self.find(target)?, to).await? {
            Ok(converted) => json!({"converted": golden::converted(&converted)}),
            Err(message) => json!({"denied": message}),
        })
    }

    async fn write(&self, object: &Value, name: &str, new: impl FnOnce(FieldManager<'_>) -> Value) -> Result<Value> {
        let (cluster, id) = (self.server.cluster(), ObjectId::of(object));
        let info = cluster.discovery.kind_if_served(object["apiVersion"].text(), object["kind"].text()).await?;
        let info = info.with_context(|| format!("{} is not built in, not declared, and defined by no CRD", id.kind))?;
        let manager = FieldManager { schema: &info.schema, name, subresource: "" };
        let (old, mut new) = (self.server.get(&id), new(manager));
        check_object(&new)?;
        ensure!(ObjectId::of(&new) == id, "{} cannot get another name, namespace or kind", title(&id));
        let (mut warnings, mut mutated) = (Vec::new(), None);
        for operator in Vec::from_iter(self.operators.iter().filter(|one| one.reconciler.spec.resource.is_parent(&new)))
        {
            let (bound, module) = operator.bind(&cluster).await?;
            for hook in [Hook::Mutate, Hook::Validate] {
                let operation = if old.is_null() { "CREATE" } else { "UPDATE" };
                let request = json!({
                    "operation": operation, "object": new, "oldObject": old, "userInfo": {"username": name},
                    "name": id.name, "namespace": id.namespace, "dryRun": false,
                });
                let context = Context::of(bound.clone(), new.clone());
                let Some(call) = module.review(hook(request.to_string()), Cause::Changed, &context).await else {
                    continue;
                };
                warnings
                    .extend(call.effects.events.into_iter().filter(|event| event.warning).map(|event| event.message));
                match call
                    .result
                    .map_err(|error| anyhow!("its admission hook fails: {}", call_problem(error).message))?
                {
                    Reply::Failed(failure) => return Ok(json!({"denied": failure.message, "warnings": warnings})),
                    Reply::Json(patch) => {
                        let patch = serde_json::from_str(&patch)
                            .ok()
                            .filter(Value::is_object)
                            .context("its patch is not a JSON object")?;
                        let before = new.clone();
                        json_patch::merge(&mut new, &patch);
                        ensure!(
                            ObjectId::of(&new) == id && check_object(&new).is_ok(),
                            "its patch leaves no valid object"
                        );
                        mutated = (new != before).then_some(patch);
                    }
                    _ => {}
                }
            }
        }
        self.server.store(new);
        Ok(json!({"mutated": mutated, "warnings": warnings}))
    }

    /// The inner error is the plugin's.
    async fn converted(&self, object: &Value, to: &str) -> Result<Result<Value, String>> {
        let converter = self.operator_of(object).and_then(|one| Converter::new(&one.module, &one.reconciler));
        let converter = converter.with_context(|| format!("no plugin converts {}", GroupKind::of(object)))?;
        Ok(match converter.convert(&serde_json::value::to_raw_value(object)?, to).await {
            Ok(json) => Ok(serde_json::from_str(json.get())?),
            // The start names the object in the host's words.
            Err(message) => {
                Err(message.split_once(&format!(" to {to}: ")).map_or(&*message, |(_, why)| why).to_owned())
            }
        })
    }

    fn operator_of(&self, object: &Value) -> Option<&Operator> {
        self.operators.iter().find(|one| one.reconciler.spec.resource.group_kind() == GroupKind::of(object))
    }

    fn find(&self, target: &Target) -> Result<Value> {
        let objects = self.server.objects();
        let name = format!("{}/{}", target.kind, target.name.as_deref().unwrap_or_default());
        match &Vec::from_iter(objects.iter().filter(|object| target.names(&ObjectId::of(object))))[..] {
            [only] => Ok((*only).clone()),
            [] => {
                let names = Vec::from_iter(objects.iter().map(|object| ObjectId::of(object).to_string()));
                bail!("there is no {name}{}", text::suggestion(text::nearest(&name, names.iter().map(String::as_str))))
            }
            _ => bail!("several objects are {name}; say KIND[.GROUP]/NAMESPACE/NAME"),
        }
    }
}

/// The nulls and empty lists of a patch, outside its lists.
fn removals(patch: &Value) -> Value {
    let removal = |(name, value): (&String, &Value)| match value {
        Value::Null => Some((name.clone(), Value::Null)),
        Value::Array(items) if items.is_empty() => Some((name.clone(), Value::Null)),
        _ => Some((name.clone(), Some(removals(value)).filter(|below| *below != json!({}))?)),
    };
    patch.members().filter_map(removal).collect()
}

fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(map) => map
            .into_iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(name, value)| (name, without_nulls(value)))
            .collect(),
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        other => other,
    }
}
