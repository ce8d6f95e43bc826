//! Ports of pods and Services, and commands in pods: directly, and through the API server and kwok's kubelet.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::{Value, json};
use trimtab_plan::Object;
use trimtab_testbed::{allow_commands, forward_ports};

use super::{Recorder, expect_answers};
use crate::harness::{Identity, Private, World, edited, require};

const SPEC: &str = "
dependents: [{apiVersion: apps/v1, kind: Deployment}, {apiVersion: v1, kind: Service}, {apiVersion: v1, kind: Pod}]
external.endpoints:
- {name: http, pods: {port: 8080}}
- {name: tcp, pods: {port: 7000, protocol: TCP}}
- {name: service, services: {port: 80}}
- {name: https, services: {port: 443, protocol: HTTPS}, auth: {parentSecret: {nameFieldPath: .spec.secret}}}
- name: shell
  commands:
  - {name: greet, command: [echo, 'a b;', $HOME], readOnly: true}
  - {name: shout, command: [sh, -c, 'head -c 3 | tr a-z A-Z; echo oops >&2'], stdin: true}
";
const OBJECTS: &str = "
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: app}
  spec:
    selector: {matchLabels: {app: a}}
    template:
      metadata: {labels: {app: a}}
      spec: {containers: [{name: app, image: app, ports: [{name: web, containerPort: 8080}]}]}
- apiVersion: v1
  kind: Service
  metadata: {name: own}
  spec: {selector: {app: a}, ports: [{name: a, port: 80, targetPort: web}, {name: b, port: 443, targetPort: 8443}]}
- {apiVersion: v1, kind: Service, metadata: {name: steered}, spec: {selector: {app: b}, ports: [{port: 80, targetPort: 8080}]}}
- {apiVersion: v1, kind: Service, metadata: {name: alias}, spec: {type: ExternalName, externalName: localhost, ports: [{port: 80}]}}
- {apiVersion: v1, kind: Pod, metadata: {name: on-node}, spec: {hostNetwork: true, containers: [{name: a, image: a}]}}
";

fn running_pod(world: &World, selector: &str) -> Value {
    let pod = world.until(|| {
        let pod = world.api.get(&format!("{}?labelSelector={selector}", world.url("Pod/")))["items"][0].clone();
        require(pod["status"]["phase"] == "Running", || format!("no pod with {selector} runs")).map(|()| pod)
    });
    forward_ports(&world.api.plane, &pod, &[7000, 8080, 8443]).unwrap();
    allow_commands(&world.api.plane, &pod).unwrap();
    pod
}

/// Answers each line with its number in the connection.
fn count_lines(address: String) {
    let listener = TcpListener::bind(address).unwrap();
    let count = |stream: TcpStream| {
        for (number, line) in (1..).zip(BufReader::new(&stream).lines().map_while(Result::ok)) {
            let _ = writeln!(&stream, "{number} {line}");
        }
    };
    std::thread::spawn(move || {
        listener.incoming().flatten().for_each(|one| drop(std::thread::spawn(move || count(one))))
    });
}

/// With the printed rights. The relay cannot carry WebSockets, so the host goes to the server itself.
fn start(world: &World, is_in_cluster: bool) {
    let mut kubeconfig = crate::harness::yaml(&std::fs::read_to_string(world.api.plane.kubeconfig()).unwrap());
    kubeconfig["contexts"][0]["context"]["namespace"] = world.namespace.clone().into();
    let mut command = world.command(&["run", "-f", "reconciler.yaml", "--preview=PodExec"]);
    if is_in_cluster {
        kubeconfig["users"][0]["user"]["as"] = format!("system:serviceaccount:{0}:{0}", world.namespace).into();
        command.env("KUBERNETES_SERVICE_HOST", "127.0.0.1");
    }
    let path = world.api.plane.path("host-kubeconfig");
    std::fs::write(&path, kubeconfig.to_string()).unwrap();
    world.spawn(command.env("KUBECONFIG", path));
}

