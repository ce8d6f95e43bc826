//! The serving certificate, which may change while the host runs.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::RwLock;
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;
use trimtab_plugins::{FileWatch, cryptography, pem};

#[derive(Debug)]
pub struct Serving(RwLock<Arc<CertifiedKey>>);

impl ResolvesServerCert for Serving {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.0.read().clone())
    }
}

impl Serving {
    pub fn new(first: Arc<CertifiedKey>) -> Arc<Self> {
        Arc::new(Self(RwLock::new(first)))
    }

    /// Open connections go on.
    pub fn replace(&self, next: Arc<CertifiedKey>) {
        *self.0.write() = next;
    }

    /// Reads the files again whenever they change.
    pub fn from_files(certificate: PathBuf, key: PathBuf) -> Result<Arc<Self>> {
        let (provider, mut files) = (cryptography(), FileWatch::new([certificate.clone(), key.clone()]));
        let serving = Self::new(load(&certificate, &key, &provider)?);
        let current = serving.clone();
        tokio::spawn(async move {
            loop {
                files.changed().await;
                match load(&certificate, &key, &provider) {
                    Ok(loaded) => {
                        current.replace(loaded);
                        tracing::info!("serving the new certificate in {}", certificate.display());
                    }
                    Err(error) => tracing::warn!("{error:#}; the last good certificate stays"),
                }
            }
        });
        Ok(serving)
    }

    pub(super) fn acceptor(self: Arc<Self>) -> Result<TlsAcceptor> {
        let config =
            ServerConfig::builder_with_provider(cryptography().into()).with_safe_default_protocol_versions()?;
        Ok(Arc::new(config.with_no_client_auth().with_cert_resolver(self)).into())
    }
}

fn load(certificate: &Path, key: &Path, provider: &CryptoProvider) -> Result<Arc<CertifiedKey>> {
    let chain = CertificateDer::pem_slice_iter(&pem::read(certificate)?).collect::<Result<Vec<_>, _>>();
    let chain = chain.ok().filter(|chain| !chain.is_empty());
    let chain = chain.with_context(|| format!("{} holds no certificate in PEM", certificate.display()))?;
    let private = PrivateKeyDer::from_pem_slice(&pem::read(key)?).ok();
    let private = private.with_context(|| format!("{} holds no private key in PEM", key.display()))?;
    let pair = CertifiedKey::from_der(chain, private, provider);
    Ok(Arc::new(pair.with_context(|| format!("{} does not fit {}", key.display(), certificate.display()))?))
}
