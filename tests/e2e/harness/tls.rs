//! A certificate for 127.0.0.1, and both ends of a connection that uses it.

use std::sync::Arc;

use rustls::pki_types::PrivatePkcs8KeyDer;
use serde_json::Value;
use tokio_rustls::TlsAcceptor;

use super::{World, in_time};

pub struct Identity(rcgen::CertifiedKey<rcgen::KeyPair>);

#[expect(deprecated, reason = "ring is the provider that kube builds")]
pub(super) fn cryptography() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

impl Identity {
    pub fn new() -> Self {
        Self::named("127.0.0.1")
    }

    pub fn named(name: &str) -> Self {
        Self(rcgen::generate_simple_self_signed([name.to_owned()]).unwrap())
    }

    pub fn key(&self) -> String {
        self.0.signing_key.serialize_pem()
    }

    pub fn pem(&self) -> String {
        self.0.cert.pem()
    }

    /// Writes `<stem>.crt` and `<stem>.key`.
    pub fn save(self, world: &World, stem: &str) -> Self {
        world.write(&format!("{stem}.crt"), self.pem());
        world.write(&format!("{stem}.key"), self.key());
        self
    }

    /// With a client, it admits no other.
    pub fn acceptor(&self, client: Option<&Self>) -> TlsAcceptor {
        let config = rustls::ServerConfig::builder_with_provider(cryptography().into())
            .with_safe_default_protocol_versions()
            .unwrap();
        let config = match client {
            None => config.with_no_client_auth(),
            Some(client) => {
                let mut roots = rustls::RootCertStore::empty();
                roots.add(client.0.cert.der().clone()).unwrap();
                let verifier =
                    rustls::server::WebPkiClientVerifier::builder_with_provider(roots.into(), cryptography().into());
                config.with_client_cert_verifier(verifier.build().unwrap())
            }
        };
        let key = PrivatePkcs8KeyDer::from(self.0.signing_key.serialize_der());
        Arc::new(config.with_single_cert(vec![self.0.cert.der().clone()], key.into()).unwrap()).into()
    }

    /// Posts to a server that must have this identity.
    pub fn post(&self, url: &str, body: impl Into<reqwest::Body>) -> reqwest::Result<(u16, Value)> {
        Self::post_trusting(&self.pem(), url, body)
    }

    /// Posts to a server whose certificate must be from this authority.
    pub fn post_trusting(pem: &str, url: &str, body: impl Into<reqwest::Body>) -> reqwest::Result<(u16, Value)> {
        let _ = cryptography().install_default();
        let trusted = reqwest::Certificate::from_pem(pem.as_bytes())?;
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([trusted]).build()?;
        in_time(async {
            let request =
                client.post(url).header("Content-Type", "application/json").header("x-github-event", "issues");
            let response = request.body(body).send().await?;
            Ok((response.status().as_u16(), serde_json::from_slice(&response.bytes().await?).unwrap_or_default()))
        })
    }
}
