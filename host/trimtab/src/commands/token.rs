//! `trimtab token`

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::json;
use trimtab_spec::is_dns_label;

use super::output::print;
use crate::server::webhooks::SigningKey;

#[derive(clap::Args)]
pub struct Arguments {
    /// Who the token is for
    #[arg(long)]
    name: String,
    /// Where it lets objects be created
    #[arg(short, long)]
    namespace: String,
    /// An RSA or P-256 private key, in PEM
    #[arg(long, value_name = "FILE")]
    signing_key: PathBuf,
    /// How long it is valid: a period, or never
    #[arg(long, value_name = "PERIOD", default_value = "720h", value_parser = lifetime)]
    expires_in: Lifetime,
}

/// In seconds. `None` is for ever.
#[derive(Clone, Copy)]
struct Lifetime(Option<i64>);

fn lifetime(text: &str) -> Result<Lifetime, &'static str> {
    match text.parse::<jiff::SignedDuration>() {
        Ok(period) => Ok(Lifetime(Some(period.as_secs()))),
        Err(_) if text == "never" => Ok(Lifetime(None)),
        Err(_) => Err("expected a period such as 720h, or never"),
    }
}

pub fn token(Arguments { name, namespace, signing_key, expires_in }: Arguments) -> Result<()> {
    ensure!(is_dns_label(&namespace), "`{namespace}` is not the name of a namespace");
    let now = jiff::Timestamp::now().as_second();
    let mut claims = json!({"name": name, "namespace": namespace, "iat": now});
    expires_in.0.inspect(|seconds| claims["exp"] = now.saturating_add(*seconds).into());
    print(&format!("{}\n", SigningKey::read(&signing_key)?.sign(&claims)?))
}
