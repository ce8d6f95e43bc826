//! A fresh control plane for one run, and the driver's view of it.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use http_body_util::BodyExt;
use kube::client::Body;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};
use trimtab_plan::Object;
use trimtab_testbed::{ControlPlane, control_plane, wait_for, workspace_root};

pub const BUNDLES: &str = "/apis/examples.trimtab.dev/v1/bundles";
pub const CONFIG_MAPS: &str = "/api/v1/namespaces/default/configmaps";
const DRIFTED: &str = "drifted";
const PATIENCE: Duration = Duration::from_secs(300);

pub struct Cluster {
    pub plane: ControlPlane,
    pub client: Client,
}

#[derive(Clone)]
pub struct Client(pub kube::Client);

/// The events of a watch, as text.
pub struct Watch {
    client: Client,
    collection: String,
    version: String,
    body: Body,
    unread: Vec<u8>,
}

pub fn config_map(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"level": "info", "region": "north"}})
}

pub fn deployment(name: &str) -> Value {
    let container = json!({"name": "app", "image": "app:1", "ports": [{"containerPort": 8080}], "envFrom": [{"configMapRef": {"name": name}}]});
    let pod = json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name},
        "spec": {"replicas": 1, "selector": {"matchLabels": {"app": name}}, "template": pod}})
}

pub fn bundle(namespace: &str, name: &str, objects: Vec<Value>) -> Value {
    json!({"apiVersion": "examples.trimtab.dev/v1", "kind": "Bundle", "metadata": {"namespace": namespace, "name": name}, "spec": {"objects": objects}})
}

pub fn collection(object: &Value) -> String {
    let (version, namespace) = (object["apiVersion"].text(), object.metadata()["namespace"].as_str());
    let scope = namespace.map(|namespace| format!("/namespaces/{namespace}")).unwrap_or_default();
    format!(
        "/{}/{version}{scope}/{}s",
        if version == "v1" { "api" } else { "apis" },
        object["kind"].text().to_lowercase()
    )
}

impl Client {
    pub async fn send(&self, method: &str, url: &str, content_type: &str, body: &Value) -> Result<Body> {
        self.send_text(method, url, content_type, if body.is_null() { String::new() } else { body.to_string() }).await
    }

    pub async fn send_text(&self, method: &str, url: &str, content_type: &str, body: String) -> Result<Body> {
        let request = http::Request::builder()
            .method(method)
            .uri(url)
            .header("Content-Type", content_type)
            .body(body.into_bytes().into())?;
        let response = self.0.send(request).await?;
        ensure!(response.status().is_success(), "{method} {url}: {:?}", response.into_body().collect_bytes().await?);
        Ok(response.into_body())
    }

    pub async fn write(&self, method: &str, url: &str, content_type: &str, body: &Value) -> Result<()> {
        Ok(self.send(method, url, content_type, body).await?.collect_bytes().await.map(drop)?)
    }

    pub async fn get(&self, url: &str) -> Result<String> {
        Ok(String::from_utf8(self.send("GET", url, "", &Value::Null).await?.collect_bytes().await?.into())?)
    }

    /// From now on.
    pub async fn watch(&self, collection: &str) -> Result<Watch> {
        let list: Value = serde_json::from_str(&self.get(&format!("{collection}?limit=1")).await?)?;
        Watch::open(self, collection, list.resource_version()).await
    }
}

impl Cluster {
    pub async fn start() -> Result<Self> {
        let plane = control_plane(&[])?;
        plane.ask(&["create", "-f", &workspace_root()?.join("examples/bundle/crd.yaml").display().to_string()])?;
        wait_for("the CRD", || Ok(plane.ask(&["get", "--raw", "/openapi/v3/apis/examples.trimtab.dev/v1"]).ok()))?;
        // A server builds these on first use, which is no cost of whoever asks first.
        ["/openapi/v3/api/v1", "/openapi/v3/apis/apps/v1"]
            .iter()
            .try_for_each(|path| plane.ask(&["get", "--raw", path]).map(drop))?;
        let mut config = kube::Config::from_custom_kubeconfig(
            Kubeconfig::read_from(plane.kubeconfig())?,
            &KubeConfigOptions::default(),
        )
        .await?;
        config.proxy_url = None;
        Ok(Self { plane, client: Client(config.try_into()?) })
    }

