//! Finds the cluster, and keeps a client whose credentials are current.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use http::header::{AUTHORIZATION, USER_AGENT};
use http::{HeaderValue, Request, Response};
use kube::client::Body;
use kube::config::{KubeConfigOptions, Kubeconfig};
use parking_lot::Mutex;

use crate::token_file::TokenFile;

/// Credentials are read again at most this often, since that may run a program.
const RELOAD_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Connection {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
    /// The API server's address, in place of the kubeconfig's
    #[arg(long, visible_alias = "master", value_name = "URL")]
    pub server: Option<http::Uri>,
}

impl Connection {
    pub(crate) async fn config(&self) -> Result<kube::Config> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let mut config = match &self.kubeconfig {
            Some(path) => {
                let load = async { kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await };
                load.await
                    .map_err(innermost)
                    .with_context(|| format!("cannot use the kubeconfig {}", path.display()))?
            }
            None => match kube::Config::from_kubeconfig(&options).await {
                Ok(config) => config,
                Err(error) => {
                    let in_cluster = kube::Config::incluster().ok().filter(|_| options.context.is_none());
                    in_cluster
                        .or_else(|| self.server.clone().map(kube::Config::new))
                        .ok_or_else(|| innermost(error))
                        .context("found no cluster; give --kubeconfig or set KUBECONFIG")?
                }
            },
        };
        config.cluster_url = self.server.clone().unwrap_or(config.cluster_url);
        Ok(config)
    }
}

/// kube renews tokens when they expire. This also reloads after a token is revoked or a certificate expires.
pub(crate) struct Client {
    config: kube::Config,
    current: Mutex<(kube::Client, Instant)>,
    token_file: Option<TokenFile>,
}

impl Client {
    pub fn new(mut config: kube::Config) -> Result<Self> {
        config.connect_timeout = Some(Duration::from_secs(10));
        // Each request has a deadline already, and this would set a timer for each write.
        config.write_timeout = None;
        // kube would retry for minutes, in silence.
        config.default_retry = false;
        config.headers = vec![(USER_AGENT, HeaderValue::from_static(concat!("trimtab/", env!("CARGO_PKG_VERSION"))))];
        let user = &mut config.auth_info;
        let token_file = user.token_file.take().filter(|_| user.token.is_none());
        let token_file = token_file.map(|path| TokenFile::open(path.into())).transpose()?;
        user.exec.take_if(|_| token_file.is_some());
        let client = config.clone().try_into().map_err(innermost).context("cannot use the kubeconfig")?;
        Ok(Self { config, current: Mutex::new((client, Instant::now())), token_file })
    }

    pub async fn send(self: &Arc<Self>, mut request: Request<Body>) -> kube::Result<Response<Body>> {
        if let Some(file) = &self.token_file {
            request.headers_mut().insert(AUTHORIZATION, file.authorization());
        }
        self.get().await.send(request).await
    }

    async fn get(self: &Arc<Self>) -> kube::Client {
        let valid_until = *self.current.lock().0.valid_until();
        if valid_until.is_some_and(|until| until <= jiff::Timestamp::now()) {
            self.reload().await;
        }
        self.current.lock().0.clone()
    }

    /// A credential plugin may be slow, so it runs without the lock and on a thread of its own.
    pub async fn reload(self: &Arc<Self>) {
        {
            let reloaded = &mut self.current.lock().1;
            if reloaded.elapsed() < RELOAD_PAUSE {
                return;
            }
            *reloaded = Instant::now();
        }
        self.token_file.iter().for_each(TokenFile::reload);
        let this = self.clone();
        let renew = move || this.config.clone().try_into().ok().map(|client| this.current.lock().0 = client);
        let _ = tokio::task::spawn_blocking(renew).await;
    }
}

/// kube's errors repeat their causes in their own text.
fn innermost(error: impl std::error::Error) -> anyhow::Error {
    anyhow::anyhow!("{}", error.to_string().lines().next().unwrap_or_default())
}
