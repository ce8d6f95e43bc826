//! Seeded sequences of plugin outputs and other managers' edits, on the real API server.

use std::sync::Arc;

use fastrand::Rng;
use serde_json::{Value, json};
use trimtab_plan::{
    Action, DependentKind, GroupKind, KindInfo, Object, Observed, OpenApi, Parent, ParentKind, Policy, UserRules,
    admit, plan_dependent,
};

use crate::harness::{World, documents, edited, read};

const STEPS: usize = 25;

/// A path, and the values that it takes. Null is absence.
type Field = (&'static str, &'static str);

struct Subject {
    fixture: &'static str,
    options: &'static str,
    /// The plugin and others both change these, and the plugin wins.
    enforced: &'static [Field],
    /// The plugin and others both change these, and others win.
    ignored: &'static [Field],
    /// Only others set these.
    foreign: &'static [Field],
}

const DEPLOYMENT: Subject = Subject {
    fixture: "web",
    options: r#"{ignoreFieldDrift: [spec.replicas, "spec.template.spec.containers[name=app].image", metadata.annotations.once], ignoreFields: [metadata.labels.never]}"#,
    enforced: &[
        ("spec.minReadySeconds", "[1, 2, 3]"),
        ("metadata.labels.tier", "[a, b, c]"),
        ("$app.env[name=MODE].value", "[a, b]"),
        ("$app.resources.limits.cpu", "['1', '2']"),
        ("$pod.containers[name=log].image", "['log:1', 'log:2']"),
    ],
    ignored: &[
        ("spec.replicas", "[0, 3, 7]"),
        ("$app.image", "['app:1', 'app:2']"),
        ("metadata.annotations.once", "[a, b, null]"),
        ("metadata.labels.never", "[a, null]"),
    ],
    foreign: &[
        ("metadata.labels.theirs", "[a, b]"),
        ("$app.env[name=THEIRS].value", "[a, b]"),
        ("$pod.containers[name=proxy].image", "['p:1', 'p:2']"),
    ],
};

const WIDGET: Subject = Subject {
    fixture: "widget",
    options: r#"{additiveMembers: [spec.hooks], ignoreFieldDrift: ["spec.hooks[*].caBundle", spec.network.vpc.cidr, spec.tags.team]}"#,
    enforced: &[
        ("spec.size", "[1, 2, 3]"),
        ("spec.hooks[name=first].url", "[/a, /b]"),
        ("spec.hooks[name=third].url", "[/a, /b]"),
        ("spec.values.free.form", "[1, text, [1, 2]]"),
    ],
    ignored: &[
        ("spec.hooks[name=first].caBundle", "[a, b, null]"),
        ("spec.network.vpc.cidr", "[a, b, null]"),
        ("spec.tags.team", "[a, b, null]"),
    ],
    foreign: &[
        ("spec.hooks[name=theirs].url", "[/a, /b]"),
        ("spec.tags.cost", "[a, b]"),
        ("spec.values.free.theirs", "[1, 2]"),
    ],
};

#[test]
fn on_a_deployment() {
    (1..=3).for_each(|seed| play(&DEPLOYMENT, seed));
}

#[test]
fn on_a_custom_resource_with_an_atomic_list() {
    (1..=3).for_each(|seed| play(&WIDGET, seed));
}

fn pick(rng: &mut Rng, fields: &[Field]) -> Value {
    let (path, values) = fields[rng.usize(..fields.len())];
    json!({path: rng.choice(crate::harness::yaml(values).items())})
}

