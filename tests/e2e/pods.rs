//! Readiness that comes from the real workload controllers.

use trimtab_plan::Object;

use crate::harness::{Private, World, read, require};

const WEBAPP: &str =
    "{resource.kind: WebApp, dependents: [{apiVersion: apps/v1, kind: Deployment}, {apiVersion: v1, kind: Service}]}";

#[test]
fn a_webapp_is_ready_when_its_pods_are() {
    let cluster = Private::with_pods();
    let world = World::on(cluster.0);
    world.run("webapp", WEBAPP);
    world.add("WebApp/bad", "{spec.image: 'broken:1'}");
    world.expect("Deployment/bad", "{status.replicas: 1}");
    world.add("WebApp/shop", "{spec.image: 'shop:1'}");

    world.expect("WebApp/shop", "{'status.conditions[type=Ready].status': 'True'}");
    world.expect("WebApp/bad", "{'status.conditions[type=Ready].status': 'False'}");

    world.set("WebApp/bad", "{spec.image: 'mended:1'}");
    world.expect("WebApp/bad", "{'status.conditions[type=Ready].status': 'True'}");
    world.until(|| {
        let pods = world.get("Pod/");
        let addresses = Vec::from_iter(pods["items"].items().iter().map(|pod| read(pod, "status.podIP").text()));
        require(addresses.len() == 2 && addresses.iter().all(|ip| ip.starts_with("127.")), || format!("{addresses:?}"))
    });
}
