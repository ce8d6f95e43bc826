//! Packages in a real registry, for a host that runs as the chart's service account.

mod refusals;
mod upgrades;

use std::process::Command;

use serde_json::{Value, json};
use trimtab_plan::{Object, ObjectId};

use crate::harness::{
    Private, Registry, Server, Service, World, documents, edited, plugin, reply, repository, require, yaml,
};
use crate::operations::install::{helm, run_as_pod, succeed};

struct Site {
    /// With an administrator's rights.
    user: World,
    host: World,
    registry: Registry,
    _service: Service,
    _cluster: Private,
}

impl Site {
    fn start() -> Self {
        let (cluster, service) = (Private::start(&[]), Service::start());
        let host = World::on(cluster.0);
        succeed(
            helm(&host, "install")
                .args(["--set=webhooks=true", &format!("--set=extraArgs[0]=--webhook-url={}", service.url)]),
        );
        run_as_pod(&host);
        service.route_to(&[&host]);
        let user = host.twin();
        user.tool("cosign", "generate-key-pair");
        Self { registry: Registry::start(&user), user, host, _service: service, _cluster: cluster }
    }

    /// A copy of the example, in the folder `examples/NAME`.
    fn copy(&self, example: &str) {
        let _ = std::os::unix::fs::symlink(plugin("webapp").ancestors().nth(2).unwrap(), self.user.path("target"));
        std::fs::create_dir_all(self.user.path("examples")).unwrap();
        succeed(
            Command::new("cp").arg("-r").args([repository(&format!("examples/{example}")), self.user.path("examples")]),
        );
    }

    fn edit(&self, file: &str, edits: &str) {
        let file = format!("examples/{file}");
        let text = std::fs::read_to_string(self.user.path(&file)).unwrap();
        self.user.write(&file, edited(&yaml(&text), &self.user.yaml(edits)).to_string());
    }

    /// Returns the reference by digest.
    fn push(&self, example: &str) -> String {
        let reference = format!("{}/{example}:latest", self.registry.address);
        self.user.ask(&["package", "push", &format!("examples/{example}"), &reference]).trim().into()
    }

    fn publish(&self, example: &str) -> String {
        let pinned = self.push(example);
        self.user.tool(
            "cosign",
            &format!("sign -y --use-signing-config=false --tlog-upload=false --key cosign.key {pinned}"),
        );
        pinned
    }

    /// All that an installation may make, with versions.
    fn inventory(&self) -> Vec<(ObjectId, String)> {
        let kinds = "Reconciler CustomResourceDefinition ClusterRole ClusterRoleBinding Role RoleBinding \
            MutatingWebhookConfiguration ValidatingWebhookConfiguration";
        let of_kind = |kind: &str| {
            let listed = self.user.api.get(&self.user.api.url(kind, "", ""));
            let entry =
                |one: &Value| (ObjectId::of(&edited(one, &json!({"kind": kind}))), one.resource_version().to_owned());
            Vec::from_iter(listed["items"].items().iter().map(entry))
        };
        kinds.split_whitespace().flat_map(of_kind).collect()
    }

    fn names(&self) -> Vec<ObjectId> {
        self.inventory().into_iter().map(|(id, _)| id).collect()
    }

    /// It fails with these words, and writes nothing.
    #[track_caller]
    fn refused(&self, arguments: &[&str], words: &str) {
        let marked = || {
            Vec::from_iter(
                self.inventory()
                    .into_iter()
                    .filter(|(id, _)| id.name.contains("trimtab") || id.kind.kind == "Reconciler"),
            )
        };
        let (before, output) = (marked(), self.user.trimtab(arguments));
        assert!(output.code == 1 && output.stderr.contains(words), "{arguments:?}: {}{}", output.stdout, output.stderr);
        assert_eq!(marked(), before);
    }
}

