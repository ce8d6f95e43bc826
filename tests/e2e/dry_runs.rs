//! For random parents, outputs and specs, a dry run lists the writes that a live run then sends.

#[path = "../../host/controller/tests/closure/mod.rs"]
mod closure;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use closure::Closure;
use fastrand::Rng;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::{Value, json};
use trimtab_cluster::{ApiError, Cluster, Connection, Response};
use trimtab_contract::{Cause, Hook};
use trimtab_controller::{
    Audience, BoundSpec, DryRun, Intent, Live, Metrics, ObjectWrite, ParentChange, ParentMemory, Plugin, Reconciling,
    RecordedWrite, Verb, Writer, dry_run, reconcile,
};
use trimtab_plan::{Abilities, Object, ObjectId, Reason, need};
use trimtab_spec::Reconciler;

use crate::harness::{World, edited, in_time};

const ROUNDS: usize = 60;
const PARENT: &str = "Bundle/parent";
const NAMES: [&str; 4] = ["a", "b", "c", "far"];

/// A path, and the values that it takes. Null is absence.
type Choice = (&'static str, &'static str);

const SPEC: &[Choice] = &[
    ("resource.selector", "[null, null, {matchLabels: {tier: web}}]"),
    ("resource.onUnmatch", "[Keep, Finalize, Finalize]"),
    ("dependents[kind=ConfigMap].deletionPolicy", "[Delete, Delete, WithParent, Retain]"),
    ("dependents[kind=ConfigMap].adoptionPolicy", "[Never, IfUnowned]"),
    ("dependents[kind=ConfigMap].onConflict", "[Force, Fail, Yield]"),
    ("dependents[kind=ConfigMap].ignoreFieldDrift", "[[], [data.x]]"),
    ("dependents[kind=ConfigMap].supersedes", "[[], [someone]]"),
];
const OF_PARENT: &[Choice] = &[
    ("metadata.labels.tier", "[web, other]"),
    ("metadata.labels.pending", "['yes']"),
    ("metadata.annotations[\"trimtab.dev/paused\"]", "['true', null, null, null]"),
    ("metadata.annotations[\"trimtab.dev/deletion-policy\"]", "[retain, null, null, null]"),
];
const DECLARED: &[Choice] = &[
    ("data.x", "['1', '2']"),
    ("data.y", "['1', null]"),
    ("metadata.annotations[\"output.trimtab.dev/deletion-policy\"]", "[Retain, WithParent, null, null, null, null]"),
    ("metadata.annotations[\"output.trimtab.dev/hold\"]", "['true', null, null, null, null, null]"),
];
const BY_OTHERS: &[Choice] = &[
    ("data.x", "[theirs, null]"),
    ("data.z", "[theirs]"),
    ("metadata.annotations[\"trimtab.dev/deletion-policy\"]", "[retain, null]"),
];

/// The live writer, with a list of what it has sent.
struct Recording<'a>(Live<'a>, Mutex<Vec<RecordedWrite>>);

impl Writer for Recording<'_> {
    fn send<'a>(&'a self, write: ObjectWrite<'a>) -> BoxFuture<'a, Result<Response, ApiError>> {
        Box::pin(async move { self.0.send(write).await.inspect(|_| self.1.lock().push(write.record())) })
    }

    fn permits(&self, resource: &ObjectId, verb: Verb) -> bool {
        self.0.permits(resource, verb)
    }

    fn is_live(&self) -> bool {
        true
    }
}

struct Game {
    world: World,
    random: Rng,
    spec: Value,
    output: Vec<Value>,
    abilities: Abilities,
    fails: bool,
}

impl Game {
    fn edit(&mut self, (path, values): Choice) -> Value {
        let value = self.random.choice(self.world.yaml(values).items()).unwrap().clone();
        json!({path: value})
    }

    fn one_of(&mut self, choices: &[Choice]) -> Value {
        let choice = *self.random.choice(choices).unwrap();
        self.edit(choice)
    }

