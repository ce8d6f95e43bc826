//! Makes a case of one live reconcile.

mod objects;
mod recorder;
mod replay;
mod script;
mod stand_ins;

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};
use trimtab_controller::{BoundSpec, Preview, dry_run};
use trimtab_plan::{GroupKind, Need, Object, marks};
use trimtab_plugins::{Loader, Module};
use trimtab_sandbox::Determinism;

use self::objects::{Texts, secret_data, strings, without_secrets};
use self::recorder::{Exchanges, Recorder, definitions};
use self::replay::Replay;
use self::stand_ins::{Harmless, StandIns};
use super::case::{Case, Served, Time};
use super::golden;

/// How often a replay's output is used to give back what turns out to be no secret.
const MAX_ROUNDS: usize = 4;

pub struct Recording {
    pub case: Case,
    pub objects: Vec<Value>,
    pub crds: Vec<Value>,
    /// What the live module makes of the case.
    pub expected: Vec<Value>,
    /// How that differs from what it did in the cluster, if it does.
    pub difference: Option<String>,
}

/// The reconcile, with its secrets.
struct Live<'a> {
    bound: &'a BoundSpec,
    module: &'a Module,
    now: Timestamp,
    preview: Preview,
    /// The parent is the first.
    objects: Vec<Value>,
    exchanges: Arc<Exchanges>,
    served: Option<Served>,
}

/// It sends queries, and neither writes nor acts. `code` is the module's file, if it has one.
pub async fn record(
    loader: &Loader,
    bound: &Arc<BoundSpec>,
    (module, code): (&Module, &[u8]),
    parent: Value,
    need: Need,
) -> Result<Recording> {
    let now = Timestamp::from_millisecond(Timestamp::now().as_millisecond())?;
    loader.set_determinism(Determinism::Fixed { now: now.as_duration().try_into()?, seed: 0 });
    let exchanges = Arc::new(Exchanges::default());
    let recorder = Recorder { plugin: &module.clone().tapped(&(exchanges.clone() as _)), seen: Default::default() };
    let preview = dry_run(bound, &recorder, parent.clone(), need, true).await;
    let (objects, served) = (recorder.objects(bound, parent, &preview).await?, recorder.served(bound));
    let live = Live { bound, module, now, preview, objects, exchanges, served };
    let replay = Replay { loader, bound, module, crds: definitions(bound).await, live: &live.preview };

    // All that is in doubt is replaced first. What the plugin then still comes up with cannot stem from a secret.
    let (mut harmless, mut rounds) = (live.harmless(code), 1..MAX_ROUNDS);
    let (case, objects, mut previews) = loop {
        let (mut case, mut objects) = live.redact(&mut StandIns::new(&harmless));
        let made_in = |previews: &[Preview]| {
            Vec::from_iter(replay::outputs(&previews[0]).filter_map(|one| one.body.as_ref()).flat_map(strings))
        };
        let previews = replay.play(&mut case, &objects).await?;
        let mut made = made_in(&previews);
        let previews = replay.bring_to_rest(&mut case, &mut objects, previews).await?;
        made.extend(made_in(&previews));
        let known = harmless.certain.len();
        harmless.certain.extend(made.into_iter().filter(|text| !text.contains("secret-")));
        if known == harmless.certain.len() || rounds.next().is_none() {
            break (case, objects, previews);
        }
    };
    let difference = replay.difference(&previews[0]);
    previews.sort_by_key(|preview| trimtab_cluster::Key::of(&preview.parent.id));
    let mut expected = Vec::from_iter(previews.iter().map(golden::previewed));
    // Such a handler has its own environment in the replay too.
    if module.source.is_unconfined() {
        let mut stand_ins = StandIns::new(&harmless);
        module.source.exec.iter().flat_map(|exec| exec.env.values()).for_each(|value| _ = stand_ins.for_text(value));
        expected.iter_mut().for_each(|document| *document = stand_ins.in_value(document));
    }
    Ok(Recording { expected, case, objects, crds: replay.crds, difference })
}

impl Live<'_> {
    fn is_plugins(&self, object: &Value) -> bool {
        object.label(marks::RECONCILER) == Some(self.bound.name())
    }

    fn declared_secrets(&self) -> impl Iterator<Item = &Value> {
        self.preview.dependents.iter().filter(|one| one.id.kind.is_secret()).filter_map(|one| one.body.as_ref())
    }

    fn secrets(&self) -> impl Iterator<Item = &Value> {
        self.objects.iter().filter(|object| GroupKind::of(object).is_secret())
    }

    fn harmless<'c>(&self, code: &'c [u8]) -> Harmless<'c> {
        let names =
            self.objects.iter().flat_map(|object| ["name", "namespace"].map(|key| object.metadata()[key].text()));
        let keys = self
            .secrets()
            .chain(self.declared_secrets())
            .flat_map(|secret| secret["data"].members())
            .map(|(key, _)| key.as_str());
        let certain = names.chain(keys).chain(["true", "false", "True", "False"]).map(str::to_owned).collect();
        let inputs = self.objects.iter().filter(|object| !self.is_plugins(object));
        let public = inputs.flat_map(|object| Texts::of(object, &self.bound.policy.manager).others);
        Harmless { code, certain, public: public.chain(self.module.source.config.iter().flat_map(strings)).collect() }
    }

    fn redact(&self, stand_ins: &mut StandIns<'_>) -> (Case, Vec<Value>) {
        let (spec, source) = (self.bound.spec(), &self.module.source);
        let (config, env) = (source.config.clone().unwrap_or(json!({})), json!(source.env));
        // Surest first, since a value that is known as a secret stays one.
        self.secrets()
            .filter(|secret| !self.is_plugins(secret))
            .for_each(|secret| _ = secret_data(secret, false, stand_ins));
        [&config, &env, &self.objects[0]["spec"]].into_iter().for_each(|settings| stand_ins.learn_by_name(settings));
        let own = self.secrets().filter(|secret| self.is_plugins(secret)).chain(self.declared_secrets());
        own.for_each(|secret| _ = secret_data(secret, true, stand_ins));
        let answers = script::script(&self.exchanges.0.lock(), spec, stand_ins);
        let declares_secrets =
            spec.kinds().iter().any(|(api_version, kind)| GroupKind::new(api_version, kind).is_secret());
        if declares_secrets || stand_ins.has_any() || self.preview.draws_on_secrets || source.is_unconfined() {
            let written = self.objects.iter().flat_map(|object| Texts::of(object, &self.bound.policy.manager).plugins);
            written.for_each(|text| stand_ins.suspect(&text));
        }
        let case = Case {
            reconciler: Some(self.bound.name().into()),
            now: Some(Time(self.now)),
            env: serde_json::from_value(stand_ins.in_value(&env)).ok().filter(|_| !source.env.is_empty()),
            config: Some(stand_ins.in_value(&config)),
            server: self.served.clone(),
            answers,
            steps: None,
        };
        (case, self.objects.iter().map(|object| without_secrets(object, self.is_plugins(object), stand_ins)).collect())
    }
}
