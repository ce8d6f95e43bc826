//! What a user chooses for a package. It is stored with the Reconcilers, so that an upgrade keeps it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trimtab_plan::{Object, text};
use trimtab_spec::{ObjectName, OciReference, PublicKey, SecretKey, read_documents, read_objects};

use super::contents::{Contents, each_file};
use crate::manifests::Installation;
use crate::manifests::grants::is_rbac;

const ALL: &str = "*";

#[derive(clap::Args)]
pub struct SettingFlags {
    /// Only the parents in these namespaces, separated by commas; * is all
    #[arg(short, long, value_name = "NS", value_delimiter = ',')]
    namespaces: Vec<String>,
    /// YAML to merge into the plugin's config; - is stdin
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Another address for one of its endpoints
    #[arg(long = "endpoint", value_name = "NAME=URL", value_parser = pair)]
    endpoints: Vec<(String, String)>,
    /// The Secret with the token for one of its endpoints
    #[arg(long = "endpoint-token", value_name = "NAME=NS/SECRET/KEY", value_parser = token)]
    tokens: Vec<(String, SecretKey)>,
    /// A public key from cosign. The package, and each upgrade, must be signed by one of them
    #[arg(long = "key", value_name = "FILE")]
    keys: Vec<PathBuf>,
    /// A Secret with which the host reads the registry
    #[arg(long = "pull-secret", value_name = "NS/SECRET", value_parser = object_name)]
    pull_secrets: Vec<ObjectName>,
    /// Reach the registry without TLS
    #[arg(long)]
    pub plain_http: bool,
    /// Roles and bindings like those that the plugin makes. The host gets the rights that it takes to make them
    #[arg(long, value_name = "FILE")]
    grants: Vec<PathBuf>,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("expected a name, = and a value")
}

fn object_name(text: &str) -> Result<ObjectName, &'static str> {
    let (namespace, name) = text.split_once('/').ok_or("expected a namespace, / and a name")?;
    Ok(ObjectName { namespace: namespace.into(), name: name.into() })
}

fn token(text: &str) -> Result<(String, SecretKey), &'static str> {
    let (endpoint, place) = pair(text)?;
    let [namespace, name, key] = Vec::from_iter(place.split('/'))[..] else { return Err("expected NS/SECRET/KEY") };
    Ok((endpoint, SecretKey { namespace: namespace.into(), name: name.into(), key: key.into() }))
}

/// What is empty is left to the package.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    pub host: Option<Installation>,
    namespaces: Vec<String>,
    config: Option<Value>,
    urls: BTreeMap<String, String>,
    tokens: BTreeMap<String, SecretKey>,
    keys: Vec<String>,
    pull_secrets: Vec<ObjectName>,
    plain_http: bool,
    pub grants: Vec<Value>,
}

impl SettingFlags {
    pub fn read(self) -> Result<Settings> {
        let key = |file: &PathBuf| {
            let pem = String::from_utf8(trimtab_plugins::pem::read(file)?)?;
            pem.parse::<PublicKey>().map(|_| pem).with_context(|| file.display().to_string())
        };
        let config = |file: &PathBuf| match &mut read_documents::<Value>(file)?[..] {
            [] => Ok(json!({})),
            [only] if only.is_object() => Ok(only.take()),
            _ => bail!("{} must hold one map", file.display()),
        };
        Ok(Settings {
            host: None,
            config: self.config.as_ref().map(config).transpose()?,
            keys: self.keys.iter().map(key).collect::<Result<_>>()?,
            grants: read_objects(&self.grants)?
                .into_iter()
                .filter(|one| is_rbac(&trimtab_plan::GroupKind::of(one)))
                .collect(),
            namespaces: self.namespaces,
            urls: self.endpoints.into_iter().collect(),
            tokens: self.tokens.into_iter().collect(),
            pull_secrets: self.pull_secrets,
            plain_http: self.plain_http,
        })
    }
}

impl Settings {
    /// Each that is given takes the place of the earlier one.
    pub fn over(self, mut earlier: Self) -> Self {
        fn or<T>(given: Vec<T>, earlier: Vec<T>) -> Vec<T> {
            if given.is_empty() { earlier } else { given }
        }
        earlier.urls.extend(self.urls);
        earlier.tokens.extend(self.tokens);
        Self {
            host: self.host.or(earlier.host),
            namespaces: or(self.namespaces, earlier.namespaces),
            config: self.config.or(earlier.config),
            keys: or(self.keys, earlier.keys),
            pull_secrets: or(self.pull_secrets, earlier.pull_secrets),
            grants: or(self.grants, earlier.grants),
            // The registry may be another, and this command has just reached it.
            plain_http: self.plain_http,
            ..earlier
        }
    }

    /// A misspelt name would leave the package's own address or Secret in use.
    pub fn check_endpoints(&self, contents: &Contents) -> Result<()> {
        let all = contents.reconcilers.iter().flat_map(|one| one["spec"]["external"]["endpoints"].items());
        let names = Vec::from_iter(all.filter(|one| one["url"].is_string()).map(|one| one["name"].text()));
        for name in self.urls.keys().chain(self.tokens.keys()) {
            let meant = text::suggestion(text::nearest(name, names.iter().copied()));
            ensure!(names.contains(&name.as_str()), "the package has no endpoint {name} with a URL{meant}");
        }
        Ok(())
    }

    pub fn apply_to(&self, reconciler: &mut Value, reference: &OciReference) {
        each_file(reconciler, |file| {
            file.insert("oci".into(), reference.to_string().into());
            file.extend(self.plain_http.then(|| ("plainHttp".into(), true.into())));
            file.extend((!self.keys.is_empty()).then(|| ("verify".into(), json!({"publicKeys": self.keys}))));
            file.extend((!self.pull_secrets.is_empty()).then(|| ("pullSecrets".into(), json!(self.pull_secrets))));
        });
        let spec = &mut reconciler["spec"];
        if !self.namespaces.is_empty() {
            let some = Some(&self.namespaces).filter(|names| !names.iter().any(|name| name == ALL));
            json_patch::merge(spec, &json!({"resource": {"namespaces": some}}));
        }
        if let Some(config) = &self.config {
            json_patch::merge(&mut spec["plugin"]["config"], config);
        }
        let endpoints = spec.pointer_mut("/external/endpoints").and_then(Value::as_array_mut);
        for endpoint in endpoints.into_iter().flatten().filter(|endpoint| endpoint["url"].is_string()) {
            let name = endpoint["name"].text().to_owned();
            self.urls.get(&name).inspect(|url| endpoint["url"] = json!(url));
            self.tokens.get(&name).inspect(|token| endpoint["auth"] = json!({"bearerToken": token}));
        }
    }
}
