//! Cases with steps, and how near their server comes to the real one.

use serde_json::{Value, json};
use trimtab_plan::{FieldManager, GroupKind, Object, OpenApi};

use super::text;
use crate::harness::{World, documents, edited, plugin, repository, yaml};

/// What `--update` writes, or the error.
fn play(world: &World, example: &str, input: &str, case: &str) -> Result<Vec<Value>, String> {
    let reconciler = &documents(&format!("examples/{example}/reconciler.yaml"))[0];
    world.configure(&[edited(reconciler, &json!({"spec.plugin.file": plugin(example)}))]);
    std::fs::copy(repository(&format!("examples/{example}/crd.yaml")), world.path("crd.yaml")).unwrap();
    let parent = std::fs::read_to_string(repository(&format!("examples/{example}/parent.yaml"))).unwrap();
    world.write("input.yaml", if input.is_empty() { &parent } else { input });
    world.write("case.yaml", case);
    let updated = world.trimtab(&["test", "--update"]);
    if updated.code != 0 {
        return Err(updated.stdout);
    }
    assert!(world.ask(&["test"]).starts_with("ok"), "a second run differs");
    Ok(trimtab_spec::parse_values(text(world, "expected.yaml").as_bytes()).unwrap())
}

fn writes(step: &Value) -> Vec<String> {
    let verbs = step["writes"].items().iter().flat_map(Object::members).filter(|(_, name)| name.is_string());
    verbs.map(|(verb, name)| format!("{verb} {}", name.text().replace("default/", ""))).collect()
}

#[test]
fn readiness_another_manager_and_a_deletion_have_their_effects() {
    let case = "steps:
- ready: Deployment/shop
- {edit: Deployment/shop, as: autoscaler, patch: {spec: {replicas: 9}}}
- {edit: Deployment/shop, as: someone, patch: {spec: {template: {spec: {containers: [{name: sidecar, image: s}]}}}}}
- {edit: Service/shop, as: someone, patch: {spec: {selector: null}}}
- {edit: WebApp/shop, patch: {spec: {image: 'shop:2'}}}
- delete: WebApp/shop";
    let steps = play(&World::new(), "webapp", "", case).unwrap();
    let conditions = |index: usize| steps[index]["parents"][0]["conditions"].clone();
    assert_eq!(writes(&steps[0]), ["create Deployment shop", "create Service shop"]);
    assert_eq!(
        [&conditions(0)["Ready"], &conditions(1)["Ready"], &conditions(2)["Drifted"]],
        ["False", "True", "True"]
    );
    assert!(steps[1..=3].iter().all(|step| writes(step).is_empty()));
    assert_eq!(writes(&steps[4]), ["update Service shop"]);
    let changes = &steps[5]["writes"][0]["changes"]["spec"];
    let images = changes["template"]["spec"]["containers"].items().iter().map(|container| container["image"].text());
    assert_eq!((Vec::from_iter(images), &changes["replicas"]), (vec!["shop:2", "s"], &Value::Null));
    assert_eq!(writes(&steps[6]), ["delete Deployment shop", "delete Service shop"]);
}

#[test]
fn time_passes_through_each_requeue() {
    let world = World::new();
    let parent = edited(&documents("examples/schedule/parent.yaml")[0], &json!({"spec.schedule": "0 * * * *"}));
    let case = format!(
        "now: 2030-01-01T00:30:00Z
steps: [{{apply: {parent}}}, {{convert: Schedule/report, to: examples.trimtab.dev/v1}}, {{wait: 20m}}, {{wait: 2h}}]"
    );
    let steps = play(&world, "schedule", "# nothing", &case).unwrap();
    assert_eq!(steps[2]["converted"]["spec"]["schedule"], "0 * * * *");
    assert_eq!((writes(&steps[3]).len(), writes(&steps[4]).len()), (0, 1));
    // The first Job still runs at 2:00, so only a call at 1:00 gives this.
    assert_eq!(steps[4]["parents"][0]["status"]["lastScheduleTime"], "2030-01-01T01:00:00Z");
}

