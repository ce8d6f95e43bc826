//! Shared by the HTTP clients for everything but the API server.

use anyhow::{Result, anyhow};
use reqwest::{Client, ClientBuilder, Response};

pub fn client() -> ClientBuilder {
    // reqwest uses the process-wide default provider.
    let _ = cryptography().install_default();
    Client::builder().user_agent(concat!("trimtab/", env!("CARGO_PKG_VERSION"))).referer(false)
}

#[expect(deprecated, reason = "ring is the provider that kube builds")]
pub fn cryptography() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

pub fn build(client: ClientBuilder) -> Result<Client> {
    client.build().map_err(|error| anyhow!("cannot set up HTTP: {}", cause(&error)))
}

/// Reads the body, or returns `None` as soon as it exceeds the limit.
pub async fn body(mut response: Response, limit: u64) -> reqwest::Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        if body.len() as u64 > limit {
            return Ok(None);
        }
    }
    Ok(Some(body))
}

/// The innermost error, since the outer ones only say that a request failed.
pub fn cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}
