//! `trimtab run`

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::net::TcpListener;
use tracing::{info, warn};

use super::reconcilers::Reconcilers;
use super::signals::StopSignals;
use crate::cluster::{Api, Cluster, Connection};
use crate::host::{Host, Options, run_in_cluster, serve};
use crate::spec::Gates;
use crate::webhooks::Webhooks;
use crate::whitebox::Config;

/// Within the 30 seconds that Kubernetes gives a pod by default.
const DRAIN_TIME: Duration = Duration::from_secs(25);

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    reconcilers: Reconcilers,
    /// Serve /metrics, /healthz and /readyz here, such as 127.0.0.1:8080 or :8080
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// Serve admission hooks here, such as :9443
    #[arg(long, value_name = "ADDR", requires_all = ["webhook_cert", "webhook_key"])]
    webhook_listen: Option<String>,
    /// Their certificate, in PEM. It is read again when it changes
    #[arg(long, value_name = "FILE", requires = "webhook_listen")]
    webhook_cert: Option<PathBuf>,
    /// Its key
    #[arg(long, value_name = "FILE", requires = "webhook_listen")]
    webhook_key: Option<PathBuf>,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(arguments: Arguments, gates: Gates) -> Result<()> {
    let (files, config) = arguments.reconcilers.files.read()?;
    let mut signals = StopSignals::listen()?;
    let mut told_to_stop = async || signals.next().await;
    let api = tokio::select! {
        api = Api::connect(&arguments.connection) => api?,
        () = told_to_stop() => return Ok(()),
    };
    let cluster = Cluster::new(api);
    let host =
        Host::new(cluster.clone(), arguments.reconcilers.modules(&cluster)?, Options { gates, developing: false });
    if let Some(address) = &arguments.listen {
        let listener = bind(address).await?;
        info!("listening on {}", listener.local_addr()?);
        tokio::spawn(serve(host.clone(), listener));
    }
    tokio::select! {
        served = serve_webhooks(&host, &arguments, config.unwrap_or_default()) => served?,
        () = told_to_stop() => return Ok(()),
    }
    let follow = async {
        if arguments.reconcilers.files.are_given() { files.run(&host).await } else { run_in_cluster(&host).await }
    };
    let result = tokio::select! {
        refused = follow => refused,
        () = told_to_stop() => {
            info!("stopping once the reconciles in flight have ended");
            Ok(())
        }
    };
    tokio::select! {
        () = host.drain() => {}
        () = tokio::time::sleep(DRAIN_TIME) => warn!("some reconciles are left to the next start"),
        () = told_to_stop() => {}
    }
    result
}

/// The flags go before a configuration's `webhook`.
async fn serve_webhooks(host: &Arc<Host>, arguments: &Arguments, config: Config) -> Result<()> {
    let flags = arguments.webhook_listen.clone().zip(arguments.webhook_cert.clone().zip(arguments.webhook_key.clone()));
    let configured =
        config.server.map(|server| (format!("{}:{}", server.host, server.port), (server.cert_file, server.key_file)));
    let Some((address, (certificate, key))) = flags.or(configured) else { return Ok(()) };
    let webhooks = Webhooks::new(host, &config.hooks, certificate, key).await?;
    let listener = bind(&address).await?;
    info!("serving webhooks on {}", listener.local_addr()?);
    tokio::spawn(webhooks.serve(listener));
    Ok(())
}

async fn bind(address: &str) -> Result<TcpListener> {
    let bound = match address.strip_prefix(':').and_then(|port| port.parse::<u16>().ok()) {
        // The first takes IPv4 too, where the kernel has IPv6 at all.
        Some(port) => {
            TcpListener::bind(
                &[(Ipv6Addr::UNSPECIFIED, port).into(), SocketAddr::from((Ipv4Addr::UNSPECIFIED, port))][..],
            )
            .await
        }
        None => TcpListener::bind(address).await,
    };
    bound.with_context(|| format!("cannot listen on {address}"))
}