#[test]
fn an_external_resource_is_created_against_answers() {
    let monitor = "{name: shop, url: 'https://shop.example', region: eu}";
    let parent =
        format!("{{apiVersion: examples.trimtab.dev/v1, kind: Monitor, metadata: {{name: shop}}, spec: {monitor}}}");
    let case = format!(
        "answers:
- {{endpoint: api, request: GET /monitors/shop, status: 404}}
- {{endpoint: api, request: POST /monitors, then: [{{endpoint: api, request: GET /monitors/shop, json: {monitor}}}]}}
- {{endpoint: api, request: DELETE /monitors/shop, then: [{{endpoint: api, request: GET /monitors/shop, status: 404}}]}}
steps: [{{delete: Monitor/shop}}]"
    );
    let steps = play(&World::new(), "rest-api", &parent, &case).unwrap();
    assert!(
        steps[0]["actions"][0].text().starts_with("api: POST /monitors {")
            && steps[0]["parents"][0]["reason"] == "Synced",
        "{}",
        steps[0]
    );
    assert_eq!(
        (&steps[1]["actions"], writes(&steps[1])),
        (&json!(["api: DELETE /monitors/shop"]), vec!["delete Monitor shop".into()])
    );
}

#[test]
fn a_fault_of_the_case_is_named_and_accepted_by_no_update() {
    let world = World::new();
    for (case, words) in [
        ("step: []", "did you mean `steps`"),
        ("now: tomorrow", "expected a time"),
        ("steps: [{ready: Deploymnt/shop}]", "step 1: there is no Deploymnt/shop; did you mean `Deployment/shop`"),
        ("steps: [{}, {wait: 1h, delete: WebApp/shop}]", "step 2: a step has only one"),
        ("steps: [{edit: WebApp/shop}]", "go together"),
        ("steps: [{edit: WebApp/shop, patch: {metadata: {name: other}}}]", "another name"),
        ("steps: [{edit: WebApp/shop, patch: {metadata: 3}}]", "needs apiVersion"),
        ("steps: [{apply: [1]}]", "needs apiVersion"),
        ("steps: [{wait: 99999999h}]", "year 9999"),
        ("steps: [{convert: WebApp/shop, to: a/v2}]", "no plugin converts"),
    ] {
        let told = play(&world, "webapp", "", case).unwrap_err();
        assert!(told.contains(words), "{told}");
    }
    let told = play(&world, "vault-secret", "", "# nothing").unwrap_err();
    assert!(told.contains("no answer for vault: GET /v1/secret/data/default/shop/database"), "{told}");
    assert!(!world.path("expected.yaml").exists());
}

#[test]
fn managed_fields_change_as_on_the_real_server() {
    let world = World::new();
    let document: OpenApi = serde_json::from_value(world.api.get("/openapi/v3/api/v1")).unwrap();
    let schema = document.schema(&GroupKind::new("v1", "ServiceAccount")).unwrap();
    let (mut simulated, identity) = (Value::Null, yaml("{apiVersion: v1, kind: ServiceAccount, metadata: {name: a}}"));
    for (name, is_apply, edits) in [
        (
            "one",
            true,
            "{metadata.labels: {a: '1', b: '1'}, secrets: [{name: x}, {name: z}], imagePullSecrets: [{name: i}]}",
        ),
        ("two", true, "{metadata.labels: {a: '1', b: '2'}, metadata.finalizers: [a.io/f], secrets: [{name: x}]}"),
        ("three", false, "{metadata.annotations.c: '1', metadata.labels.a: '3', imagePullSecrets: [{name: j}]}"),
        ("three", false, "{metadata.finalizers: null, automountServiceAccountToken: true}"),
        ("one", true, "{metadata.labels.d: '1'}"),
    ] {
        let manager = FieldManager { schema: &schema, name, subresource: "" };
        if is_apply {
            let body = edited(&identity, &yaml(edits));
            assert!(world.kubectl_apply(&body, &["--server-side", "--force-conflicts", "--field-manager", name]).0);
            simulated = manager.apply(&simulated, &body);
        } else {
            world.set_as(name, "ServiceAccount/a", &yaml(edits));
            simulated = manager.update(&simulated, edited(&simulated, &yaml(edits)));
        }
        let [real, simulated] = [world.get("ServiceAccount/a"), simulated.clone()].map(|object| {
            let entries = object.metadata()["managedFields"].items().iter();
            let held = Value::from_iter(entries.map(|entry| (entry["manager"].text(), entry["fieldsV1"].clone())));
            json!([held, object.metadata()["labels"], object["secrets"], object["imagePullSecrets"]])
        });
        assert_eq!(simulated, real, "after {edits}");
    }
}
