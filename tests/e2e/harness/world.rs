//! One test's namespace, files and host.

use std::io::{Read, Write};
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use serde_json::{Value, json};
use trimtab_plan::Object;
use trimtab_testbed::{Process, Scratch, Signal};

use super::relay::Relay;
use super::{Api, Finish, PATIENCE, edited, eventually, patiently, plugin, read, require, yaml};

/// Objects go by `Kind/name` or `Kind/namespace/name`. In any text, `$ns` is the namespace.
pub struct World {
    pub api: &'static Api,
    pub namespace: String,
    pub relay: Relay,
    host: Mutex<Option<Process>>,
    folder: Scratch,
}

pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl World {
    pub fn new() -> Self {
        Self::on(Api::bare())
    }

    pub fn on(api: &'static Api) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let namespace = format!("w{:03}", COUNT.fetch_add(1, Ordering::Relaxed));
        api.create_namespace(&namespace);
        api.create_namespace(&format!("{namespace}-other"));
        Self::within(api, namespace)
    }

    /// For another host in the same namespace, with a relay and a folder of its own.
    pub fn twin(&self) -> Self {
        let twin = Self::within(self.api, self.namespace.clone());
        let _ = std::fs::copy(self.path("reconciler.yaml"), twin.path("reconciler.yaml"));
        twin
    }

    fn within(api: &'static Api, namespace: String) -> Self {
        let world = Self {
            api,
            relay: Relay::start(api, &namespace),
            namespace,
            host: Mutex::default(),
            folder: Scratch::new().unwrap(),
        };
        world.act_as(None);
        world
    }

    /// The user that the host runs as. By default an administrator.
    pub fn act_as(&self, user: Option<&str>) {
        let kubeconfig = json!({
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": self.namespace}}],
            "clusters": [{"name": "test", "cluster": {"server": self.relay.url()}}],
            "users": [{"name": "test", "user": {"as": user}}],
        });
        self.write("kubeconfig", kubeconfig.to_string());
    }

    pub fn yaml(&self, text: &str) -> Value {
        yaml(&text.replace("$ns", &self.namespace))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    /// A Reconciler named `$ns` for the plugin's usual kind in this namespace, with edits to its spec.
    pub fn reconciler(&self, plugin_name: &str, edits: &str) -> Value {
        let (api_version, kind) = if plugin_name == "probe" {
            ("cases.trimtab.dev/v1", "Probe")
        } else {
            ("examples.trimtab.dev/v1", "Bundle")
        };
        let spec = json!({
            "resource": {"apiVersion": api_version, "kind": kind, "namespaces": [self.namespace]},
            "plugin": {"file": plugin(plugin_name)},
            "dependents": [{"apiVersion": "v1", "kind": "ConfigMap"}],
        });
        let spec = edited(&spec, &self.yaml(edits));
        json!({"apiVersion": "trimtab.dev/v1", "kind": "Reconciler", "metadata": {"name": self.namespace}, "spec": spec})
    }

    pub fn renamed(&self, mut reconciler: Value, suffix: &str) -> Value {
        reconciler["metadata"]["name"] = format!("{}-{suffix}", self.namespace).into();
        reconciler
    }

    pub fn configure(&self, reconcilers: &[Value]) {
        self.write("reconciler.yaml", reconcilers.iter().map(|one| format!("---\n{one}\n")).collect::<String>());
    }

    pub fn run(&self, plugin_name: &str, edits: &str) {
        self.configure(&[self.reconciler(plugin_name, edits)]);
        self.start();
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_trimtab"));
        command
            .args(arguments.iter().map(|argument| argument.replace("$ns", &self.namespace)))
            .current_dir(self.path(""));
        command
            .env("KUBECONFIG", self.path("kubeconfig"))
            .env("NO_PROXY", "127.0.0.1")
            .env("DOCKER_CONFIG", self.path("docker"));
        command
            .env("TRIMTAB_CACHE_DIR", PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("cache"))
            // It would reach the other tests on the server.
            .env("TRIMTAB_SKIP_RETENTION_POLICY", "true")
            .env_remove("TRIMTAB_PREVIEW");
        command
    }

    pub fn trimtab(&self, arguments: &[&str]) -> Output {
        let output = self.command(arguments).finish();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Output { code: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    pub fn start(&self) {
        self.spawn(&mut self.command(&["run", "-f", "reconciler.yaml", "--listen=127.0.0.1:0", "--log-level=debug"]));
    }

    pub fn spawn(&self, command: &mut Command) {
        self.kill();
        self.write("host.log", self.log().replace("listening on ", "listened on "));
        *self.host.lock() = Some(Process::spawn(command, &self.path("host.log")).unwrap());
    }

    pub fn kill(&self) {
        self.host.lock().take();
    }

    pub fn with_host<T>(&self, action: impl FnOnce(&mut Process) -> T) -> T {
        action(self.host.lock().as_mut().unwrap())
    }

    pub fn signal(&self, signal: Signal) {
        self.with_host(|host| host.signal(signal).unwrap());
    }

    pub fn exit_code(&self) -> Option<i32> {
        eventually(|| self.with_host(|host| host.exited().unwrap()).ok_or("the host still runs".into())).code()
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.path("host.log")).unwrap_or_default()
    }

    pub fn times_logged(&self, words: &str) -> usize {
        self.log().matches(&words.replace("$ns", &self.namespace)).count()
    }

    #[track_caller]
    pub fn await_log(&self, words: &str, times: usize) {
        self.until(|| require(self.times_logged(words) >= times, || format!("the log lacks {words:?} {times} times")));
    }

    /// The same for what may take a build.
    #[track_caller]
    pub fn await_log_patiently(&self, words: &str, times: usize) {
        patiently(|| {
            let exited = self.with_host(|host| host.exited().unwrap());
            require(self.times_logged(words) >= times, || format!("the log lacks {words:?} {times} times"))
                .inspect_err(|complaint| assert!(exited.is_none(), "the host has exited, and {complaint}"))
        });
    }

    /// Like `eventually`, but it gives up when the host does.
    #[track_caller]
    pub fn until<T>(&self, mut check: impl FnMut() -> Result<T, String>) -> T {
        eventually(|| {
            let exited = self.host.lock().as_mut().and_then(|host| host.exited().unwrap());
            check().inspect_err(|complaint| assert!(exited.is_none(), "the host has exited, and {complaint}"))
        })
    }

    /// That of the host's probes and metrics.
    pub fn address(&self) -> String {
        self.await_log("listening on ", 1);
        self.log().rsplit("listening on ").next().and_then(|rest| rest.split(['\n', '"']).next()).unwrap().into()
    }

    /// The host's whole answer to a GET.
    pub fn http(&self, path: &str) -> String {
        let (mut stream, mut answer) = (std::net::TcpStream::connect(self.address()).unwrap(), String::new());
        write!(stream, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
        stream.set_read_timeout(Some(*PATIENCE)).unwrap();
        stream.read_to_string(&mut answer).unwrap();
        answer
    }

    /// The sum of the samples of a metric whose labels contain `label`.
    pub fn metric(&self, name: &str, label: &str) -> f64 {
        let text = self.http("/metrics");
        let samples = text.lines().filter(|line| {
            line.split(['{', ' ']).next().is_some_and(|found| found.trim_start_matches("trimtab_") == name)
                && line.contains(label)
        });
        samples.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    }

    pub fn url(&self, object: &str) -> String {
        match object.replace("$ns", &self.namespace).split('/').collect::<Vec<_>>()[..] {
            [kind, name] => self.api.url(kind, &self.namespace, name),
            [kind, namespace, name] => self.api.url(kind, namespace, name),
            _ => panic!("{object} is not Kind/name"),
        }
    }

    pub fn get(&self, object: &str) -> Value {
        self.api.get(&self.url(object))
    }

    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        self.create_as("someone", object)
    }

    #[track_caller]
    pub fn create_as(&self, manager: &str, object: &Value) -> Value {
        let namespace = object.metadata()["namespace"].as_str().unwrap_or(&self.namespace);
        self.api.must(
            "POST",
            &format!("{}?fieldManager={manager}", self.api.url(object["kind"].text(), namespace, "")),
            object,
        )
    }

    /// Creates an object of the given name, with edits.
    #[track_caller]
    pub fn add(&self, object: &str, edits: &str) {
        let url = self.url(object);
        let (collection, name) = url.rsplit_once('/').unwrap();
        let version: Vec<_> = url.split('/').skip(2).take(if url.starts_with("/apis") { 2 } else { 1 }).collect();
        let blank =
            json!({"apiVersion": version.join("/"), "kind": object.split('/').next(), "metadata": {"name": name}});
        self.api.must("POST", &format!("{collection}?fieldManager=someone"), &edited(&blank, &self.yaml(edits)));
    }

    #[track_caller]
    pub fn set(&self, object: &str, edits: &str) {
        self.set_as("someone", object, &self.yaml(edits));
    }

    #[track_caller]
    pub fn set_as(&self, manager: &str, object: &str, edits: &Value) {
        self.api.update(&self.url(object), manager, |live| edited(live, edits));
    }

    #[track_caller]
    pub fn delete(&self, object: &str) {
        self.api.must("DELETE", &format!("{}?propagationPolicy=Background", self.url(object)), &Value::Null);
    }

    /// Whether the object has these values by path, or for null, is absent.
    pub fn check(&self, object: &str, wanted: &Value) -> Result<Value, String> {
        let live = self.get(object);
        require(live.is_null() == wanted.is_null(), || {
            format!("{object} is {}", if live.is_null() { "missing" } else { "still there" })
        })?;
        for (path, value) in wanted.members() {
            require(read(&live, path) == value, || {
                format!("{object} {path}: wanted {value}, found {}", read(&live, path))
            })?;
        }
        Ok(live)
    }

    #[track_caller]
    pub fn expect(&self, object: &str, wanted: &str) -> Value {
        let wanted = self.yaml(wanted);
        self.until(|| self.check(object, &wanted))
    }

    /// The `Synced` condition, if it speaks of the parent's present generation.
    pub fn synced(&self, parent: &str) -> Result<Value, String> {
        let live = self.get(parent);
        let synced = read(&live, "status.conditions[type=Synced]");
        let current = !synced.is_null() && synced["observedGeneration"] == live.metadata()["generation"];
        require(current, || format!("Synced on {parent} is not current: {synced}")).map(|()| synced.clone())
    }

    pub fn check_reason(&self, parent: &str, reason: &str, words: &[&str]) -> Result<(), String> {
        let synced = self.synced(parent)?;
        let says = words.iter().all(|word| synced["message"].text().contains(&word.replace("$ns", &self.namespace)));
        let holds = synced["reason"] == reason && (synced["status"] == "True") == (reason == "Synced") && says;
        require(holds, || format!("{parent}: wanted {reason} saying {words:?}, found {synced}"))
    }

    #[track_caller]
    pub fn expect_reason(&self, parent: &str, reason: &str, words: &[&str]) {
        self.until(|| self.check_reason(parent, reason, words));
    }

    /// Makes the host reconcile the parent once more, and waits until it has.
    #[track_caller]
    pub fn reconcile_again(&self, parent: &str) {
        let bump =
            |live: &Value| edited(live, &json!({"spec.revision": live["spec"]["revision"].as_u64().unwrap_or(0) + 1}));
        self.api.update(&self.url(parent), "user", bump);
        self.until(|| self.synced(parent));
    }

    /// `Type Reason: message`
    pub fn events(&self) -> Vec<String> {
        let told =
            |event: &Value| format!("{} {}: {}", event["type"].text(), event["reason"].text(), event["message"].text());
        self.get("Event/")["items"].items().iter().map(told).collect()
    }

    #[track_caller]
    pub fn expect_event(&self, words: &[&str]) {
        let says = |event: &String| words.iter().all(|word| event.contains(&word.replace("$ns", &self.namespace)));
        self.until(|| {
            require(self.events().iter().any(says), || format!("no Event says {words:?}: {:?}", self.events()))
        });
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            let tail: Vec<&str> = log.lines().rev().take(25).collect();
            eprintln!("the end of the host's log:\n{}", tail.into_iter().rev().collect::<Vec<_>>().join("\n"));
        }
    }
}
