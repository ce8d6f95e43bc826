//! The steps of a rollout: a status and a step in, a status out.

use serde_json::json;
use trimtab_spec::{Candidate, Phase, PluginSpec, Progress, Record, Spec, Status, TrialResult};

use self::Phase::{Canary, Held, RolledBack, RollingOut};
use self::Specs::{OtherConfig, OtherScope, Plain, WithCanary};
use self::Step::{Offer, OfferPromoted, Promote, RollBack, Stop, Tried};

const OBJECTION: &str = "it would delete too much";

#[derive(Clone, Copy)]
enum Specs {
    Plain,
    WithCanary,
    OtherConfig,
    OtherScope,
}

fn spec(which: Specs) -> Spec {
    let mut spec = json!({"resource": {"apiVersion": "example.com/v1", "kind": "App"}, "plugin": {"file": "app.wasm"}});
    match which {
        Plain => {}
        WithCanary => spec["rollout"] = json!({"canary": {"percent": 10}}),
        OtherConfig => spec["plugin"]["config"] = json!({"size": 2}),
        OtherScope => spec["resource"]["selector"] = json!({"matchLabels": {"tier": "web"}}),
    }
    serde_json::from_value(spec).unwrap()
}

/// `b@mirror` is the module `b` from another source.
fn module(name: &str) -> Record {
    let source = PluginSpec { file: Some(name.into()), ..PluginSpec::default() };
    Record { digest: name.trim_end_matches("@mirror").into(), finalizes: false, source }
}

fn runs(name: &str) -> Status {
    Status { plugin: Some(module(name)), accepted_spec: Some(spec(Plain)), ..Status::default() }
}

fn first(name: &str) -> Status {
    Status { accepted_spec: None, ..runs(name) }
}

fn progress(under: Specs) -> Progress {
    Progress {
        wave: usize::from(matches!(under, WithCanary)),
        ..Progress::new(spec(under), 9, jiff::Timestamp::UNIX_EPOCH)
    }
}

trait Build {
    fn after(self, previous: &str) -> Self;
    /// A candidate that was tried under that spec.
    fn with(self, phase: Phase, name: &str, tried_under: Specs) -> Self;
    fn set_aside(self, name: &str) -> Self;
}

impl Build for Status {
    fn after(self, previous: &str) -> Self {
        Self { previous: Some(module(previous)), ..self }
    }

    fn with(self, phase: Phase, name: &str, tried_under: Specs) -> Self {
        let trial = trimtab_contract::digest(&serde_json::to_vec(&spec(tried_under)).unwrap());
        let message = if matches!(phase, Held | RolledBack) { OBJECTION } else { "" }.into();
        let rollout = (phase != Held).then(|| progress(tried_under).into());
        Self {
            candidate: Some(Candidate { module: module(name), phase, message, trial, retried: false }),
            rollout,
            ..self
        }
    }

    fn set_aside(self, name: &str) -> Self {
        let (message, trial) = Default::default();
        Self {
            candidate: Some(Candidate { module: module(name), phase: RolledBack, message, trial, retried: false }),
            ..self
        }
    }
}

