//! The webapp example on a throw-away cluster, with each step checked against the server.

use std::fs;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use trimtab_testbed::{ControlPlane, Process, Scratch, wait_for, workspace_root};

use super::{change, start_cluster, start_host, step};

const IMAGE: &str = "{.spec.template.spec.containers[0].image}";
const PROBE: &str = "{.spec.template.spec.containers[0].readinessProbe.tcpSocket.port}";
const GENERATIONS: &str = "{.items[*].metadata.generation}";
const READY: &str = r#"{.items[*].status.conditions[?(@.type=="Ready")].status}"#;
/// The default is ten minutes.
const DEADLINE: &str = "20s";

struct Demo {
    host: Process,
    plane: ControlPlane,
    folder: Scratch,
}

pub fn run(host: &Path, plugins: &Path, keep: bool) -> Result<()> {
    let example = workspace_root()?.join("examples/webapp");
    let mut demo = Demo::start(host, plugins, &example)?;
    let parent = example.join("parent.yaml").display().to_string();

    step("Create a WebApp. The plugin returns a Deployment and a Service, and the host applies them.");
    demo.change(&["apply", "-f", &parent])?;
    demo.expect("deployment/shop", IMAGE, "shop:1")?;
    demo.expect("service/shop", "{.spec.ports[0].targetPort}", "8080")?;

    step("Someone edits the image. The host puts it back.");
    demo.change(&["set", "image", "deployment/shop", "app=other:9"])?;
    demo.expect("deployment/shop", IMAGE, "shop:1")?;

    step("An autoscaler scales it. Its value stays, also through a rollout.");
    demo.change(&["scale", "deployment/shop", "--replicas=7"])?;
    demo.roll_out("shop:2")?;
    demo.expect("deployment/shop", "{.spec.replicas}", "7")?;
    demo.expect(
        "webapp/shop",
        r#"{.status.conditions[?(@.type=="Drifted")].message}"#,
        "Deployment/shop spec.replicas",
    )?;

    step("Four more WebApps join it.");
    for name in ["blog", "cart", "docs", "mail"] {
        let copy = demo.folder.join(&format!("{name}.yaml"));
        fs::write(&copy, fs::read_to_string(&parent)?.replace("name: shop", &format!("name: {name}")))?;
        demo.plane.ask(&["apply", "-f", &copy.display().to_string()])?;
    }
    demo.expect("webapps", READY, &["True"; 5].join(" "))?;

    step("A new version of the plugin adds a readiness probe. It takes over in waves, with no restart.");
    demo.expect("deployment/shop", PROBE, "")?;
    demo.replace_plugin(&fs::read(plugins.join("webapp-next.wasm"))?, "swapped plugin")?;
    demo.show_log("RollingOut");
    demo.show_log("swapped plugin");
    demo.expect("deployment/shop", PROBE, "8080")?;

    step("The next version's pods never start. It stops at the first WebApp, and is rolled back.");
    let before = demo.read("deployments", GENERATIONS)?;
    demo.replace_plugin(&fs::read(plugins.join("webapp-broken.wasm"))?, "was rolled back")?;
    demo.show_log("RolledBack");
    demo.expect("webapps", READY, &["True"; 5].join(" "))?;
    let after = demo.read("deployments", GENERATIONS)?;
    let touched = before.split(' ').zip(after.split(' ')).filter(|(before, after)| before != after).count();
    ensure!(touched == 1, "the Deployments went from the generations {before} to {after}");
    println!("  ok: 1 of 5 Deployments was touched");

    step("A module that cannot be loaded is refused. The last good one goes on working.");
    demo.replace_plugin(&fs::read(plugins.join("webapp.wasm"))?[..1000], "cannot load the plugin")?;
    demo.show_log("PluginUnavailable");
    demo.roll_out("shop:3")?;
    demo.expect("deployment/shop", PROBE, "8080")?;

    step("Delete the WebApp. Its dependents go with it.");
    demo.change(&["delete", "webapp/shop"])?;
    demo.expect("deployment/shop", "{.metadata.name}", "")?;
    demo.expect("service/shop", "{.metadata.name}", "")?;
    println!("\nEvery step held.");
    if keep { demo.keep(plugins) } else { Ok(()) }
}

impl Demo {
    fn start(host: &Path, plugins: &Path, example: &Path) -> Result<Self> {
        let (plane, folder) = (start_cluster(example, "webapps")?, Scratch::new()?);
        // The demo swaps the plugin, so it works on a copy.
        fs::copy(plugins.join("webapp.wasm"), folder.join("webapp.wasm"))?;
        let reconciler = fs::read_to_string(example.join("reconciler.yaml"))?.replace("../../target/plugins/", "");
        let reconciler = format!("{reconciler}  rollout: {{deadline: {DEADLINE}}}\n");
        fs::write(folder.join("reconciler.yaml"), reconciler)?;
        Ok(Self { host: start_host(host, &plane, &folder)?, plane, folder })
    }

    fn change(&self, arguments: &[&str]) -> Result<()> {
        change(&self.plane, arguments)
    }

    fn roll_out(&mut self, image: &str) -> Result<()> {
        self.change(&[
            "patch",
            "webapp/shop",
            "--type=merge",
            "-p",
            &serde_json::json!({"spec": {"image": image}}).to_string(),
        ])?;
        self.expect("deployment/shop", IMAGE, image)
    }

    fn read(&self, object: &str, path: &str) -> Result<String> {
        self.plane.ask(&["get", object, "--ignore-not-found", "-o", &format!("jsonpath={path}")])
    }

    fn show_log(&self, words: &str) {
        self.host.log().lines().filter(|line| line.contains(words)).for_each(|line| println!("  log: {line}"));
    }

    fn expect(&mut self, object: &str, path: &str, wanted: &str) -> Result<()> {
        wait_for(&format!("{object} {path} to be {wanted:?}"), || {
            self.check_host()?;
            Ok((self.read(object, path)? == wanted).then_some(()))
        })?;
        println!(
            "  ok: {object} {} is {}",
            path.trim_matches(['{', '}']),
            if wanted.is_empty() { "absent" } else { wanted }
        );
        Ok(())
    }

    fn replace_plugin(&mut self, module: &[u8], answer: &str) -> Result<()> {
        fs::write(self.folder.join("webapp.wasm"), module)?;
        wait_for(&format!("the host to log {answer:?}"), || {
            self.check_host()?;
            Ok(self.host.log().contains(answer).then_some(()))
        })?;
        Ok(())
    }

    fn check_host(&mut self) -> Result<()> {
        match self.host.exited()? {
            Some(status) => bail!("trimtab stopped ({status}):\n{}", self.host.log()),
            None => Ok(()),
        }
    }

    fn keep(mut self, plugins: &Path) -> Result<()> {
        fs::copy(plugins.join("webapp.wasm"), self.folder.join("webapp.wasm"))?;
        println!("\nIt runs until Ctrl-C. In another terminal:\n");
        println!("  export KUBECONFIG={}", self.plane.kubeconfig().display());
        println!("  {} apply -f examples/webapp/parent.yaml", self.plane.kubectl().get_program().display());
        println!("\nThe Reconciler, its plugin and the log are in {}", self.folder.join("").display());
        loop {
            self.check_host()?;
            std::thread::sleep(std::time::Duration::from_secs(1));
        }
    }
}
