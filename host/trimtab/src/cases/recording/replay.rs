//! Plays a recording with the live module, and brings it as near to the live reconcile as stand-ins allow.

use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::Value;
use trimtab_controller::{BoundSpec, Intent, Preview, PreviewedObject};
use trimtab_plan::{FieldManager, Object, ObjectId, predict_apply};
use trimtab_plugins::{Loader, Module};

use super::objects::fill_in_records;
use super::script::mend;
use crate::cases::answers::Answers;
use crate::cases::case::Case;
use crate::cases::{golden, play_on, server};
use crate::offline::Operator;

/// How many requests may need another path.
const MAX_MENDS: usize = 100;
/// One object may follow from another.
const MAX_ROUNDS: usize = 4;

pub struct Replay<'a> {
    pub loader: &'a Loader,
    pub bound: &'a BoundSpec,
    pub module: &'a Module,
    pub crds: Vec<Value>,
    pub live: &'a Preview,
}

pub fn outputs(preview: &Preview) -> impl Iterator<Item = &PreviewedObject> {
    [&preview.parent].into_iter().chain(&preview.dependents).chain(&preview.references)
}

impl Replay<'_> {
    /// The recorded parent's preview comes first. The case is left with the answers that the replay asks for.
    pub async fn play(&self, case: &mut Case, objects: &[Value]) -> Result<Vec<Preview>> {
        let (reconcilers, mut settings) =
            (case.adapt(vec![(*self.bound.reconciler).clone()])?, (*self.module.source).clone());
        (settings.config, settings.env) = (case.config.clone(), case.env.clone().unwrap_or_default());
        let operator =
            Operator { reconciler: reconcilers[0].clone().into(), module: self.module.with_settings_of(&settings) };
        let mut mends = 0..MAX_MENDS;
        loop {
            let (server, answers) =
                (server(Some(case), &reconcilers, objects.to_vec(), self.crds.clone())?, Arc::<Answers>::default());
            let played =
                play_on(server, Some(case), self.loader, std::slice::from_ref(&operator), answers.clone()).await;
            match answers.usage() {
                (used, Some(missed)) if mends.next().is_some() => mend(&mut case.answers, &used, missed),
                (used, _) => {
                    let mut previews = played.context("cannot replay it")?.previews;
                    // The path of another may be derived from a secret.
                    case.answers = used.into_iter().map(|index| case.answers[index].clone()).collect();
                    previews.sort_by_key(|preview| preview.parent.id != self.live.parent.id);
                    return Ok(previews);
                }
            }
        }
    }

    /// An object that needed no write gets what the plugin derives from the stand-ins, so that it needs none in the case.
    pub async fn bring_to_rest(
        &self,
        case: &mut Case,
        objects: &mut [Value],
        mut previews: Vec<Preview>,
    ) -> Result<Vec<Preview>> {
        for _ in 0..MAX_ROUNDS {
            let was_at_rest =
                |id: &ObjectId| outputs(self.live).any(|one| one.id == *id && one.intent == Intent::Nothing);
            let moved = outputs(&previews[0])
                .filter(|one| matches!(one.intent, Intent::Update | Intent::Patch(_)) && was_at_rest(&one.id));
            let mut has_changed = false;
            for (id, body) in moved.filter_map(|one| Some((&one.id, one.body.as_ref()?))) {
                let watches = self.bound.watches().find(|watches| watches.info.kind == id.kind);
                let Some((object, watches)) =
                    objects.iter_mut().find(|object| ObjectId::of(object) == *id).zip(watches)
                else {
                    continue;
                };
                if fill_in_records(object, body) {
                    has_changed = true;
                    continue;
                }
                let (schema, generation) = (&watches.info.schema, object.metadata()["generation"].clone());
                let mut applied = match body.label(trimtab_plan::marks::RECONCILER) {
                    Some(_) => {
                        FieldManager { schema, name: &self.bound.policy.manager, subresource: "" }.apply(object, body)
                    }
                    None => {
                        let mut merged = predict_apply(schema, "", "", object, body);
                        merged["metadata"]["managedFields"] = object.metadata()["managedFields"].clone();
                        merged
                    }
                };
                json_patch::merge(&mut applied["metadata"], &serde_json::json!({"generation": generation}));
                (*object, has_changed) = (applied, true);
            }
            if !has_changed {
                break;
            }
            previews = self.play(case, objects).await?;
        }
        Ok(previews)
    }

    /// It quotes no value.
    pub fn difference(&self, replayed: &Preview) -> Option<String> {
        let [was, is] = [self.live, replayed].map(golden::previewed);
        let outline = |document: &Value| {
            let verbs = ["create", "update", "delete", "patch", "evict"];
            let writes = document["writes"]
                .items()
                .iter()
                .flat_map(Object::members)
                .filter(|(verb, _)| verbs.contains(&verb.as_str()));
            let writes = writes.map(|(verb, name)| format!("{verb} {}", name.text()));
            let reasons = [&document["reason"], &document["failure"]["reason"]].into_iter().filter_map(Value::as_str);
            Vec::from_iter(reasons.map(str::to_owned).chain(writes)).join(", ")
        };
        match [&was, &is].map(outline) {
            [was, is] if was != is => Some(format!("in the cluster: {was}; in the case: {is}")),
            _ => (was["message"] != is["message"]).then(|| "the plugin's message is another".into()),
        }
    }
}