    fn edit_live(&mut self, manager: &str, object: &str, choices: &[Choice]) {
        let edits = self.one_of(choices);
        self.world.set_as(manager, object, &edits);
    }

    fn change_something(&mut self) {
        let name = self.random.choice(NAMES).unwrap();
        let namespace =
            if name == "far" { format!("{}-other", self.world.namespace) } else { self.world.namespace.clone() };
        let (object, parent) = (format!("ConfigMap/{namespace}/{name}"), self.world.get(PARENT));
        let blank =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": namespace}});
        match self.random.usize(..16) {
            _ if parent.is_null() => self.world.add(PARENT, "{spec.any: 1, metadata.labels.tier: web}"),
            // This server has no garbage collector.
            0..8 if parent.has_finalizer("orphan") => self.world.set(PARENT, "metadata.finalizers: null"),
            0..3 => self.spec = edited(&self.spec.clone(), &self.one_of(SPEC)),
            3..5 => self.edit_live("user", PARENT, OF_PARENT),
            5..9 => {
                self.output.retain(|declared| declared.metadata()["name"] != name);
                let declared = DECLARED.iter().fold(blank, |declared, choice| edited(&declared, &self.edit(*choice)));
                self.output.push(declared);
            }
            9..11 => self.output.retain(|declared| declared.metadata()["name"] != name),
            11..14 if self.world.get(&object).is_null() => {
                drop(self.world.create(&edited(&blank, &json!({"data.x": "0"}))))
            }
            11..13 => self.edit_live("someone", &object, BY_OTHERS),
            13 => self.world.delete(&object),
            14 => {
                let policy = self.random.choice(["Background", "Background", "Orphan"]).unwrap();
                self.world.api.must(
                    "DELETE",
                    &format!("{}?propagationPolicy={policy}", self.world.url(PARENT)),
                    &Value::Null,
                );
            }
            _ => {
                let (finalizes, is_handler) = (self.random.bool(), self.random.bool());
                self.abilities =
                    Abilities { finalizes, called_while_terminating: is_handler && !finalizes, ..self.abilities };
                self.fails = self.random.usize(..4) == 0;
            }
        }
    }

    fn plugin(&self) -> impl Plugin {
        Closure(self.abilities, |hook: &Hook, _: Cause, parent: &Value| {
            let fields = json!({"status": {"objects": self.output.len()}});
            let echo = edited(parent, &json!({"metadata.labels.pending": null}));
            match hook {
                _ if self.fails => (Err(Reason::PluginError.because("broken")), ParentChange::None),
                Hook::Finalize => (Ok(None), ParentChange::None),
                _ if self.abilities.called_while_terminating => {
                    (Ok(Some(self.output.clone())), ParentChange::Replace { fields, echo })
                }
                _ => (Ok(Some(self.output.clone())), ParentChange::Set(fields)),
            }
        })
    }
}

/// Without what only the server knows, and in the order of objects, whose writes run side by side.
fn comparable(mut writes: Vec<RecordedWrite>) -> Vec<RecordedWrite> {
    fn strip(value: &mut Value) {
        if let Value::Object(map) = value {
            let is_precondition = map.get("path").is_some_and(|path| path == "/metadata/resourceVersion");
            map.retain(|key, _| {
                !is_precondition && !["resourceVersion", "lastTransitionTime", "managedFields"].contains(&&**key)
            });
            map.values_mut().for_each(strip);
        }
        value.as_array_mut().into_iter().flatten().for_each(strip);
    }
    writes.iter_mut().for_each(|write| strip(&mut write.body));
    writes.sort_by(|one, other| one.id.cmp(&other.id));
    writes
}