#[test]
fn each_example_is_published_installed_upgraded_and_removed() {
    let (site, outside) = (Site::start(), Server::start(None, async |_| reply(503, "")));
    let (user, before) = (&site.user, site.names());
    user.api.create_namespace("shared");
    trimtab_testbed::build_helm_plugin().unwrap();
    let folders = std::fs::read_dir(repository("examples")).unwrap().map(|entry| entry.unwrap().path());
    // Not those that are projects of their own, which need their toolchains.
    let is_built = |text: String| text.contains("file: ../../target/plugins/");
    let examples =
        Vec::from_iter(folders.filter(|one| std::fs::read_to_string(one.join("reconciler.yaml")).is_ok_and(is_built)));
    assert!(examples.len() > 10);
    for example in examples.iter().map(|folder| folder.file_name().unwrap().to_str().unwrap()) {
        site.copy(example);
        let written = documents(&format!("examples/{example}/reconciler.yaml")).remove(0);
        let (name, endpoint) = (written.metadata()["name"].text(), &written["spec"]["external"]["endpoints"][0]);
        let (first, mut flags) = (site.publish(example), vec!["--key=cosign.pub".to_owned(), "--yes".into()]);
        if endpoint["url"].is_string() {
            flags.push(format!("--endpoint={}=http://127.0.0.1:{}", endpoint["name"].text(), outside.port));
            flags.push(format!("--endpoint-token={}=$ns/token/value", endpoint["name"].text()));
        }
        let shown = user.ask(&[vec!["install", &first], flags.iter().map(String::as_str).collect()].concat());
        assert!(shown.contains("Signature: good") && shown.contains("its parents"), "{shown}");
        let installed = user.expect(&format!("Reconciler/{name}"), &format!("spec.plugin.oci: {first}"));

        let parent = documents(&format!("examples/{example}/parent.yaml")).pop().unwrap();
        let has_parent = ["bundle", "database", "schedule"].contains(&example);
        let path = format!("{}/{}", parent["kind"].text(), parent.metadata()["name"].text());
        if has_parent {
            user.write("samples.yaml", user.ask(&["package", "inspect", &first, "--samples"]));
            user.api
                .plane
                .ask(&["apply", "-n", &user.namespace, "-f", user.path("samples.yaml").to_str().unwrap()])
                .unwrap();
            user.until(|| user.synced(&path));
        }
        site.edit(&format!("{example}/reconciler.yaml"), "spec.concurrency: 3");
        let second = site.publish(example);
        assert!(user.ask(&["upgrade", &second, "--yes"]).contains("What it may do stays the same"));
        let edits = json!({"spec.concurrency": 3, "spec.plugin.oci": second, "spec.external": installed["spec"]["external"], "spec.plugin.verify": installed["spec"]["plugin"]["verify"]});
        user.check(&format!("Reconciler/{name}"), &edits).unwrap();

        user.ask(&["uninstall", name, "--yes"]);
        let left = Vec::from_iter(site.names().into_iter().filter(|id| !before.contains(id)));
        assert!(left.iter().all(|id| id.kind.kind == "CustomResourceDefinition"), "{left:?}");
        if has_parent {
            let kept = user
                .api
                .plane
                .ask(&["get", &path.replace('/', ".v1.examples.trimtab.dev/"), "-n", &user.namespace, "-ojson"])
                .unwrap();
            assert_eq!(yaml(&kept).metadata()["finalizers"], Value::Null);
            // It takes up its parents again.
            user.ask(&["install", &second, "--yes"]);
        }
        if has_parent || !left.is_empty() {
            user.ask(&["uninstall", name, "--purge", "--yes"]);
        }
        user.until(|| require(site.names() == before, || format!("{example} has left something")));
    }
    assert_eq!(site.host.times_logged("panicked"), 0);
}

#[test]
fn a_project_gives_one_digest_wherever_it_is_and_publishes_nothing_private() {
    let world = World::new();
    let registry = Registry::start(&world);
    let push = |folder: &str| world.trimtab(&["package", "push", folder, &format!("{}/shop:1", registry.address)]);
    let project = |folder: &str, newline: &str| {
        std::fs::create_dir_all(world.path(&format!("{folder}/files"))).unwrap();
        let reconciler = world.reconciler("probe", "plugin.assets.data.file: files");
        world.write(&format!("{folder}/reconciler.yaml"), reconciler.to_string());
        world.write(&format!("{folder}/README.md"), format!("# Shop\x1b[2J{newline}"));
        world.write(&format!("{folder}/files/.helmignore"), "private*\n");
        world.write(&format!("{folder}/files/private.yaml"), folder);
        world.write(
            &format!("{folder}/parent.yaml"),
            format!("{{apiVersion: v1, kind: Secret, metadata: {{name: {}}}}}", folder.len())
                .replace("name: ", "name: s"),
        );
        push(folder)
    };
    let (one, other) = (project("a", "\n"), project("far/away", "\r\n"));
    assert!(one.stdout.contains("@sha256:") && one.stderr.contains("Secret/s1 is left out"), "{}", one.stderr);
    assert_eq!(one.stdout, other.stdout);
    let shown = world.ask(&["package", "inspect", one.stdout.trim()]);
    assert!(
        shown.contains("delete    its own ConfigMap in its parent's namespace") && shown.contains(r"# Shop\u{1b}"),
        "{shown}"
    );

    for (name, text) in [(".env", "A=b"), ("tls", "-----BEGIN ENCRYPTED SIGSTORE PRIVATE KEY-----")] {
        world.write(&format!("a/files/{name}"), text);
        assert!(push("a").stderr.contains(&format!("{name} looks private")));
        std::fs::remove_file(world.path(&format!("a/files/{name}"))).unwrap();
    }
    std::os::unix::fs::symlink(world.path("kubeconfig"), world.path("a/files/link")).unwrap();
    assert!(push("a").stderr.contains("link is not under the project's folder"));
    world.write("a/reconciler.yaml", world.reconciler("probe", "plugin.assets.data.file: ../kubeconfig").to_string());
    assert!(push("a").stderr.contains("leads outside the project's folder"));
    world.write("far/away/crd.yaml", "{apiVersion: v1, kind: Pod, metadata: {name: a}}");
    assert!(push("far/away").stderr.contains("only a CustomResourceDefinition"));

    // The paths of crates are in its panic messages.
    let module = String::from_utf8_lossy(&std::fs::read(plugin("probe")).unwrap()).into_owned();
    assert!(module.contains("/crates/serde") && !module.contains("/registry/src/"));
}
