//! The `schedule` example, whose two versions the real server converts through the host.

use serde_json::{Value, json};
use trimtab_cluster::{Key, Shard};
use trimtab_plan::Object;

use crate::authority::decoded;
use crate::harness::{Identity, Service, World, documents, edited, plugin, repository, require};

const V1: &str = "examples.trimtab.dev/v1";
const V2: &str = "examples.trimtab.dev/v2";

fn url(world: &World, api_version: &str, name: &str) -> String {
    format!("/apis/{api_version}/namespaces/{}/schedules/{name}", world.namespace).trim_end_matches('/').into()
}

/// Asks one host directly, as the server would.
fn review(host: &World, objects: &[Value]) -> Value {
    let request = json!({"uid": "u", "desiredAPIVersion": V2, "objects": objects});
    let body = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview", "request": request});
    let authority = decoded(&host.get("Secret/$ns-authority")["data"]["ca.crt"]);
    let hook = format!("{}/reconcilers/{}/convert", host.webhook_url(), host.namespace);
    let (status, answer) = Identity::post_trusting(&authority, &hook, body.to_string()).unwrap();
    assert_eq!((status, &answer["response"]["uid"]), (200, &json!("u")));
    answer["response"].clone()
}

fn crd_in(printed: &[Value]) -> Value {
    printed.iter().find(|object| object["kind"] == "CustomResourceDefinition").unwrap().clone()
}

fn offer(hosts: &[&World], module: &[u8]) {
    for host in hosts {
        host.write("next.wasm", module);
        std::fs::rename(host.path("next.wasm"), host.path("plugin.wasm")).unwrap();
    }
}

