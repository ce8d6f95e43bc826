//! Whom an endpoint trusts, and the certificate that it shows.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use reqwest::{Certificate, ClientBuilder, Identity};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use serde_json::Value;
use tokio_rustls::TlsConnector;
use trimtab_spec::Endpoint;

use super::credentials::value_of;

#[derive(Default)]
pub struct Tls {
    /// With none, the system's.
    authorities: Vec<CertificateDer<'static>>,
    /// The chain and the key, in PEM.
    identity: Option<String>,
    /// A parent's Secret has added to the Reconciler's settings.
    pub is_parents: bool,
}

impl Tls {
    /// A parent cannot replace the authorities that the Reconciler gives.
    pub fn new(endpoint: &Endpoint, parents_secret: Option<&Value>) -> Result<Self> {
        let [authority, chain, key] =
            ["ca.crt", "tls.crt", "tls.key"].map(|key| parents_secret.and_then(|secret| value_of(secret, key)));
        let mut tls = Self { is_parents: authority.is_some() || chain.is_some(), ..Self::default() };
        let given = endpoint.ca_bundle.as_ref().map(|pem| ("caBundle", pem));
        if let Some((name, pem)) = given.or(authority.as_ref().map(|pem| ("ca.crt", pem))) {
            let authorities = CertificateDer::pem_slice_iter(pem.as_bytes());
            tls.authorities = authorities.collect::<Result<_, _>>().unwrap_or_default();
            ensure!(!tls.authorities.is_empty(), "{name} holds no certificate in PEM");
        }
        tls.identity = match (chain, key) {
            (Some(chain), Some(key)) => Some(format!("{chain}\n{key}\n")),
            (None, None) => None,
            _ => bail!("it has only one of tls.crt and tls.key"),
        };
        Ok(tls)
    }

    pub fn apply_to(&self, mut client: ClientBuilder) -> Result<ClientBuilder> {
        if !self.authorities.is_empty() {
            let authorities = self.authorities.iter().map(|authority| Certificate::from_der(authority));
            client = client.tls_certs_only(authorities.collect::<Result<Vec<_>, _>>()?);
        }
        if let Some(pem) = &self.identity {
            client = client.identity(Identity::from_pem(pem.as_bytes()).context("cannot use tls.crt and tls.key")?);
        }
        Ok(client)
    }

    /// For pods, which no public authority vouches for.
    pub fn connector(&self) -> Result<TlsConnector> {
        ensure!(!self.authorities.is_empty(), "the parent names no Secret with a ca.crt");
        let mut roots = RootCertStore::empty();
        self.authorities.iter().try_for_each(|authority| roots.add(authority.clone()))?;
        let config = ClientConfig::builder_with_provider(crate::cryptography().into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots);
        let config = match self.identity.as_ref().map(String::as_bytes) {
            None => config.with_no_client_auth(),
            Some(pem) => {
                let chain = CertificateDer::pem_slice_iter(pem).collect::<Result<_, _>>().context("tls.crt")?;
                config.with_client_auth_cert(chain, PrivateKeyDer::from_pem_slice(pem).context("tls.key")?)?
            }
        };
        Ok(Arc::new(config).into())
    }
}
