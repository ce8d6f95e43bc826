//! Resources outside the cluster.

mod credentials;
mod grant;
mod lifecycle;
mod refusals;
pub mod rest_api;
mod rules;

use std::ops::Deref;

use serde_json::{Value, json};

use crate::harness::{Iam, World, documents, edited, plugin};

const TRUST: &str = r#"{"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Principal": {"Service": ["a.amazonaws.com", "b.amazonaws.com"]}, "Action": "sts:AssumeRole"}]}"#;
const GRANT: &str = r#"{"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": ["s3:GetObject"], "Resource": "arn:aws:s3:::a+b/100%"}]}"#;

/// An example's Reconciler in the test's namespace, with edits to its spec.
fn example(world: &World, name: &str, url: &str, edits: &str) -> Value {
    let mut reconciler = documents(&format!("examples/{name}/reconciler.yaml")).remove(0);
    reconciler["spec"] =
        edited(&reconciler["spec"], &json!({"plugin.file": plugin(name), "resource.namespaces": [world.namespace]}));
    reconciler["spec"]["external"]["endpoints"][0]["url"] = url.into();
    reconciler["spec"] = edited(&reconciler["spec"], &world.yaml(edits));
    reconciler
}

/// The `iam-role` example. The IamRole `r` stands for the role `<namespace>-r`.
struct Roles {
    world: World,
    iam: Iam,
    restricted: bool,
}

impl Deref for Roles {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Roles {
    fn start(edits: &str, restricted: bool) -> Self {
        let roles = Self { world: World::new(), iam: Iam::start(), restricted };
        roles.configure(&[example(&roles, "iam-role", &roles.iam.url(), edits)]);
        roles.restart();
        roles
    }

    fn with_keys(&self, arguments: &[&str]) -> std::process::Command {
        let mut command = self.command(&[arguments, &["-f", "reconciler.yaml"]].concat());
        Iam::give_keys(&mut command, self.restricted);
        command
    }

    fn restart(&self) {
        self.spawn(&mut self.with_keys(&["run"]));
    }

    fn role(&self, name: &str) -> String {
        format!("{}-{name}", self.namespace)
    }

    /// `annotations` are under `trimtab.dev/`.
    fn declare(&self, name: &str, spec: Value, annotations: &[(&str, &str)]) {
        let spec = edited(&json!({"name": self.role(name), "assumeRolePolicyDocument": TRUST}), &spec);
        let annotations =
            Value::from_iter(annotations.iter().map(|(key, value)| (format!("trimtab.dev/{key}"), *value)));
        self.add(&format!("IamRole/{name}"), &json!({"spec": spec, "metadata.annotations": annotations}).to_string());
    }

    fn annotate(&self, name: &str, key: &str, value: Value) {
        self.api.must(
            "PATCH",
            &self.url(&format!("IamRole/{name}")),
            &json!({"metadata": {"annotations": {key: value}}}),
        );
    }

    #[track_caller]
    fn settles(&self, name: &str, reason: &str, words: &[&str]) {
        self.expect_reason(&format!("IamRole/{name}"), reason, words);
    }

    /// Changes the spec, and waits until the role is in sync with it.
    #[track_caller]
    fn change(&self, name: &str, edits: Value) {
        self.set_as("someone", &format!("IamRole/{name}"), &edits);
        self.settles(name, "Synced", &[]);
    }

    /// Restarts the host, and waits until it has reconciled every parent.
    fn look_again(&self) {
        self.kill();
        self.spawn(&mut self.with_keys(&["run", "--listen=127.0.0.1:0"]));
        let parents = self.get("IamRole/")["items"].as_array().unwrap().len() as f64;
        self.until(|| {
            crate::harness::require(self.metric("reconciles_total", "") >= parents, || "not all are reconciled".into())
        });
    }

    #[track_caller]
    fn outside(&self, name: &str, action: &str, parameters: &[(&str, &str)]) {
        self.iam.call(action, &[&[("RoleName", self.role(name).as_str())], parameters].concat());
    }

    fn tag(&self, name: &str, key: &str, value: &str) {
        self.outside(name, "TagRole", &[("Tags.member.1.Key", key), ("Tags.member.1.Value", value)]);
    }

    fn tags(&self, name: &str) -> String {
        let [keys, values] = ["Key", "Value"].map(|element| self.iam.read(&self.role(name), "ListRoleTags", element));
        Vec::from_iter(keys.iter().zip(values).map(|(key, value)| format!("{key}={value}"))).join(" ")
    }

    fn field(&self, name: &str, element: &str) -> Option<String> {
        self.iam.read(&self.role(name), "GetRole", element).pop()
    }

    fn exists(&self, name: &str) -> bool {
        self.field(name, "RoleId").is_some()
    }
}
