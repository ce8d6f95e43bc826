//! The valkey example with real servers, through failovers and an upgrade. No confirmed write may be lost.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use trimtab_testbed::{Containers, ControlPlane, Process, Scratch, Signal, valkey_server, wait_for, workspace_root};

use super::client::Client;
use super::{change, start_cluster, start_host, step};

const PODS: [&str; 3] = ["cache-0", "cache-1", "cache-2"];
const ROLE: &str = "examples.trimtab.dev/role";
const NEXT_IMAGE: &str = "valkey/valkey:9.1";
const ACTION: &str = " an action to ";

struct Demo {
    host: Option<Process>,
    client: Arc<Client>,
    containers: Containers,
    /// As last seen.
    pods: Vec<Value>,
    plane: ControlPlane,
    folder: Scratch,
    binary: PathBuf,
}

pub fn run(host: &Path, plugins: &Path) -> Result<()> {
    let mut demo = Demo::start(host, plugins)?;
    let told = narrate(&mut demo);
    let log = fs::read_to_string(demo.folder.join("trimtab.log"))?;
    told.with_context(|| {
        let status = demo.plane.ask(&["get", "valkey/cache", "-o", "jsonpath={.status}"]).unwrap_or_default();
        let servers = PODS.map(|pod| demo.replication(pod).lines().take(8).collect::<Vec<_>>().join(" ")).join("\n");
        let log = &log[log.floor_char_boundary(log.len().saturating_sub(5000))..];
        format!("the status is {status}\nthe servers say:\n{servers}\nthe host's log ends:\n{log}\n")
    })
}

fn narrate(demo: &mut Demo) -> Result<()> {
    let first = demo.await_ready()?;
    let [lagging, ahead] = others(first)?;

    step(&format!(
        "{lagging} falls behind, and the primary is killed. So is the host, after each action that it sends."
    ));
    demo.containers.signal(lagging, Signal::STOP)?;
    // Otherwise the kernel would keep for it what it misses.
    demo.client.connect(&demo.address(first))?.ask("CLIENT KILL TYPE replica")?;
    demo.await_writes()?;
    demo.host = None;
    demo.containers.kill(first)?;
    demo.containers.signal(lagging, Signal::CONT)?;
    let kills = demo.interrupt_failover(ahead)?;
    ensure!(kills > 0, "the failover was not interrupted");
    println!("  ok: {ahead}, the most advanced replica, is the primary; the host was killed {kills} times on the way");
    demo.check_writes()?;

    step(&format!("{first} returns with its volume. It takes no write, and follows the new primary."));
    demo.containers.restart(first)?;
    demo.expect_no_write(first)?;
    ensure!(demo.await_ready()? == ahead, "the primary has changed");

    step(&format!("{ahead} hangs, and another takes over. It then wakes, and still takes itself for the primary."));
    demo.containers.signal(ahead, Signal::STOP)?;
    demo.until("a failover", |demo| Ok(demo.primary().filter(|primary| *primary != ahead)))?;
    demo.check_writes()?;
    demo.host = None;
    demo.containers.signal(ahead, Signal::CONT)?;
    demo.expect_no_write(ahead)?;
    demo.start_host()?;
    let primary = demo.await_ready()?;

    step("A new image. The pods are evicted one at a time, and the primary last.");
    let patch = serde_json::json!({"spec": {"image": NEXT_IMAGE}}).to_string();
    change(&demo.plane, &["patch", "valkey/cache", "--type=merge", "-p", &patch])?;
    let order = demo.watch_upgrade()?;
    ensure!(order.last() == Some(&primary), "{primary} was the primary, and the order was {order:?}");
    println!("  ok: the order was {}", order.join(", "));
    let primary = demo.await_ready()?;

    step("All three servers are killed at once, and return.");
    PODS.iter().try_for_each(|pod| demo.containers.kill(pod))?;
    PODS.iter().try_for_each(|pod| demo.containers.restart(pod))?;
    ensure!(demo.await_ready()? == primary, "only the last primary is sure to have every write");
    println!("\nEvery step held.");
    Ok(())
}

fn others(primary: &str) -> Result<[&'static str; 2]> {
    Vec::from_iter(PODS.into_iter().filter(|pod| *pod != primary)).try_into().ok().context("no such primary")
}

impl Demo {
    fn start(binary: &Path, plugins: &Path) -> Result<Self> {
        let (example, server) = (workspace_root()?.join("examples/valkey"), valkey_server()?);
        let (plane, folder) = (start_cluster(&example, "valkeys")?, Scratch::new()?);
        let containers = Containers::new(&plane, PODS.len(), move |address, volume, arguments| {
            let mut command = Command::new(&server);
            command.args(
                arguments.iter().skip(1).map(|one| if one == "/data" { volume.as_os_str() } else { one.as_ref() }),
            );
            command.args(["--bind", address]);
            command
        })?;
        let reconciler = fs::read_to_string(example.join("reconciler.yaml"))?;
        fs::write(folder.join("reconciler.yaml"), reconciler.replace("../../target/plugins/", ""))?;
        fs::copy(plugins.join("valkey.wasm"), folder.join("valkey.wasm"))?;
        let host = Some(start_host(binary, &plane, &folder)?);

        step("Create a Valkey. Each pod gets a real server, and a client writes through the Service from now on.");
        change(&plane, &["apply", "-f", &example.join("parent.yaml").display().to_string()])?;
        let template = "go-template={{.data.password | base64decode}}";
        let client =
            Client::start(wait_for("the password", || Ok(plane.ask(&["get", "secret/cache", "-o", template]).ok()))?);
        Ok(Self { host, client, containers, pods: Vec::new(), plane, folder, binary: binary.into() })
    }

