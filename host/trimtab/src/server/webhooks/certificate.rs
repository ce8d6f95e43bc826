//! The serving certificate, read again whenever its files change.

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
struct Current(RwLock<Arc<CertifiedKey>>);

impl ResolvesServerCert for Current {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.0.read().clone())
    }
}

pub fn acceptor(certificate: PathBuf, key: PathBuf) -> Result<TlsAcceptor> {
    let provider = Arc::new(cryptography());
    let config = ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth();
    let mut files = FileWatch::new([certificate.clone(), key.clone()]);
    let current = Arc::new(Current(RwLock::new(load(&certificate, &key, &provider)?)));
    let config = config.with_cert_resolver(current.clone());
    tokio::spawn(async move {
        loop {
            files.changed().await;
            match load(&certificate, &key, &provider) {
                Ok(loaded) => {
                    *current.0.write() = loaded;
                    tracing::info!("serving the new certificate in {}", certificate.display());
                }
                Err(error) => tracing::warn!("{error:#}; the last good certificate stays"),
            }
        }
    });
    Ok(Arc::new(config).into())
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
