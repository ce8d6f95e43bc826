//! A whole configuration file.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use trimtab_plan::GroupKind;
use trimtab_spec::{Reconciler, read_documents};

use super::handler::read_tls;
use super::resource::{Resource, read_resource};
use super::section::Section;
use super::webhook::Webhook;

const MAX_RESOURCES: usize = 100;

#[derive(Default)]
pub struct Config {
    pub path: PathBuf,
    pub reconcilers: Vec<Reconciler>,
    pub hooks: Vec<Webhook>,
    /// Absent unless there are hooks.
    pub server: Option<Server>,
    /// The `apiVersion` and `kind` of every resource, with or without handlers.
    pub kinds: Vec<(String, String)>,
}

pub struct Server {
    pub host: String,
    pub port: u16,
    pub cert_file: PathBuf,
    pub key_file: PathBuf,
}

impl Config {
    /// Logs a warning for each key that has no effect.
    pub fn read(path: &Path) -> Result<Self> {
        let (documents, warnings) = (read_documents(path)?, RefCell::default());
        let config = Self::translate(documents, &warnings).with_context(|| path.display().to_string())?;
        warnings.take().iter().for_each(|warning| tracing::warn!("{}: {warning}", path.display()));
        Ok(Self { path: path.to_owned(), ..config })
    }

    fn translate(documents: Vec<Value>, warnings: &RefCell<Vec<String>>) -> Result<Self> {
        let mut documents = documents.into_iter();
        let mut root = Section::open(String::new(), documents.next().context("the file is empty")?, warnings)?;
        warnings.borrow_mut().extend(documents.next().map(|_| "only the first document is read".into()));
        root.value("name");
        let resources = root.sections("resources")?;
        ensure!((1..=MAX_RESOURCES).contains(&resources.len()), "resources needs 1 to {MAX_RESOURCES} entries");
        let mut config = Self::default();
        resources.into_iter().try_for_each(|resource| config.add_resource(resource))?;
        let server = root.section("webhook")?.map(read_server).transpose()?.flatten();
        if !config.hooks.is_empty() {
            config.server = Some(server.context("a validator, mutator or injector needs webhook, with port and tls")?);
        }
        Ok(config)
    }

    fn add_resource(&mut self, entry: Section<'_>) -> Result<()> {
        let Resource { kind, hooks, reconciler } = read_resource(entry, &self.hooks)?;
        self.kinds.push(kind);
        self.hooks.extend(hooks);
        if let Some(mut reconciler) = reconciler {
            reconciler.metadata.name = self.free_name(&reconciler.spec.resource.group_kind(), reconciler.spec.observe);
            self.reconcilers.push(reconciler);
        }
        Ok(())
    }

    /// An unused name. Dependents are labelled with it, so it must survive ordinary edits of the file.
    fn free_name(&self, kind: &GroupKind, observes: bool) -> String {
        let stem = format!("{}-{kind}", if observes { "observer" } else { "whitebox" }).to_lowercase();
        let numbered = (1..).map(|number| if number == 1 { stem.clone() } else { format!("{stem}-{number}") });
        let mut names = numbered.map(|name| match name.len() {
            0..=63 => name,
            _ => format!(
                "{}-{}",
                name[..54].trim_end_matches(['.', '-']),
                &trimtab_contract::digest(name.as_bytes())[7..15]
            ),
        });
        names.find(|name| self.reconcilers.iter().all(|known| known.name() != name)).unwrap_or_default()
    }
}

/// `None` without a certificate.
fn read_server(mut webhook: Section<'_>) -> Result<Option<Server>> {
    let host = webhook.text("host")?.unwrap_or_default();
    let port = webhook.required("port")?.parse().ok().filter(|port| *port != 0);
    let port = port.context("webhook.port must be from 1 to 65535")?;
    let tls = read_tls(&mut webhook)?;
    match (tls.cert_file, tls.key_file) {
        (Some(cert_file), Some(key_file)) => Ok(Some(Server { host, port, cert_file, key_file })),
        (None, None) => Ok(None),
        _ => bail!("webhook.tls needs certFile and keyFile together"),
    }
}
