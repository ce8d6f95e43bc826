//! Reconcilers in the cluster.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use trimtab_plan::Object;

use super::{World, edited, probe_version, read, require};

impl World {
    pub fn start_in_cluster(&self, flags: &[&str]) {
        self.spawn(&mut self.command(&[&["run", "--listen=127.0.0.1:0"], flags].concat()));
    }

    pub fn store(&self, reconciler: &Value) {
        self.create(&edited(reconciler, &json!({"metadata.labels.test": self.namespace})));
    }

    /// A probe Reconciler whose module is in the ConfigMap `module`.
    pub fn stored_probe(&self, edits: &str) -> Value {
        let source = self
            .yaml("{spec.plugin.file: null, spec.plugin.configMap: {namespace: $ns, name: module, key: plugin.wasm}}");
        edited(&self.reconciler("probe", edits), &source)
    }

    /// Puts a version of the probe into the ConfigMap `module`, and returns its digest.
    pub fn offer(&self, version: char) -> String {
        let module = probe_version(version);
        let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "module"}, "binaryData": {"plugin.wasm": STANDARD.encode(&module)}});
        self.api.must("APPLY", &format!("{}?fieldManager=tests", self.url("ConfigMap/module")), &object);
        trimtab_contract::digest(&module)
    }

    /// Waits for the `Ready` condition of a Reconciler, and returns its status.
    #[track_caller]
    pub fn expect_state(&self, name: &str, reason: &str, words: &[&str]) -> Value {
        self.until(|| {
            let live = self.get(&format!("Reconciler/{name}"));
            let ready = read(&live, "status.conditions[type=Ready]");
            let is_set_aside = reason == "RolledBack" && live["status"]["candidate"]["trial"] == "";
            let is_ready = is_set_aside || ["Running", "Canary", "RollingOut"].contains(&reason);
            let holds = live["status"]["observedGeneration"] == live.metadata()["generation"]
                && ready["reason"] == reason
                && (ready["status"] == "True") == is_ready
                && words.iter().all(|word| ready["message"].text().contains(&word.replace("$ns", &self.namespace)));
            require(holds, || format!("{name}: wanted {reason} saying {words:?}, found {ready}"))
                .map(|()| live["status"].clone())
        })
    }

    /// Checks that a fresh reconcile of the parent runs this version of the probe.
    #[track_caller]
    pub fn expect_version(&self, parent: &str, version: char) {
        self.expect(parent, &format!("status.seen: ['{version}']"));
        self.reconcile_again(parent);
        assert_eq!(self.get(parent)["status"]["seen"], json!([version]));
    }

    /// Runs a command that must succeed, and returns its stdout.
    #[track_caller]
    pub fn ask(&self, arguments: &[&str]) -> String {
        let output = self.trimtab(arguments);
        assert_eq!(output.code, 0, "{}", output.stderr);
        output.stdout
    }
}