/// One test, since a cluster has the CRD only once.
#[test]
fn the_server_converts_through_the_host_from_a_cold_start_and_a_refused_job_is_not_lost() {
    let (world, service, module) = (World::new(), Service::start(), std::fs::read(plugin("schedule")).unwrap());
    let edits = "{metadata.name: $ns, spec.plugin.file: plugin.wasm, spec.resource.namespaces: [$ns]}";
    let reconciler = edited(&documents("examples/schedule/reconciler.yaml")[0], &world.yaml(edits));
    world.configure(std::slice::from_ref(&reconciler));
    let follower = world.twin();
    offer(&[&world, &follower], &module);
    let crd = repository("examples/schedule/crd.yaml");
    let flags = ["-f", "reconciler.yaml", "--name=$ns", "-n", "$ns", "--webhook-url", &service.url];
    assert!(world.trimtab(&[&["manifests"], &flags[..]].concat()).stderr.contains("--crd or --discover"));
    let printed = world.manifests(&[&flags[..], &["--crd", crd.to_str().unwrap()]].concat());
    assert!(json!(printed).to_string().contains(r#""resourceNames":["schedules.examples.trimtab.dev"]"#));
    world.api.install(&crd_in(&printed));
    let yearly = json!({"spec.schedule": "0 3 1 jul *", "spec.suspend": true});
    let stored =
        world.api.must("POST", &url(&world, V1, ""), &edited(&documents("examples/schedule/parent.yaml")[0], &yearly));
    assert!(
        world.api.call("GET", &url(&world, V2, "report"), &Value::Null).1.to_string().contains("conversion webhook")
    );

    // No watch of v2 can work yet, and the status names no module. Only the shard that decides nothing is reached.
    world.store(&reconciler);
    let start = |host: &World, shard: &str| {
        let flags = ["--webhook-listen=127.0.0.1:0", "--webhook-service=$ns", "--webhook-url", &service.url];
        host.kill();
        host.write("host.log", "");
        host.start_in_cluster(&[&flags[..], &["--plugin-dir=.", shard]].concat());
    };
    // That one has the parent too, which the other's trials must still see.
    let mut others = (2..).flat_map(|count| (1..count).map(move |index| (index, count)));
    let has_parent = |shard: String| shard.parse::<Shard>().unwrap().has(&Key::new(&world.namespace, "report"));
    let (index, count) = others.find(|(index, count)| has_parent(format!("{index}/{count}"))).unwrap();
    start(&world, &format!("--shard=0/{count}"));
    start(&follower, &format!("--shard={index}/{count}"));
    world.expect_state("$ns", "WatchFailed", &[]);
    service.route_to(&[&follower]);
    world.expect_state("$ns", "Running", &[]);
    world.expect_reason("Schedule/report", "Synced", &[]);
    world.expect(
        "Schedule/report",
        "spec.schedule: {minute: '0', hour: '3', dayOfMonth: '1', month: jul, dayOfWeek: '*'}",
    );
    let in_v2 = json!({"apiVersion": V2, "kind": "Schedule", "spec": {"schedule": {"hour": "4", "dayOfMonth": "1", "month": "7"}}});
    world.api.must("APPLY", &format!("{}?fieldManager=user&force=true", url(&world, V2, "report")), &in_v2);
    assert_eq!(world.api.get(&url(&world, V1, "report"))["spec"]["schedule"], "* 4 1 7 *");
    world.set("Schedule/report", "spec.schedule.minute: '0'");
    let discovered = world.manifests(&[&flags[..], &["--discover"]].concat());
    assert_eq!(crd_in(&discovered)["spec"]["conversion"], crd_in(&printed)["spec"]["conversion"]);

    let many = Vec::from_iter((0..600).map(|index| edited(&stored, &json!({"metadata.name": format!("s{index}")}))));
    let converted = review(&world, &many)["convertedObjects"].take();
    assert!(converted.items().iter().map(Object::metadata).eq(many.iter().map(Object::metadata)));
    assert!(converted.items().iter().all(|object| object["spec"]["schedule"]["month"] == "jul"));
    let foreign = review(&world, &[stored.clone(), edited(&stored, &json!({"kind": "Bundle"}))]);
    assert!(foreign["result"]["message"].text().contains("the Reconciler is for Schedule"), "{foreign}");

    // One object that the plugin cannot read would fail every list.
    let deep = (0..200).fold(json!(1), |inner, _| json!({"a": inner}));
    let mut object = edited(&documents("examples/schedule/parent.yaml")[0], &yearly);
    (object["metadata"]["name"], object["spec"]["jobTemplate"]["spec"]["deep"]) = ("deep".into(), deep);
    assert_eq!(world.api.call("POST", &url(&world, V1, ""), &object).0, 201);
    assert_eq!(world.api.call("GET", &url(&world, V2, ""), &Value::Null).0, 200);
    world.api.call("DELETE", &url(&world, V1, "deep"), &Value::Null);

    // The last run is long ago, so one is due.
    let long_ago = "2020-07-01T02:00:00Z";
    let set_status = |object: &str, status| {
        world.api.must("PATCH", &format!("{}/status", world.url(object)), &json!({"status": status}))
    };
    world.add("ResourceQuota/q", "spec.hard: {count/jobs.batch: '0'}");
    set_status("ResourceQuota/q", json!({"hard": {"count/jobs.batch": "0"}, "used": {"count/jobs.batch": "0"}}));
    set_status("Schedule/report", json!({"lastScheduleTime": long_ago}));
    world.set("Schedule/report", "spec.suspend: false");
    world.expect_reason("Schedule/report", "ApplyFailed", &["exceeded quota"]);
    assert_eq!(world.get("Schedule/report")["status"]["lastScheduleTime"], long_ago);
    world.delete("ResourceQuota/q");
    world.expect_reason("Schedule/report", "Synced", &[]);
    let jobs = world.get("Job/")["items"].take();
    let [job] = jobs.items() else { panic!("{jobs}") };
    let due = job.annotation("batch.kubernetes.io/cronjob-scheduled-timestamp").unwrap();
    assert!(due.ends_with("-07-01T02:00:00Z") && due > long_ago, "{due}");
    world.expect(
        "Schedule/report",
        &json!({"status.lastScheduleTime": due, "status.active": [job.metadata()["name"]]}).to_string(),
    );

    // A module that converts less is held, and the running one goes on, also after a cold start.
    let mut broken = module.clone();
    let marker = broken.windows(V1.len()).position(|bytes| bytes == V1.as_bytes()).unwrap();
    broken[marker + V1.len() - 1] = b'9';
    offer(&[&world, &follower], &broken);
    world.expect_state("$ns", "Held", &["cannot convert Schedule $ns/report to examples.trimtab.dev/v1"]);
    offer(&[&world, &follower], &std::fs::read(plugin("bundle")).unwrap());
    world.expect_state("$ns", "Held", &["it does not export convert"]);
    follower.kill();
    service.route_to(&[]);
    start(&world, "--shard=0/1");
    service.route_to(&[&world]);
    let edit = json!({"spec": {"schedule": {"minute": "1"}, "suspend": true}});
    world.until(|| {
        require(world.api.call("PATCH", &url(&world, V2, "report"), &edit).0 == 200, || "no conversion".into())
    });
    world.expect_reason("Schedule/report", "Synced", &[]);

    // A host whose only watch waits for itself stays ready.
    world.kill();
    service.route_to(&[]);
    follower.configure(&[edited(&world.renamed(reconciler, "file"), &json!({"spec.dependents": []}))]);
    follower.write("host.log", "");
    follower.start();
    follower.await_log("cannot watch Schedule", 1);
    follower.relay.take_requests();
    // By the next few attempts, the outage is long enough to count.
    let mut lists = 0;
    follower.until(|| {
        lists += follower.relay.take_requests().iter().filter(|request| request.contains("/schedules")).count();
        require(lists > 5, || "it has not tried again".into())
    });
    assert!(follower.http("/readyz").contains("200 OK"));
    world.delete("CustomResourceDefinition/schedules.examples.trimtab.dev");
}
