//! `trimtab token`

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::json;

use super::output::print;
use crate::spec::is_dns_label;
use crate::webhooks::SigningKey;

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
    /// How long it is valid, such as 720h [default: for ever]
    #[arg(long, value_name = "PERIOD")]
    expires_in: Option<jiff::SignedDuration>,
}

pub fn token(Arguments { name, namespace, signing_key, expires_in }: Arguments) -> Result<()> {
    ensure!(is_dns_label(&namespace), "`{namespace}` is not the name of a namespace");
    let now = jiff::Timestamp::now().as_second();
    let mut claims = json!({"name": name, "namespace": namespace, "iat": now});
    expires_in.inspect(|period| claims["exp"] = now.saturating_add(period.as_secs()).into());
    print(&format!("{}\n", SigningKey::read(&signing_key)?.sign(&claims)?))
}
