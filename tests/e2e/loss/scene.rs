//! What an episode can do to the cluster and the hosts. In any text, `$it` is the episode's own name.

use serde_json::{Value, json};
use trimtab_plan::Object;

use super::ledger::{Entry, Ledger};
use crate::harness::{Api, Monitors, World, documents, edited, eventually, plugin, require};

pub struct Scene<'s> {
    pub hosts: &'s [World],
    pub flags: &'s [&'s str],
    pub monitors: &'s Monitors,
    pub ledger: &'s Ledger,
    pub name: String,
}

/// The Reconcilers of Bundles, Probes and Monitors.
pub fn configure(world: &World, monitors: &Monitors) {
    let bundles = "dependents:
    - {apiVersion: v1, kind: ConfigMap, namespaces: [$ns, $ns-other], ignoreFieldDrift: [data.tuned], adoptionPolicy: IfAnnotated, onImmutable: Recreate}
    - {apiVersion: v1, kind: Secret, ignoreFieldDrift: [data.password], onImmutable: Recreate}
    - {apiVersion: v1, kind: Service}
    - {apiVersion: v1, kind: PersistentVolumeClaim, deletionPolicy: Delete, onImmutable: Recreate}
    - {apiVersion: apps/v1, kind: StatefulSet, onImmutable: Recreate}";
    let probes = "{references: [{apiVersion: v1, kind: ServiceAccount}], 'dependents[kind=Grant].apiVersion': $ns.trimtab.dev/v1}";
    let outside = json!({
        "spec.plugin.file": plugin("rest-api"), "spec.resource.namespaces": [world.namespace], "spec.resyncPeriod": "5s",
        "spec.external.endpoints": [{"name": "api", "url": monitors.url()}],
    });
    world.configure(&[
        world.reconciler("bundle", bundles),
        world.renamed(world.reconciler("probe", probes), "probes"),
        world.renamed(edited(&documents("examples/rest-api/reconciler.yaml")[0], &outside), "monitors"),
    ]);
}

/// Waits until the garbage collector has dealt with all that happened before.
pub fn await_collector(api: &Api, namespace: &str) {
    let collection = api.url("ConfigMap", namespace, "");
    let (version, kind) = ("cases.trimtab.dev/v1", "Widget");
    let owner = api.must(
        "POST",
        &api.url(kind, namespace, ""),
        &json!({"apiVersion": version, "kind": kind, "metadata": {"generateName": "marker-"}}),
    );
    let name = owner.metadata()["name"].text();
    let reference = json!({"apiVersion": version, "kind": kind, "name": name, "uid": owner.uid()});
    api.must("POST", &collection, &json!({"metadata": {"name": name, "ownerReferences": [reference]}}));
    api.must("DELETE", &api.url(kind, namespace, name), &Value::Null);
    eventually(|| require(api.get(&format!("{collection}/{name}")).is_null(), || "the collector does not work".into()));
}

