//! Credentials for a registry: from pull secrets first, then from the host's Docker configuration.

use anyhow::{Context, Result, bail};
use base64::Engine;
use docker_credential::{CredentialRetrievalError, DockerCredential, get_credential};
use serde_json::Value;
use trimtab_cluster::{Api, Url};
use trimtab_plan::Object;
use trimtab_spec::ObjectName;

/// The `auths` of each Secret. Other keys could name a credential helper, and nothing from the cluster may start a
/// program.
pub async fn pull_secrets(api: &Api, secrets: &[ObjectName]) -> Result<Vec<Value>> {
    let mut configurations = Vec::new();
    for ObjectName { namespace, name } in secrets {
        let read = async {
            let url = Url::group("v1").segment("namespaces").segment(namespace).segment("secrets").segment(name);
            let secret: Value = api.get(&url).await?.context("it does not exist")?;
            let parse = |key: &str| {
                let json = base64::engine::general_purpose::STANDARD.decode(secret["data"][key].text()).ok()?;
                serde_json::from_slice::<Value>(&json).ok()
            };
            let auths = parse(".dockerconfigjson").map(|configuration| configuration["auths"].clone());
            auths.or_else(|| parse(".dockercfg")).context("it has no valid .dockerconfigjson")
        };
        configurations.push(read.await.with_context(|| format!("the pull secret {name} in {namespace}"))?);
    }
    Ok(configurations)
}

pub async fn of_host(registry: &str) -> Result<Option<DockerCredential>> {
    // Docker stores the credentials for Docker Hub under this key.
    let server = if registry == "docker.io" { "https://index.docker.io/v1/" } else { registry }.to_owned();
    let lookup = tokio::task::spawn_blocking(move || get_credential(&server));
    match tokio::time::timeout(std::time::Duration::from_secs(30), lookup)
        .await
        .context("the Docker credential helper hangs")??
    {
        Ok(found) => Ok(Some(found)),
        Err(CredentialRetrievalError::CredentialDecodingError) => {
            bail!("the Docker configuration's entry for {registry} is damaged")
        }
        // A helper also fails when it merely has nothing for this registry.
        Err(_) => Ok(None),
    }
}
