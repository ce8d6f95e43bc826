//! Hosts that run a Whitebox configuration, or serve webhooks.

use std::process::Command;

use serde_json::{Value, json};
use trimtab_plan::Object;
use trimtab_testbed::language_path;

use super::{Finish, World, edited};

/// Keeps its input in `<name>.json`, counts its calls, and runs the shell or jq code in the parent's `spec`.
const OBEDIENT: &str = r#"
    input=$(cat); field() { printf %s "$input" | jq -r "$1"; }
    name=$(field .object.metadata.name); code=$(field ".object.spec.$0 // \".\""); shell=$(field '.object.spec.sh // empty')
    printf %s "$input" > "$name.$$" && mv "$name.$$" "$name.json"; echo "$0" >> "$name.calls"
    if [ -n "$shell" ]; then eval "$shell"; else printf %s "$input" | jq "def map_named(\$n): {apiVersion: \"v1\", kind: \"ConfigMap\", metadata: {name: \$n}}; $code"; fi
"#;

impl World {
    /// The `exec` of a handler that runs the jq program at this key of its parent's `spec`.
    pub fn obedient(&self, key: &str) -> Value {
        json!({"command": "sh", "args": ["-c", OBEDIENT, key]})
    }

    /// A resource for Greetings in this namespace, with an obedient reconciler and edits.
    pub fn whitebox_resource(&self, edits: &str) -> Value {
        let resource = json!({
            "group": "examples.trimtab.dev", "version": "v1", "kind": "Greeting", "namespaces": [self.namespace],
            "dependents": [{"version": "v1", "kind": "ConfigMap"}], "reconciler": {"exec": self.obedient("jq")},
        });
        edited(&resource, &self.yaml(&edits.replace("$finalizer", &json!({"exec": self.obedient("last")}).to_string())))
    }

    pub fn command_with_tools(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(arguments);
        command.env("PATH", language_path().unwrap()).env_remove("WHITEBOX_DEBUG").env_remove("GOROOT");
        command
    }

    pub fn run_whitebox(&self, edits: &str) {
        self.run_config(&json!({"resources": [self.whitebox_resource(edits)]}), &[]);
    }

    pub fn run_config(&self, config: &Value, flags: &[&str]) {
        self.write("config.yaml", config.to_string());
        self.spawn(
            &mut self.command_with_tools(&[&["run", "-c", "config.yaml", "--listen=127.0.0.1:0"], flags].concat()),
        );
    }

    /// Gives a Greeting, which is created if need be, a program for the obedient handler.
    pub fn program(&self, name: &str, key: &str, code: &str) {
        let (object, code) = (format!("Greeting/{name}"), code.replace("$ns", &self.namespace));
        match self.get(&object) {
            Value::Null => self.add(&object, &json!({"spec": {key: code}}).to_string()),
            _ => self.set_as("someone", &object, &json!({"spec.sh": null, format!("spec.{key}"): code})),
        }
    }

    /// What the obedient handler last got for this parent.
    pub fn last_input(&self, name: &str) -> Value {
        serde_json::from_slice(&std::fs::read(self.path(&format!("{name}.json"))).unwrap_or_default())
            .unwrap_or_default()
    }

    pub fn calls(&self, name: &str, key: &str) -> usize {
        std::fs::read_to_string(self.path(&format!("{name}.calls")))
            .unwrap_or_default()
            .lines()
            .filter(|line| *line == key)
            .count()
    }

    pub fn webhook_url(&self) -> String {
        self.await_log("serving webhooks on ", 1);
        format!(
            "https://{}",
            self.log().rsplit("serving webhooks on ").next().and_then(|rest| rest.lines().next()).unwrap()
        )
    }

    /// What `trimtab manifests` prints.
    pub fn manifests(&self, arguments: &[&str]) -> Vec<Value> {
        serde_saphyr::from_str_multiple(&self.ask(&[&["manifests"], arguments].concat())).unwrap()
    }

    /// The same without the retention policy, which would reach the other tests on the server.
    pub fn rbac(&self, arguments: &[&str]) -> Vec<Value> {
        let is_rbac = |object: &Value| object["apiVersion"] == "rbac.authorization.k8s.io/v1";
        self.manifests(arguments).into_iter().filter(is_rbac).collect()
    }

    /// Creates the webhook configurations for the running host, whose certificate is `tls.crt`.
    pub fn register_webhooks(&self, arguments: &[&str]) {
        let url = self.webhook_url();
        let printed =
            self.manifests(&[arguments, &["--name=$ns", "--webhook-url", &url, "--webhook-ca=tls.crt"]].concat());
        for mut configuration in
            printed.into_iter().filter(|object| object["kind"].text().ends_with("WebhookConfiguration"))
        {
            // Other tests share the server.
            for webhook in configuration["webhooks"].as_array_mut().unwrap() {
                let of_reconcilers = webhook["rules"][0]["resources"][0] == "reconcilers";
                let (selector, label) = if of_reconcilers {
                    ("objectSelector", "test")
                } else {
                    ("namespaceSelector", "kubernetes.io/metadata.name")
                };
                webhook[selector]["matchLabels"][label] = self.namespace.as_str().into();
            }
            self.create(&configuration);
        }
    }

    /// `kubectl apply` of one object: whether it worked, and what it printed.
    pub fn kubectl_apply(&self, object: &Value, flags: &[&str]) -> (bool, String) {
        self.write("applied.json", object.to_string());
        let output = self
            .api
            .plane
            .kubectl()
            .args(["apply", "-n", object.metadata()["namespace"].as_str().unwrap_or(&self.namespace), "-f"])
            .arg(self.path("applied.json"))
            .args(flags)
            .finish();
        (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    }

    /// Waits until the server's refusal of the object has these words, as it does once a webhook is in effect.
    #[track_caller]
    pub fn expect_denial(&self, object: &Value, words: &str) {
        self.until(|| {
            let (applied, told) = self.kubectl_apply(object, &["--dry-run=server"]);
            super::require(!applied && told.contains(words), || format!("wanted a denial with {words:?}: {told}"))
        });
    }
}