impl Scene<'_> {
    pub fn play(&self, episode: fn(&Scene<'_>)) {
        let (world, first) = (self.world(), self.ledger.len());
        episode(self);
        assert!(self.ledger.len() > first, "the episode expects nothing");
        self.settle();
        eventually(|| self.ledger.check(world.api, self.monitors, first));
    }

    pub fn world(&self) -> &World {
        &self.hosts[0]
    }

    pub fn text(&self, text: &str) -> String {
        text.replace("$it", &self.name).replace("$ns", &self.world().namespace)
    }

    pub fn url(&self, object: &str) -> String {
        if object.starts_with('/') { self.text(object) } else { self.world().url(&self.text(object)) }
    }

    #[track_caller]
    pub fn add(&self, object: &str, edits: &str) {
        self.world().add(&self.text(object), &self.text(edits));
    }

    #[track_caller]
    pub fn set(&self, object: &str, edits: &str) {
        self.world().set(&self.text(object), &self.text(edits));
    }

    pub fn annotate(&self, object: &str, name: &str, value: &str) {
        self.set(object, &format!(r#"'metadata.annotations["trimtab.dev/{name}"]': '{value}'"#));
    }

    #[track_caller]
    pub fn expect(&self, object: &str, values: &str) -> Value {
        self.world().expect(&self.text(object), &self.text(values))
    }

    #[track_caller]
    pub fn expect_reason(&self, parent: &str, reason: &str, words: &str) {
        self.world().expect_reason(&self.text(parent), reason, &[&self.text(words)]);
    }

    /// Creates a parent with these objects, and waits until they are there.
    #[track_caller]
    pub fn synced(&self, parent: &str, objects: &[&str]) {
        self.add(parent, &format!("spec.objects: [{}]", objects.join(", ")));
        self.expect_reason(parent, "Synced", "");
    }

    #[track_caller]
    pub fn declare(&self, parent: &str, objects: &[&str]) {
        self.set(parent, &format!("spec.objects: [{}]", objects.join(", ")));
    }

    pub fn delete(&self, object: &str, propagation: &str) {
        self.deleter(object, propagation)();
    }

    /// An orphan deletion returns once the collector has done its part.
    pub fn deleter(&self, object: &str, propagation: &str) -> impl FnOnce() + Send + use<> {
        let (api, url, propagation) = (self.world().api, self.url(object), propagation.to_owned());
        // It orphans only what it has heard of.
        if propagation == "Orphan" {
            self.settle();
        }
        move || {
            api.must("DELETE", &format!("{url}?propagationPolicy={propagation}"), &Value::Null);
            eventually(|| require(!api.get(&url).has_finalizer("orphan"), || format!("{url} is not orphaned")));
        }
    }

    pub fn settle(&self) {
        await_collector(self.world().api, &self.world().namespace);
    }

    /// The object as it is now must last, and come to have these values.
    #[track_caller]
    pub fn must_last(&self, object: &str, values: &str) {
        let (url, values) = (self.url(object), self.world().yaml(&self.text(values)));
        let uid = self.world().api.get(&url).uid().to_owned();
        assert!(!uid.is_empty(), "lost: {url}");
        self.ledger.add(Entry::Kept { url, uid, values });
    }

    pub fn must_go(&self, object: &str) {
        self.ledger.add(Entry::Gone { url: self.url(object) });
    }

    /// The resource as it is now must last.
    #[track_caller]
    pub fn resource_must_last(&self, name: &str) {
        let (name, value) = (self.text(name), self.monitors.get(&self.text(name)));
        assert!(!value.is_null(), "lost: the resource {name}");
        self.ledger.add(Entry::Outside { name, value });
    }

    pub fn resource_must_go(&self, name: &str) {
        self.ledger.add(Entry::Outside { name: self.text(name), value: Value::Null });
    }

    pub fn start_host(&self, host: &World) {
        host.spawn(&mut host.command(
            &[&["run", "-f", "reconciler.yaml", "--preview=ALL", "--listen=127.0.0.1:0"], self.flags].concat(),
        ));
    }

    pub fn start_hosts(&self) {
        self.hosts.iter().for_each(|host| self.start_host(host));
    }

    pub fn leader(&self) -> &World {
        eventually(|| self.hosts.iter().find(|host| host.metric("leader", "") == 1.0).ok_or("no host leads".into()))
    }

    pub fn while_down(&self, action: impl FnOnce()) {
        self.hosts.iter().for_each(World::kill);
        action();
        self.start_hosts();
    }

    /// Runs the action, and waits until a host has sent a request with one of these words.
    #[track_caller]
    pub fn provoke(&self, words: &[&str], action: impl FnOnce()) {
        let counts = Vec::from_iter(self.hosts.iter().map(|host| host.relay.has_seen("", usize::MAX).0));
        action();
        let has_seen = |(host, count): (&World, &usize)| {
            words.iter().any(|words| host.relay.has_seen(&self.text(words), *count).1)
        };
        eventually(|| require(self.hosts.iter().zip(&counts).any(has_seen), || format!("no request has {words:?}")));
    }

    /// Runs `ahead` while the write with these words, which `cause` brings about, is on its way.
    pub fn race(&self, words: &str, ahead: impl FnOnce() + Send + 'static, cause: impl FnOnce()) {
        let (done, has_run) = std::sync::mpsc::channel();
        self.leader().relay.ahead_of(&self.text(words), move || {
            ahead();
            done.send(()).unwrap();
        });
        cause();
        eventually(|| has_run.try_recv().map_err(|_| format!("no write has {words}")));
    }

    /// One watch says nothing meanwhile.
    pub fn while_stalled(&self, plural: &'static str, action: impl FnOnce()) {
        let stalls = Vec::from_iter(self.hosts.iter().map(|host| host.relay.stall_watch_of(plural)));
        action();
        stalls.iter().for_each(|stall| stall.cancel());
    }

    /// One watch fails meanwhile.
    pub fn while_cut(&self, plural: &str, action: impl FnOnce()) {
        let (leader, complaint) = (self.leader(), "trying again until it works");
        let complaints = leader.times_logged(complaint);
        self.hosts.iter().for_each(|host| host.relay.cut_watch_of(plural));
        leader.await_log(complaint, complaints + 1);
        action();
        self.hosts.iter().for_each(|host| host.relay.resume_watches());
    }
}

pub fn config_map(name: &str, more: &str) -> String {
    format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, {more}}}")
}