/// Returns the kinds of write that it saw.
fn play(seed: u64) -> BTreeSet<(String, Verb)> {
    let world = World::new();
    let connection = Connection { kubeconfig: Some(world.path("kubeconfig")), ..Connection::default() };
    let cluster = in_time(async { Cluster::new(trimtab_cluster::Api::connect(&connection).await.unwrap()) });
    let edits = "{resource.writable: ['*'], 'dependents[kind=ConfigMap].namespaces': [$ns, $ns-other]}";
    let spec = world.reconciler("bundle", edits)["spec"].clone();
    let abilities = Abilities::default();
    let mut game = Game { world, random: Rng::with_seed(seed), spec, output: Vec::new(), abilities, fails: false };
    let (mut seen, mut last) = (BTreeSet::new(), None);
    for round in 0..ROUNDS {
        (0..3).for_each(|_| game.change_something());
        let (parent, plugin, metrics) = (game.world.get(PARENT), game.plugin(), Metrics::default());
        let named = json!({"metadata": {"name": game.world.namespace}});
        let reconciler = Arc::new(Reconciler::from_object(&named, &game.spec).unwrap());
        let bound: &Arc<BoundSpec> = last.insert(in_time(BoundSpec::bind(reconciler, &cluster, false)).unwrap());
        in_time(futures::future::join_all(bound.caches().map(|watches| watches.catch_up(Instant::now()))));
        if parent.is_null() {
            continue;
        }
        let need = need(&bound.policy, &parent, plugin.abilities(), false);
        let run = |writer: &dyn Writer, audience| {
            let with = Reconciling {
                bound,
                plugin: &plugin,
                writer,
                audience,
                interests: None,
                router: None,
                braking: None,
                ticket: None,
                parents_version: 0,
            };
            in_time(reconcile(with, parent.clone(), need.clone(), &mut ParentMemory::default())).reason
        };
        let at = format!("seed {seed}, round {round}, {need:?}");

        game.world.relay.take_writes();
        let (dry, live) = (DryRun::new(bound), Recording(Live { bound, metrics: &metrics }, Mutex::default()));
        let foreseen = run(&dry, Audience::Caller { every_field: false });
        assert_eq!(game.world.relay.take_writes(), [""; 0], "{at}");
        let preview = in_time(dry_run(bound, &plugin, parent.clone(), need.clone(), true));
        assert_eq!(game.world.relay.take_changes(), [""; 0], "{at}");
        assert_eq!(run(&live, Audience::Users { metrics: &metrics, summarizes: false }), foreseen, "{at}");
        let sent = comparable(live.1.into_inner());
        assert_eq!(comparable(dry.into_writes()), sent, "{at}");

        // What `diff` shows of the dependents is what happens to them.
        let shown = preview.objects().filter(|object| {
            matches!(object.intent, Intent::Create | Intent::Update | Intent::Retain | Intent::Delete(_))
        });
        let shown = BTreeSet::from_iter(shown.map(|object| (&object.id, matches!(object.intent, Intent::Delete(_)))));
        let is_deleted = |id| sent.iter().any(|write| write.id == id && write.verb == Verb::Delete);
        let written = sent.iter().map(|write| &write.id).filter(|id| **id != preview.parent.id);
        assert_eq!(shown, written.map(|id| (id, is_deleted(id.clone()))).collect(), "{at}");
        seen.extend(sent.iter().map(|write| (write.id.kind.kind.clone(), write.verb)));
    }
    seen
}

#[test]
fn a_dry_run_lists_the_writes_that_a_live_run_then_sends() {
    let seeds = std::env::var("SEEDS").map_or(4, |count| count.parse().unwrap());
    let seen = Vec::from_iter(
        BTreeSet::from_iter((1..=seeds).flat_map(play)).iter().map(|(kind, verb)| format!("{verb:?} {kind}")),
    );
    let all = "Patch Bundle, Update Bundle, Patch ConfigMap, Update ConfigMap, Create ConfigMap, Delete ConfigMap";
    assert_eq!(seen.join(", "), all);
}
