//! Stands for a host's Service: a port on loopback that hands each connection to the next of its endpoints.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use super::{RUNTIME, World, require};

pub struct Service {
    pub url: String,
    endpoints: Arc<Mutex<Vec<String>>>,
    _task: AbortOnDropHandle<()>,
}

impl Service {
    pub fn start() -> Self {
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (url, endpoints) =
            (format!("https://{}", listener.local_addr().unwrap()), Arc::<Mutex<Vec<String>>>::default());
        let known = endpoints.clone();
        let serve = async move {
            let (mut connections, mut count) = (JoinSet::new(), 0);
            while let Ok((mut client, _)) = listener.accept().await {
                count += 1;
                let Some(endpoint) = known.lock().iter().cycle().nth(count).cloned() else { continue };
                connections.spawn(async move {
                    let mut host = TcpStream::connect(endpoint).await?;
                    client.set_nodelay(true).and(host.set_nodelay(true))?;
                    tokio::io::copy_bidirectional(&mut client, &mut host).await
                });
            }
        };
        Self { url, endpoints, _task: AbortOnDropHandle::new(RUNTIME.spawn(serve)) }
    }

    /// Like the real one, it takes a host only once that is ready.
    pub fn route_to(&self, hosts: &[&World]) {
        let address = |host: &&World| {
            host.until(|| require(host.http("/readyz").contains("200 OK"), || host.http("/readyz")));
            host.webhook_url().trim_start_matches("https://").to_owned()
        };
        let addresses = hosts.iter().map(address).collect();
        *self.endpoints.lock() = addresses;
    }
}
