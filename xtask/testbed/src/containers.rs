//! Runs a real process for each of kwok's pods, as a container runtime would.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use trimtab_local::{ControlPlane, Process, Scratch, Signal};

use crate::kubelet::{apply, forward_ports};

/// kwok leaves the deletion of a pod with this annotation to us.
const HAS_PROCESS: &str = "testbed.trimtab.dev/process=true";

/// Makes the command for a pod's address and the folder that stands for its volume, from the container's arguments.
type Launcher = Box<dyn Fn(&str, &Path, &[String]) -> Command>;

/// For the pods of the namespace `default`, each with one container and one volume.
pub struct Containers {
    launcher: Launcher,
    /// By the pod's name.
    running: BTreeMap<String, Container>,
    folder: Scratch,
}

struct Container {
    command: Command,
    /// Absent while it is kept down.
    process: Option<Process>,
    is_stopping: bool,
}

impl Containers {
    /// Also adds this many PersistentVolumes.
    pub fn new(
        plane: &ControlPlane,
        volumes: usize,
        launcher: impl Fn(&str, &Path, &[String]) -> Command + 'static,
    ) -> Result<Self> {
        let volume = |number| {
            let spec = json!({"capacity": {"storage": "1Ti"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/unused"}});
            json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": format!("volume-{number}")}, "spec": spec})
        };
        apply(
            plane,
            &json!({"apiVersion": "v1", "kind": "List", "items": Value::from_iter((0..volumes).map(volume))}),
        )?;
        Ok(Self { launcher: Box::new(launcher), running: BTreeMap::new(), folder: Scratch::new()? })
    }

    /// Starts and stops what is due, and returns the pods as it found them. Call it over and over.
    pub fn sync(&mut self, plane: &ControlPlane) -> Result<Vec<Value>> {
        let mut list: Value =
            serde_json::from_str(&plane.ask(&["get", "--raw", "/api/v1/namespaces/default/pods"])?)?;
        let pods: Vec<Value> = serde_json::from_value(list["items"].take())?;
        for pod in &pods {
            let (name, is_deleted) = (text(&pod["metadata"]["name"]), pod["metadata"]["deletionTimestamp"].is_string());
            match self.running.get_mut(name) {
                None if !is_deleted && pod["status"]["podIP"].is_string() => self.create(plane, pod)?,
                Some(container) if is_deleted => {
                    if !container.stop()? {
                        continue;
                    }
                    self.running.remove(name);
                    // The address may go to another pod.
                    plane.ask(&["delete", "portforward", name])?;
                    plane.ask(&["delete", "pod", name, "--force", "--wait=false"])?;
                }
                _ => {}
            }
        }
        Ok(pods)
    }

    pub fn signal(&mut self, pod: &str, signal: Signal) -> Result<()> {
        self.container(pod)?.process.as_mut().context("it is down")?.signal(signal)
    }

    /// Kills the process, and keeps it down until it is restarted.
    pub fn kill(&mut self, pod: &str) -> Result<()> {
        self.container(pod).map(|container| container.process = None)
    }

    pub fn restart(&mut self, pod: &str) -> Result<()> {
        let log = self.folder.join(&format!("{pod}.log"));
        let container = self.container(pod)?;
        container.process = None;
        container.process = Some(Process::spawn(&mut container.command, &log)?);
        Ok(())
    }

    fn container(&mut self, pod: &str) -> Result<&mut Container> {
        self.running.get_mut(pod).with_context(|| format!("{pod} has no container"))
    }

    fn create(&mut self, plane: &ControlPlane, pod: &Value) -> Result<()> {
        let (name, container) = (text(&pod["metadata"]["name"]), &pod["spec"]["containers"][0]);
        let mut arguments: Vec<String> = serde_json::from_value(container["args"].clone())?;
        for variable in container["env"].as_array().into_iter().flatten() {
            let source = &variable["valueFrom"]["secretKeyRef"];
            let path = format!("jsonpath={{.data.{}}}", text(&source["key"]));
            let value = String::from_utf8(STANDARD.decode(plane.ask(&[
                "get",
                "secret",
                text(&source["name"]),
                "-o",
                &path,
            ])?)?)?;
            let reference = format!("$({})", text(&variable["name"]));
            arguments.iter_mut().for_each(|argument| *argument = argument.replace(&reference, &value));
        }
        let volume = self.folder.join(name);
        fs::create_dir_all(&volume)?;
        plane.ask(&["annotate", "pod", name, HAS_PROCESS])?;
        let command = (self.launcher)(text(&pod["status"]["podIP"]), &volume, &arguments);
        self.running.insert(name.into(), Container { command, process: None, is_stopping: false });
        self.restart(name)?;
        forward_ports(plane, pod, &[serde_json::from_value(container["ports"][0]["containerPort"].clone())?])
    }
}

impl Container {
    /// Returns whether it has ended.
    fn stop(&mut self) -> Result<bool> {
        let Some(process) = &mut self.process else { return Ok(true) };
        if !std::mem::replace(&mut self.is_stopping, true) {
            process.signal(Signal::TERM)?;
        }
        Ok(process.exited()?.is_some())
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