#[test]
fn only_what_descends_from_the_parent_is_reached() {
    let cluster = Private::with_pods();
    let world = World::on(cluster.0);
    let allowed = json!({"metadata.annotations": {"trimtab.dev/preview-allowed": "true"}});
    world.configure(&[edited(&world.reconciler("probe", SPEC), &allowed)]);
    let rights = world.trimtab(&["manifests", "-f", "reconciler.yaml", "--name=$ns", "-n", "$ns"]);
    assert!(rights.code == 0 && !rights.stdout.contains("portforward"), "{}{}", rights.stdout, rights.stderr);
    world.write("rights.yaml", rights.stdout);
    world.api.plane.ask(&["apply", "-f", &world.path("rights.yaml").display().to_string()]).unwrap();

    let (server, client) = (Identity::named(&format!("own.{}.svc", world.namespace)), Identity::named("client"));
    let keys =
        json!({"ca.crt": server.pem(), "tls.crt": client.pem(), "tls.key": client.key(), "token": "parents-own"});
    world.add("Secret/keys", &json!({"stringData": keys}).to_string());
    world.add("Pod/foreign", "{metadata.labels: {app: b}, spec.containers: [{name: a, image: a}]}");
    world.add("Probe/p", &json!({"spec": {"objects": world.yaml(OBJECTS), "secret": "keys"}}).to_string());
    start(&world, true);
    let (own, foreign) = (running_pod(&world, "app=a"), running_pod(&world, "app=b"));
    world.expect("Pod/on-node", "status.phase: Running");
    let at = |pod: &Value, port: u16| format!("{}:{port}", pod["status"]["podIP"].text());
    let (_plain, stranger) = (Recorder::at(&at(&own, 8080), None), Recorder::at(&at(&foreign, 8080), None));
    let tls = Recorder::at(&at(&own, 8443), Some(server.acceptor(Some(&client))));
    count_lines(at(&own, 7000));

    for is_in_cluster in [true, false] {
        start(&world, is_in_cluster);
        let (pod, path) = (own.metadata()["name"].text(), format!("/{is_in_cluster}"));
        let (get, found) = (format!("http: GET {path}"), format!("200 {path}"));
        expect_answers(
            &world,
            "Probe/p",
            &[
                (&format!("{{to: http, at: {pod}, {get}}}"), &found),
                (&format!("{{to: service, at: own, {get}}}"), &found),
                (&format!("{{to: https, at: $ns/own, {get}}}"), &found),
                (&format!(r#"{{to: tcp, at: {pod}, write: "a\n"}}"#), "1 a\n"),
                (&format!(r#"{{to: tcp, at: {pod}, write: "b\n", act: true}}"#), "2 b\n"),
                (&format!("{{to: shell, at: {pod}, run: greet}}"), "0 a b; $HOME\n"),
                (&format!("{{to: shell, at: {pod}, run: shout, stdin: abc, act: true}}"), "0 ABCoops\n"),
                (&format!("{{to: shell, at: {pod}, run: shout}}"), "NotGranted"),
                (&format!("{{to: shell, at: {pod}, run: greet, stdin: x}}"), "NotGranted"),
                (&format!("{{to: shell, at: {pod}, run: sh, act: true}}"), "NotGranted"),
                (&format!("{{to: http, at: {pod}, write: PUT}}"), "NotGranted"),
                ("{to: shell, at: foreign, run: greet}", "NotGranted"),
                ("{to: http, at: foreign, http: GET /}", "NotGranted"),
                ("{to: http, at: on-node, http: GET /}", "NotGranted"),
                ("{to: http, at: $ns-other/missing, http: GET /}", "NotGranted"),
                ("{to: http, at: ../foreign, http: GET /}", "NotGranted"),
                ("{to: http, at: missing, http: GET /}", "Unreachable"),
                ("{to: service, at: steered, http: GET /}", "Unreachable"),
                ("{to: service, at: alias, http: GET /}", "NotGranted"),
                ("{to: service, at: default/kubernetes, http: GET /}", "NotGranted"),
            ],
        );
        assert!(tls.count(&format!("GET {path} Bearer parents-own")) > 0);
    }
    assert!(stranger.heard().is_empty());

    // From outside it has used no pod's address, so without the kubelet's help it gets nowhere.
    forward_ports(&world.api.plane, &own, &[7000]).unwrap();
    let request = format!("{{to: http, at: {}, http: GET /}}", own.metadata()["name"].text());
    expect_answers(&world, "Probe/p", &[(&request, "Unreachable")]);
}
