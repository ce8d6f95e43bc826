//! The control planes that the tests share, and a blocking client for them.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::sync::LazyLock;

use http::{Request, Response};
use kube::client::Body;
use kube::config::{KubeConfigOptions, Kubeconfig};
use parking_lot::Mutex;
use serde_json::{Value, json};
use trimtab_plan::Object;
use trimtab_testbed::{ControlPlane, Scratch};

use super::{Finish, PATIENCE, documents, eventually, in_time, require};

pub struct Api {
    pub plane: ControlPlane,
    client: kube::Client,
    /// By kind: the API version, the plural, and whether it is namespaced.
    kinds: Mutex<HashMap<String, (String, String, bool)>>,
}

/// A control plane of one test's own, with a garbage collector. It stops with this.
pub struct Private(pub &'static Api);

impl Private {
    /// With no CRD.
    pub fn start(server_flags: &[&str]) -> Self {
        Self::collecting(Api::on(trimtab_testbed::control_plane(server_flags).unwrap()))
    }

    /// With the usual CRDs, and pods that become ready unless an image has `broken` in its name.
    pub fn with_pods() -> Self {
        Self::collecting(Api::on(trimtab_testbed::control_plane_with_pods().unwrap()).with_crds())
    }

    fn collecting(api: Api) -> Self {
        Self(Box::leak(Box::new(Api { plane: api.plane.with_controllers().unwrap(), ..api })))
    }

    pub fn back_up(&self) -> Scratch {
        let backup = Scratch::new().unwrap();
        self.0.plane.while_stopped(|data| copy_folder(data, &backup.join("etcd"))).unwrap();
        backup
    }

    pub fn restore(&self, backup: &Scratch) {
        let restore = |data: &Path| {
            std::fs::remove_dir_all(data).unwrap();
            copy_folder(&backup.join("etcd"), data);
        };
        self.0.plane.while_stopped(restore).unwrap();
    }
}

fn copy_folder(from: &Path, to: &Path) {
    trimtab_testbed::run(std::process::Command::new("cp").arg("-a").args([from, to])).unwrap();
}

impl Drop for Private {
    fn drop(&mut self) {
        self.0.plane.stop();
    }
}

impl Api {
    /// With no garbage collector, so that an owner reference may name anything.
    pub fn bare() -> &'static Self {
        static BARE: LazyLock<Api> = LazyLock::new(Api::start);
        &BARE
    }

    pub fn collecting() -> &'static Self {
        static COLLECTING: LazyLock<Api> = LazyLock::new(|| {
            let api = Api::start();
            Api { plane: api.plane.with_controllers().unwrap(), ..api }
        });
        &COLLECTING
    }

    fn on(plane: ControlPlane) -> Self {
        let client = in_time(async {
            let kubeconfig = Kubeconfig::read_from(plane.kubeconfig()).unwrap();
            let mut config =
                kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.unwrap();
            (config.proxy_url, config.default_retry) = (None, false);
            config.try_into().unwrap()
        });
        Self { plane, client, kinds: Mutex::default() }
    }

    fn start() -> Self {
        Self::on(trimtab_testbed::control_plane(&[]).unwrap()).with_crds()
    }

    fn with_crds(self) -> Self {
        let crds = [
            "tests/cases/crds.yaml",
            "tests/cases/open-crds.yaml",
            "examples/webapp/crd.yaml",
            "examples/iam-role/crd.yaml",
            "examples/rest-api/crd.yaml",
            "examples/secret-sync/crd.yaml",
            "examples/database/crd.yaml",
        ];
        crds.into_iter().flat_map(documents).for_each(|crd| self.install(&crd));
        let manifests = std::process::Command::new(env!("CARGO_BIN_EXE_trimtab")).arg("manifests").finish();
        let printed: Vec<Value> = serde_saphyr::from_str_multiple(str::from_utf8(&manifests.stdout).unwrap()).unwrap();
        self.install(&printed[0]);
        self
    }

    /// Applies a CRD, and waits until its kind is served and has a schema.
    pub fn install(&self, crd: &Value) {
        let url = self.url("CustomResourceDefinition", "", crd.metadata()["name"].text());
        self.must("APPLY", &format!("{url}?fieldManager=tests&force=true"), crd);
        let (spec, kind) = (&crd["spec"], crd["spec"]["names"]["kind"].text());
        let schema = format!("/openapi/v3/apis/{}/{}", spec["group"].text(), spec["versions"][0]["name"].text());
        eventually(|| {
            require(self.get(&schema).to_string().contains(&format!(".{kind}\"")), || format!("{kind} has no schema"))
        });
        self.url(kind, "", "");
    }

    pub async fn forward(&self, request: Request<Body>) -> kube::Result<Response<Body>> {
        self.client.send(request).await
    }

    /// A request to etcd's JSON gateway.
    pub fn etcd(&self, path: &str, body: &Value) -> Value {
        let url = self.plane.etcd_url();
        let (mut stream, mut answer) = (TcpStream::connect(url.trim_start_matches("http://")).unwrap(), String::new());
        write!(stream, "POST /v3/{path} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.to_string().len()).unwrap();
        stream.set_read_timeout(Some(*PATIENCE)).unwrap();
        stream.read_to_string(&mut answer).unwrap();
        assert!(answer.contains(" 200 OK"), "{answer}");
        serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).unwrap()
    }

    /// `APPLY` and `PATCH` are the two kinds of patch. The status is 0 if there is no answer.
    pub fn call(&self, method: &str, url: &str, body: &Value) -> (u16, Value) {
        let (method, content_type) = match method {
            "APPLY" => ("PATCH", "application/apply-patch+yaml"),
            "PATCH" => ("PATCH", "application/merge-patch+json"),
            method => (method, "application/json"),
        };
        let accept = if matches!(url, "/api" | "/apis") {
            "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
        } else {
            "application/json"
        };
        let body = if body.is_null() { Vec::new() } else { body.to_string().into() };
        let request =
            Request::builder().method(method).uri(url).header("Content-Type", content_type).header("Accept", accept);
        let answered = in_time(async {
            let response = self.forward(request.body(body.into()).unwrap()).await?;
            let status = response.status().as_u16();
            kube::Result::Ok((
                status,
                serde_json::from_slice(&response.into_body().collect_bytes().await?).unwrap_or_default(),
            ))
        });
        answered.unwrap_or_else(|error: kube::Error| (0, json!({"message": error.to_string()})))
    }

    #[track_caller]
    pub fn must(&self, method: &str, url: &str, body: &Value) -> Value {
        let (status, answer) = self.call(method, url, body);
        assert!(status < 300, "{method} {url}: {status} {}", answer["message"]);
        answer
    }

    /// Null if there is no such object.
    pub fn get(&self, url: &str) -> Value {
        let (status, answer) = self.call("GET", url, &Value::Null);
        assert!(matches!(status, 200 | 404), "GET {url}: {status} {answer}");
        if status == 200 { answer } else { Value::Null }
    }

    #[track_caller]
    pub fn update(&self, url: &str, manager: &str, change: impl Fn(&Value) -> Value) {
        let (status, answer) = eventually(|| {
            let (status, answer) = self.call("PUT", &format!("{url}?fieldManager={manager}"), &change(&self.get(url)));
            require(status != 409, || format!("PUT {url} keeps meeting a conflict")).map(|()| (status, answer))
        });
        assert!(status < 300, "PUT {url}: {status} {}", answer["message"]);
    }

    /// In the kind's preferred version. With no name, the collection.
    pub fn url(&self, kind: &str, namespace: &str, name: &str) -> String {
        let (root, plural, namespaced) = eventually(|| {
            let known = self.kinds.lock().get(kind).cloned();
            known.ok_or_else(|| self.discover()).map_err(|()| format!("{kind} is not served"))
        });
        let scope =
            if namespaced && !namespace.is_empty() { format!("/namespaces/{namespace}") } else { String::new() };
        format!("{root}{scope}/{plural}/{name}").trim_end_matches('/').to_owned()
    }

    fn discover(&self) {
        for root in ["/api", "/apis"] {
            for group in self.get(root)["items"].items() {
                for version in group["versions"].items() {
                    let root = format!("{root}/{}/{}", group.metadata()["name"].text(), version["version"].text())
                        .replace("//", "/");
                    for resource in version["resources"].items() {
                        let found =
                            (root.clone(), resource["resource"].text().to_owned(), resource["scope"] == "Namespaced");
                        self.kinds.lock().entry(resource["responseKind"]["kind"].text().to_owned()).or_insert(found);
                    }
                }
            }
        }
    }

    pub fn create_namespace(&self, name: &str) {
        self.must("POST", "/api/v1/namespaces", &json!({"metadata": {"name": name}}));
    }
}