enum Step {
    /// With whether a trial is expected to be due.
    Offer(&'static str, Specs, bool),
    /// The Reconciler's annotation promotes the module, which never needs a trial.
    OfferPromoted(&'static str),
    /// With the phase that the trial asks for, if it is not to take over at once.
    Tried(&'static str, Specs, Option<Phase>),
    Stop,
    Promote(&'static str),
    RollBack(&'static str),
}

const TRIAL: bool = true;
const NO_TRIAL: bool = false;

fn check<const N: usize>(rows: [(&str, Status, Step, Status); N]) {
    for (name, mut status, step, want) in rows {
        match step {
            Offer(offered, under, due) => {
                assert_eq!(status.offer(&module(offered), &spec(under), false), due, "{name}")
            }
            OfferPromoted(offered) => assert!(!status.offer(&module(offered), &spec(Plain), true), "{name}"),
            Tried(offered, under, phase) => {
                let result = match phase {
                    None => TrialResult::AtOnce,
                    Some(Held) => TrialResult::Held { why: OBJECTION.into(), may_pass: false },
                    Some(_) => TrialResult::InWaves(progress(under).into()),
                };
                status.tried(&module(offered), &spec(under), result);
            }
            Stop => status.stop(OBJECTION.into()),
            Promote(digest) => status.promote(digest),
            RollBack(digest) => status.roll_back(digest),
        }
        assert_eq!(status, want, "{name}");
    }
}

fn held() -> Status {
    runs("a").with(Held, "b", Plain)
}

fn canary() -> Status {
    runs("a").with(Canary, "b", WithCanary)
}

fn rolling() -> Status {
    runs("a").with(RollingOut, "b", Plain)
}

fn stopped() -> Status {
    runs("a").with(RolledBack, "b", Plain)
}

fn rolled_back() -> Status {
    runs("a").after("b").set_aside("b")
}

#[test]
#[rustfmt::skip]
fn offer() {
    check([
        ("the first module is tried", Status::default(), Offer("a", Plain, TRIAL), Status::default()),
        ("a new module is tried", runs("a"), Offer("b", Plain, TRIAL), runs("a")),
        ("the running one is not", runs("a").after("z"), Offer("a", Plain, NO_TRIAL), runs("a").after("z")),
                ("nor with no accepted spec", first("a"), Offer("a", OtherScope, NO_TRIAL), first("a")),
        ("but it is for other parents", runs("a"), Offer("a", OtherScope, TRIAL), runs("a")),
        ("and with another config", runs("a"), Offer("a", OtherConfig, TRIAL), runs("a")),
        ("its new source is recorded", runs("a"), Offer("a@mirror", Plain, NO_TRIAL), runs("a@mirror")),
        ("offering it again ends a hold", held(), Offer("a", Plain, NO_TRIAL), runs("a")),
        ("a held module is not tried twice", held(), Offer("b", Plain, NO_TRIAL), held()),
        ("unless the spec changes", held(), Offer("b", OtherConfig, TRIAL), held()),
        ("its source is updated", held(), Offer("b@mirror", Plain, NO_TRIAL), runs("a").with(Held, "b@mirror", Plain)),
        ("a third module is tried", held(), Offer("c", Plain, TRIAL), held()),
        ("a canary goes on", canary(), Offer("b", WithCanary, NO_TRIAL), canary()),
        ("a rollback outlasts a new spec", rolled_back(), Offer("b", OtherConfig, NO_TRIAL), rolled_back()),
        ("but not a new module", rolled_back(), Offer("c", Plain, TRIAL), rolled_back()),
        ("waves go on", rolling(), Offer("b", Plain, NO_TRIAL), rolling()),
        ("the old module ends them", rolling(), Offer("a", Plain, NO_TRIAL), runs("a")),
        ("a failed wave is not repeated", stopped(), Offer("b", Plain, NO_TRIAL), stopped()),
        ("unless the spec changes", stopped(), Offer("b", OtherConfig, TRIAL), stopped()),
        ("or the annotation promotes it", stopped(), OfferPromoted("b"), runs("b").after("a")),
        ("the annotation skips the trial", runs("a"), OfferPromoted("b"), runs("b").after("a")),
        ("and ends a hold", held(), OfferPromoted("b"), runs("b").after("a")),
        ("but does not undo a rollback", rolled_back(), OfferPromoted("b"), rolled_back()),
    ]);
}

#[test]
#[rustfmt::skip]
fn tried() {
    check([
        ("a good module runs", runs("a").after("z"), Tried("b", Plain, None), runs("b").after("a")),
        ("an objection holds it", runs("a"), Tried("b", Plain, Some(Held)), held()),
        ("a later good trial ends the hold", held(), Tried("b", OtherConfig, None), runs("b").after("a")),
        ("a canary starts", runs("a"), Tried("b", WithCanary, Some(Canary)), canary()),
        ("but not if held", runs("a"), Tried("b", WithCanary, Some(Held)), runs("a").with(Held, "b", WithCanary)),
        ("waves start", runs("a"), Tried("b", Plain, Some(RollingOut)), rolling()),
        ("a new spec does not end them", rolling(), Tried("b", Plain, None), rolling()),
        ("a wave fails", rolling(), Stop, stopped()),
        ("and a new trial starts over", stopped(), Tried("b", Plain, Some(RollingOut)), rolling()),
        ("the running module can be held", runs("a"), Tried("a", OtherScope, Some(Held)), runs("a").with(Held, "a", OtherScope)),
    ]);
}

#[test]
fn promote() {
    check([
        ("a held module", held(), Promote("b"), runs("b").after("a")),
        ("a canary goes on in waves", canary(), Promote("b"), runs("a").with(RollingOut, "b", WithCanary)),
        ("waves end", rolling(), Promote("b"), runs("b").after("a")),
        ("also after one has failed", stopped(), Promote("b"), runs("b").after("a")),
        ("a module that was rolled back", rolled_back(), Promote("b"), runs("b").after("a")),
        ("a request for another module", held(), Promote("c"), held()),
        ("no candidate", runs("a").after("b"), Promote("b"), runs("a").after("b")),
    ]);
}

#[test]
fn roll_back() {
    check([
        ("to the previous module", runs("b").after("a"), RollBack("a"), rolled_back()),
        ("a canary ends", canary().after("z"), RollBack("a"), runs("a").after("z").set_aside("b")),
        ("so do waves", rolling().after("z"), RollBack("a"), runs("a").after("z").set_aside("b")),
        ("a canary must end first", canary().after("z"), RollBack("z"), canary().after("z")),
        ("a held module is set aside", held().after("z"), RollBack("z"), runs("z").after("a").set_aside("b")),
        ("a second rollback undoes the first", rolled_back(), RollBack("b"), runs("b").after("a")),
        ("a request for another module", runs("b").after("a"), RollBack("c"), runs("b").after("a")),
        ("no previous module", runs("a"), RollBack("a"), runs("a")),
    ]);
}

#[test]
fn stored_statuses_open_whole() {
    let with_assets = include_str!("../../../tests/fixtures/helm-v1/status.json");
    for line in include_str!("../../../tests/fixtures/v3/statuses.jsonl").lines().chain([with_assets]) {
        let mut stored: serde_json::Value = serde_json::from_str(line).unwrap();
        let status = Status::of(&json!({"status": stored})).unwrap();
        let request = stored.as_object_mut().unwrap().remove("request");
        assert_eq!((status.to_stored(), json!(status.request)), (stored, request.unwrap_or_default()));
        if let Some(running) = status.plugin.as_ref().filter(|_| line == with_assets) {
            assert_eq!(Record::digest_of(&running.source), running.digest);
        }
        // Users' approvals hold this digest, and another one would cause a new trial.
        if let Some((candidate, progress)) = status.candidate.as_ref().zip(status.rollout.as_ref()) {
            assert_eq!(candidate.approval(), candidate.module.approval_under(&progress.spec));
        }
    }
}

#[test]
fn a_canary_without_progress_keeps_its_parents() {
    let stored = Status { accepted_spec: Some(spec(WithCanary)), rollout: None, ..canary() }.to_stored();
    let mut status = Status::of(&json!({"status": stored})).unwrap();
    let progress = status.rollout.clone().unwrap();
    let canary = spec(WithCanary).rollout.canary.unwrap();
    let mut parents = (0..100).map(|number| format!("shop/p{number}"));
    assert!(parents.all(|parent| progress.covers(&parent, |_| None) == canary.covers(&parent, |_| None)));
    assert!(!status.offer(&module("b"), &spec(WithCanary), false) && status.phase() == Some(Canary));
}