fn play(subject: &Subject, seed: u64) {
    let (world, mut rng) = (World::new(), Rng::with_seed(seed));
    let mut base = documents("tests/cases/objects.yaml")[0][subject.fixture].clone();
    for (path, values) in subject.ignored {
        base = edited(&base, &json!({*path: world.yaml(values)[0]}));
    }
    let name = format!("{}/{}", base["kind"].text(), base.metadata()["name"].text());
    let entry = edited(&world.yaml(subject.options), &json!({"apiVersion": base["apiVersion"], "kind": base["kind"]}));
    world.run("bundle", &json!({"dependents": [entry]}).to_string());
    world.add("Bundle/parent", &json!({"spec.objects": [base]}).to_string());
    world.expect_reason("Bundle/parent", "Synced", &[]);
    let policy = policy(&world, &entry);

    let (mut declared, mut output) = (json!({}), base.clone());
    let others_fields = subject.ignored.iter().chain(subject.foreign);
    let mut protected: Value = others_fields.map(|(path, _)| (*path, read(&world.get(&name), path).clone())).collect();
    for step in 0..STEPS {
        let choice = rng.usize(..6);
        let edit = pick(
            &mut rng,
            [subject.enforced, subject.ignored, subject.enforced, subject.enforced, subject.ignored, subject.foreign]
                [choice],
        );
        let (path, value) = edit.members().next().unwrap();
        println!("seed {seed}, step {step}, move {choice}: {edit}");
        match choice {
            0 | 1 => declared[path] = value.clone(),
            2 => drop(declared.as_object_mut().unwrap().remove(path)),
            // An edit to what the plugin does not declare would be a foreign field.
            3 if read(&output, path).is_null() => continue,
            _ => world.set_as(["editor", "operator"][rng.usize(..2)], &name, &edit),
        }
        if choice > 3 {
            protected[path] = value.clone();
        }
        output = edited(&base, &declared);
        world.set_as("user", "Bundle/parent", &json!({"spec.objects": [output]}));
        if rng.usize(..8) == 0 {
            world.start();
        }

        let enforced = subject.enforced.iter().map(|(path, _)| (*path, read(&output, path).clone())).collect();
        world.until(|| world.check(&name, &enforced).and_then(|_| world.check_reason("Bundle/parent", "Synced", &[])));
        world.reconcile_again("Bundle/parent");
        world.relay.take_writes();
        world.reconcile_again("Bundle/parent");
        assert_eq!(world.relay.take_dependent_writes(), [""; 0]);
        let live = world.check(&name, &protected).unwrap();
        assert_eq!(content(dry_run(&world, &policy, &name, &output, &live)), content(live));
    }
}

fn policy(world: &World, entry: &Value) -> Policy {
    let info = |api_version: &str, name: &str| {
        let kind = GroupKind::new(api_version, name);
        let document: OpenApi =
            serde_json::from_value(world.api.get(&format!("/openapi/v3/apis/{api_version}"))).unwrap();
        let schema = document.schema(&kind).unwrap();
        Arc::new(KindInfo {
            api_version: api_version.into(),
            kind,
            plural: String::new(),
            namespaced: true,
            status_subresource: true,
            schema,
        })
    };
    let kind = DependentKind::new(
        serde_json::from_value(entry.clone()).unwrap(),
        Some(info(entry["apiVersion"].text(), entry["kind"].text())),
    );
    Policy::new(
        &world.namespace,
        ParentKind::new(info("examples.trimtab.dev/v1", "Bundle"), true, None, &[]).unwrap(),
        vec![kind.into()],
    )
}

/// What the server would make of the write that the planner holds back.
fn dry_run(world: &World, policy: &Policy, name: &str, output: &Value, live: &Value) -> Value {
    let parent = Parent::new(world.get("Bundle/parent"));
    let desired = admit(policy, &parent, vec![output.clone()]).unwrap();
    let plan = plan_dependent(
        policy,
        &parent,
        &UserRules::default(),
        &desired[0],
        Observed { live: Some(live), ..Observed::default() },
    );
    let Action::Unchanged(write) = plan.action else { panic!("{plan:#?}") };
    world.api.must(
        "APPLY",
        &format!("{}?dryRun=All&fieldManager={}&force={}", world.url(name), policy.manager, write.force),
        &write.body,
    )
}

/// The object without the bookkeeping of the server and of the host, which may lag behind at rest.
fn content(object: Value) -> Value {
    edited(
        &object,
        &json!({"metadata.managedFields": null, "metadata.generation": null, r#"metadata.annotations["state.trimtab.dev/v1"]"#: null}),
    )
}
