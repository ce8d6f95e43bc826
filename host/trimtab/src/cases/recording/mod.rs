//! Makes a case of one live reconcile.

mod derived;
mod recorder;
mod script;
mod stand_ins;

use std::sync::Arc;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde_json::Value;
use trimtab_controller::{BoundSpec, Preview, dry_run};
use trimtab_plan::{Need, Object};
use trimtab_plugins::{Loader, Module};
use trimtab_sandbox::Determinism;

use self::recorder::{Exchanges, Recorder, definitions};
use self::stand_ins::StandIns;
use super::case::{Case, Time};
use super::{golden, play_on, server};
use crate::offline::Operator;

pub struct Recording {
    pub case: Case,
    pub objects: Vec<Value>,
    pub crds: Vec<Value>,
    /// What the live module makes of the case.
    pub expected: Vec<Value>,
    /// How that differs from what it did in the cluster, if it does.
    pub difference: Option<String>,
}

/// It sends queries, and neither writes nor acts.
pub async fn record(
    loader: &Loader,
    bound: &Arc<BoundSpec>,
    module: &Module,
    parent: Value,
    need: Need,
) -> Result<Recording> {
    let now = Timestamp::from_millisecond(Timestamp::now().as_millisecond())?;
    loader.set_determinism(Determinism::Fixed { now: now.as_duration().try_into()?, seed: 0 });
    let exchanges = Arc::new(Exchanges::default());
    let recorder = Recorder { plugin: &module.clone().tapped(&(exchanges.clone() as _)), seen: Default::default() };
    let live = dry_run(bound, &recorder, parent.clone(), need, true).await;

    let mut objects = recorder.objects(bound, parent, &live).await?;
    let mut stand_ins = StandIns::new(&objects);
    // What the plugin is about to put into a Secret is as secret, wherever it has it from.
    let declared = live.dependents.iter().filter(|one| one.id.kind.is_secret()).filter_map(|one| one.body.as_ref());
    declared.for_each(|secret| _ = stand_ins.in_object(secret));
    stand_ins.vouch_for(&objects[0]["spec"]);
    let answers = script::script(std::mem::take(&mut exchanges.0.lock()), bound.spec(), &mut stand_ins);
    objects.iter_mut().for_each(|object| *object = stand_ins.in_object(object));
    let env = module.source.env.iter().map(|(name, value)| (name.clone(), stand_ins.in_text(value)));
    let case = Case {
        reconciler: Some(bound.name().into()),
        now: Some(Time(now)),
        env: module.is_handler().then(|| env.collect()),
        config: Some(module.source.config.as_ref().map_or(serde_json::json!({}), |config| stand_ins.in_value(config))),
        server: recorder.served(bound),
        answers,
        steps: None,
    };

    let (crds, reconcilers) = (definitions(bound).await, case.adapt(vec![(*bound.reconciler).clone()])?);
    let mut settings = (*module.source).clone();
    (settings.config, settings.env) = (case.config.clone(), case.env.clone().unwrap_or_default());
    let operators =
        [Operator { reconciler: reconcilers[0].clone().into(), module: module.with_settings_of(&settings) }];
    let replay = async |objects: &[Value]| {
        let played = play_on(
            server(Some(&case), &reconcilers, objects.to_vec(), crds.clone())?,
            Some(&case),
            loader,
            &operators,
        )
        .await;
        let mut previews = played.context("cannot replay it")?.previews;
        previews.sort_by_key(|preview| preview.parent.id != live.parent.id);
        anyhow::Ok(previews)
    };
    let first = replay(&objects).await?;
    derived::replace_derived(&mut objects, bound, &live, &first[0], &mut stand_ins);
    let mut previews = replay(&objects).await?;
    let [was, is] = [&live, &previews[0]].map(outline);
    let difference = (was != is).then(|| format!("in the cluster: {was}; in the case: {is}"));
    previews.sort_by_key(|preview| trimtab_cluster::Key::of(&preview.parent.id));
    Ok(Recording { expected: previews.iter().map(golden::previewed).collect(), case, objects, crds, difference })
}

/// The result without any value.
fn outline(preview: &Preview) -> String {
    let document = golden::previewed(preview);
    let verbs = ["create", "update", "delete", "patch", "evict"];
    let writes =
        document["writes"].items().iter().flat_map(Object::members).filter(|(verb, _)| verbs.contains(&verb.as_str()));
    let writes = writes.map(|(verb, name)| format!("{verb} {}", name.text()));
    Vec::from_iter([document["reason"].text().to_owned()].into_iter().chain(writes)).join(", ")
}
