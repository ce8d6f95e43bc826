//! The objects of a Database, but for its Secret.

use trimtab_sdk::{Value, json};

use crate::{Application, Spec};

pub fn claim(name: &str, spec: &Spec) -> Value {
    json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name},
        "spec": {
            "accessModes": ["ReadWriteOnce"], "storageClassName": spec.storage_class_name,
            "resources": {"requests": {"storage": spec.storage}},
        },
    })
}

pub fn server(name: &str, spec: &Spec) -> Value {
    let labels = labels(name, "database");
    let container = json!({
        "name": "postgres", "image": spec.image, "ports": [{"containerPort": 5432}],
        // A fresh volume may hold lost+found, and PostgreSQL wants an empty folder.
        "env": [password("POSTGRES_PASSWORD", name), {"name": "PGDATA", "value": "/data/postgres"}],
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
        "readinessProbe": {"exec": {"command": ["pg_isready", "--host=127.0.0.1"]}},
    });
    let pod =
        json!({"containers": [container], "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]});
    json!({
        "apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": name},
        "spec": {
            "serviceName": name, "replicas": 1, "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    })
}

pub fn service(name: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Service", "metadata": {"name": name},
        "spec": {"clusterIP": "None", "selector": labels(name, "database"), "ports": [{"name": "postgres", "port": 5432}]},
    })
}

pub fn job(name: &str, job: &str, application: &Application) -> Value {
    let container =
        json!({"name": "migrate", "image": application.image, "command": application.migrate, "env": client(name)});
    json!({
        "apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": job},
        "spec": {"template": {"spec": {"restartPolicy": "Never", "containers": [container]}}},
    })
}

pub fn deployment(name: &str, application: &Application) -> Value {
    let labels = labels(name, "application");
    let pod = json!({"containers": [{"name": "app", "image": application.image, "env": client(name)}]});
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": format!("{name}-app")},
        "spec": {
            "replicas": application.replicas, "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    })
}

fn labels(name: &str, component: &str) -> Value {
    json!({"app.kubernetes.io/instance": name, "app.kubernetes.io/component": component})
}

fn client(name: &str) -> Value {
    json!([{"name": "PGHOST", "value": name}, {"name": "PGUSER", "value": "postgres"}, password("PGPASSWORD", name)])
}

fn password(variable: &str, name: &str) -> Value {
    json!({"name": variable, "valueFrom": {"secretKeyRef": {"name": name, "key": "password"}}})
}