    pub async fn create(&self, objects: impl Iterator<Item = Value>) -> Result<()> {
        let create = async |object| self.client.write("POST", &collection(&object), "application/json", &object).await;
        stream::iter(objects).map(create).buffer_unordered(16).try_collect().await
    }

    /// The write requests that the server has counted, to the job's kinds and to Events.
    pub async fn writes(&self) -> Result<[f64; 2]> {
        let metrics = self.client.get("/metrics").await?;
        let is_write = |line: &&str| {
            line.starts_with("apiserver_request_total{")
                && ["APPLY", "PATCH", "POST", "PUT", "DELETE"]
                    .iter()
                    .any(|verb| line.contains(&format!("verb=\"{verb}\"")))
        };
        let job = ["bundles", "shops", "deployments", "configmaps", "secrets", "services", "serviceaccounts"];
        Ok([&job[..], &["events"]].map(|resources| {
            let lines = metrics
                .lines()
                .filter(is_write)
                .filter(|line| resources.iter().any(|name| line.contains(&format!(",resource=\"{name}\""))));
            lines.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).fold(0.0, |sum, count| sum + count)
        }))
    }

    pub async fn server_cpu_seconds(&self) -> Result<f64> {
        let metrics = self.client.get("/metrics").await?;
        let seconds = metrics.lines().find_map(|line| line.strip_prefix("process_cpu_seconds_total "));
        Ok(seconds.context("the server does not tell its CPU time")?.parse()?)
    }

    /// How many objects of a collection a Bundle owns.
    pub async fn owned(&self, collection: &str) -> Result<usize> {
        Ok(self.client.get(collection).await?.matches(r#""kind":"Bundle""#).count())
    }

    /// How long the server takes to send the Bundles and their dependents, side by side and unparsed.
    pub async fn seconds_to_list(&self) -> Result<f64> {
        let started = Instant::now();
        let lists = [BUNDLES, "/api/v1/configmaps", "/apis/apps/v1/deployments"].map(|url| self.client.get(url));
        futures::future::try_join_all(lists).await.map(|_| started.elapsed().as_secs_f64())
    }

    /// For each ConfigMap in turn, the milliseconds from sending an edit until a watch shows it undone.
    pub async fn repair_times(&self, names: impl Iterator<Item = String>) -> Result<Vec<f64>> {
        let (mut watch, mut times) = (self.client.watch(CONFIG_MAPS).await?, Vec::new());
        for name in names {
            let started = Instant::now();
            self.drift(&name).await?;
            watch.await_repair(&name).await?;
            times.push(started.elapsed().as_secs_f64() * 1e3);
            // Lets an operator get over the echo of its repair.
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Ok(times)
    }

    /// Edits a ConfigMap that an operator keeps.
    pub async fn drift(&self, name: &str) -> Result<()> {
        let edit = json!({"data": {"level": DRIFTED}});
        self.client.write("PATCH", &format!("{CONFIG_MAPS}/{name}"), "application/merge-patch+json", &edit).await
    }
}

impl Watch {
    async fn open(client: &Client, collection: &str, version: &str) -> Result<Self> {
        let body =
            client.send("GET", &format!("{collection}?watch=true&resourceVersion={version}"), "", &Value::Null).await?;
        Ok(Self {
            client: client.clone(),
            collection: collection.into(),
            version: version.into(),
            body,
            unread: Vec::new(),
        })
    }

    pub async fn await_repair(&mut self, name: &str) -> Result<()> {
        let is_repair = |event: &str| event.contains(&format!(r#""name":"{name}""#)) && !event.contains(DRIFTED);
        while !is_repair(&self.next().await?) {}
        Ok(())
    }

    pub async fn next(&mut self) -> Result<String> {
        loop {
            if let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') {
                let event = String::from_utf8(self.unread.drain(..=end).collect())?;
                self.version = first_field(&event, "resourceVersion").with_context(|| event.clone())?.into();
                return Ok(event);
            }
            match tokio::time::timeout(PATIENCE, self.body.frame()).await.context("nothing happens")? {
                Some(frame) => self.unread.extend(frame?.data_ref().into_iter().flatten()),
                // The server drops a watcher that a busy machine has held up.
                None => *self = Self::open(&self.client, &self.collection, &self.version).await?,
            }
        }
    }
}

/// Parsing whole events would take CPU from the contenders.
pub fn first_field<'e>(event: &'e str, name: &str) -> Option<&'e str> {
    event.split_once(&format!(r#""{name}":""#))?.1.split('"').next()
}