    fn start_host(&mut self) -> Result<()> {
        start_host(&self.binary, &self.plane, &self.folder).map(|host| self.host = Some(host))
    }

    /// Keeps the containers and the Service going while it waits.
    fn until<T>(&mut self, what: &str, mut check: impl FnMut(&mut Self) -> Result<Option<T>>) -> Result<T> {
        wait_for(what, || {
            self.pods = self.containers.sync(&self.plane)?;
            let labelled = self.pods.iter().filter(|pod| pod["metadata"]["labels"][ROLE] == "primary").count();
            ensure!(labelled <= 1, "{labelled} pods are labelled as the primary");
            self.client.lead_to(&self.primary().map(|primary| self.address(primary)).unwrap_or_default());
            check(self)
        })
    }

    fn pod(&self, name: &str) -> &Value {
        self.pods.iter().find(|pod| pod["metadata"]["name"] == name).unwrap_or(&Value::Null)
    }

    fn address(&self, pod: &str) -> String {
        self.pod(pod)["status"]["podIP"].as_str().unwrap_or_default().into()
    }

    fn primary(&self) -> Option<&'static str> {
        PODS.into_iter().find(|pod| self.pod(pod)["metadata"]["labels"][ROLE] == "primary")
    }

    fn replication(&self, pod: &str) -> String {
        self.client
            .connect(&self.address(pod))
            .and_then(|mut server| server.ask("INFO replication"))
            .unwrap_or_default()
    }

    /// Returns the primary.
    fn await_ready(&mut self) -> Result<&'static str> {
        let primary = self.until("a primary with two replicas", |demo| {
            let Some(primary) = demo.primary() else { return Ok(None) };
            if demo.replication(primary).matches("state=online").count() != 2 {
                return Ok(None);
            }
            let ready = r#"jsonpath={.status.conditions[?(@.type=="Ready")].status} {.status.primary}"#;
            Ok((demo.plane.ask(&["get", "valkey/cache", "-o", ready])? == format!("True {primary}")).then_some(primary))
        })?;
        println!("  ok: the Valkey is Ready, and {primary} is the primary of two replicas");
        self.check_writes().map(|()| primary)
    }

    fn await_writes(&mut self) -> Result<()> {
        let before = self.client.confirmed().len();
        self.until("confirmed writes", |demo| Ok((demo.client.confirmed().len() > before + 10).then_some(())))
    }

    fn check_writes(&mut self) -> Result<()> {
        self.await_writes()?;
        let (confirmed, primary) = (self.client.confirmed(), self.primary().context("there is no primary")?);
        let stored = self.client.connect(&self.address(primary))?.ask("GET numbers")?;
        let stored: BTreeSet<usize> = stored.split_terminator(',').map(str::parse).collect::<Result<_, _>>()?;
        let lost = Vec::from_iter(confirmed.iter().filter(|number| !stored.contains(number)));
        ensure!(lost.is_empty(), "{primary} lacks the confirmed writes {lost:?}");
        println!("  ok: {primary} has all {} confirmed writes", confirmed.len());
        Ok(())
    }

    fn expect_no_write(&mut self, pod: &str) -> Result<()> {
        let mut server = self.until("the server", |demo| Ok(demo.client.connect(&demo.address(pod)).ok()))?;
        ensure!(!self.client.write(&mut server), "{pod} has confirmed a write");
        println!("  ok: {pod} confirms no write");
        Ok(())
    }

    /// Starts the host again and again until the successor has a replica, and returns how often it was killed.
    fn interrupt_failover(&mut self, successor: &'static str) -> Result<usize> {
        let log = self.folder.join("trimtab.log");
        let actions = || fs::read_to_string(&log).unwrap_or_default().matches(ACTION).count();
        let (start, mut kills) = (actions(), 0);
        // Two replicas stop following, and one is promoted.
        while actions() < start + 3 {
            let before = actions();
            self.start_host()?;
            wait_for("an action", || {
                let is_sent = |_| {
                    std::thread::sleep(std::time::Duration::from_millis(1));
                    actions() > before
                };
                Ok((0..5000).any(is_sent).then_some(()))
            })?;
            (self.host, kills) = (None, kills + 1);
        }
        self.start_host()?;
        let is_over =
            |demo: &mut Self| demo.primary().filter(|primary| demo.replication(primary).contains("state=online"));
        let primary = self.until("the failover", |demo| Ok(is_over(demo)))?;
        ensure!(primary == successor, "{primary} was promoted, and {successor} was ahead of it");
        Ok(kills)
    }

    /// Returns the pods in the order in which they went.
    fn watch_upgrade(&mut self) -> Result<Vec<&'static str>> {
        let (uids, mut order) = (PODS.map(|pod| self.pod(pod)["metadata"]["uid"].clone()), Vec::new());
        self.until("the upgrade", |demo| {
            let is_going = |pod: &str| demo.pod(pod)["metadata"]["deletionTimestamp"].is_string();
            for (pod, uid) in PODS.into_iter().zip(&uids) {
                if !order.contains(&pod) && (is_going(pod) || demo.pod(pod)["metadata"]["uid"] != *uid) {
                    order.push(pod);
                }
            }
            let away = PODS.into_iter().filter(|pod| is_going(pod) || demo.address(pod).is_empty()).count();
            ensure!(away <= 1, "{away} pods are away at once");
            let is_new = |pod| demo.pod(pod)["spec"]["containers"][0]["image"] == NEXT_IMAGE;
            Ok(PODS.into_iter().all(is_new).then_some(()))
        })?;
        Ok(order)
    }
}
