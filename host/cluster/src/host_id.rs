//! The name under which a host holds Leases. On the same machine, it also shows whether that host has ended.

use std::io::ErrorKind;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

/// `hostname_pid_place_token`, or without a place if the host cannot give a sign of life.
///
/// The sign is an abstract socket named after the token, which the kernel frees when the process ends, however it does.
/// Such names belong to a network namespace, so a pod's restarted container sees them too.
pub struct HostId {
    pub name: String,
    place: Option<String>,
    _sign_of_life: Option<UnixDatagram>,
}

impl HostId {
    pub fn new() -> Self {
        let hostname = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        let (hostname, token) = (hostname.trim(), format!("{:016x}", fastrand::u64(..)));
        let sign = address(&token).and_then(|address| UnixDatagram::bind_addr(&address)).ok();
        let place = sign.as_ref().and_then(|_| place(hostname));
        let name = format!("{hostname}_{}_{}_{token}", std::process::id(), place.as_deref().unwrap_or_default());
        Self { name, place, _sign_of_life: sign }
    }

    /// Unique to this process, and fit for the name of an object.
    pub fn token(&self) -> &str {
        self.name.rsplit('_').next().unwrap_or_default()
    }

    /// True only with proof. A frozen host has not ended.
    pub fn knows_has_ended(&self, other: &str) -> bool {
        let mut parts = other.rsplit('_');
        let (Some(token), Some(place)) = (parts.next(), parts.next()) else { return false };
        let reach = || UnixDatagram::unbound()?.connect_addr(&address(token)?);
        self.place.as_deref() == Some(place) && reach().is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
    }
}

fn address(token: &str) -> std::io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("trimtab-host-{token}"))
}

/// Names one network namespace of one boot. The kernel reuses its number only after all its sockets are gone.
fn place(hostname: &str) -> Option<String> {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    let network = std::fs::read_link("/proc/self/ns/net").ok()?;
    let digest = trimtab_contract::digest(format!("{hostname} {boot} {}", network.display()).as_bytes());
    Some(digest.get(7..23)?.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_has_ended_only_if_it_was_here_and_its_sign_is_gone() {
        let (we, other) = (HostId::new(), HostId::new());
        let (name, place) = (other.name.clone(), other.place.clone().unwrap());
        assert!(!we.knows_has_ended(&name));
        drop(other);
        assert!(we.knows_has_ended(&name));
        for unproven in [&name.replace(&place, "0123456789abcdef"), &name.replace(&place, ""), "pod_00ff", ""] {
            assert!(!we.knows_has_ended(unproven), "{unproven}");
        }
    }
}
