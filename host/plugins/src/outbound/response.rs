//! An answer over HTTP, as a plugin may see it.

use anyhow::{Context, Result};
use http::{HeaderName, HeaderValue};
use trimtab_contract::HttpResponse;
use trimtab_plan::text;

/// Also of a command's stdout, and of its stderr.
pub const MAX_ANSWER_BYTES: u64 = 16 << 20;

pub async fn read(response: reqwest::Response, secrets: &[String]) -> Result<HttpResponse> {
    let header = |(name, value): (&HeaderName, &HeaderValue)| {
        (name.to_string(), String::from_utf8_lossy(&without(value.as_bytes().into(), secrets)).into())
    };
    let (status, headers) = (response.status().as_u16(), response.headers().iter().map(header).collect());
    let body = crate::http_client::body(response, MAX_ANSWER_BYTES).await.map_err(reqwest::Error::without_url)?;
    let body = body.with_context(|| format!("its answer is larger than {}Mi", MAX_ANSWER_BYTES >> 20))?;
    Ok(HttpResponse { status, headers, body: without(body, secrets) })
}

/// Redacts secrets, since services such as AWS quote requests in errors. Short ones are kept, or data would be garbled.
fn without(mut bytes: Vec<u8>, secrets: &[String]) -> Vec<u8> {
    for secret in secrets.iter().filter(|secret| secret.len() >= 8) {
        if let Some(text) = str::from_utf8(&bytes).ok().filter(|text| text.contains(secret)) {
            bytes = text.replace(secret, text::HIDDEN).into();
        }
    }
    bytes
}
