//! The host's certificate authorities, and which are trusted and used when. Time is an argument, so there is no I/O here.

use std::sync::Arc;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::sign::CertifiedKey;
use serde::{Deserialize, Serialize};
use trimtab_plugins::cryptography;

const DAY: i64 = 24 * 3600;
const LIFETIME: i64 = 365 * DAY;
/// At this age an authority gets a successor.
const RENEWAL: i64 = 180 * DAY;
/// A successor is trusted for this long before it is used, and its predecessor for as long after that.
const OVERLAP: i64 = 7 * DAY;
/// After a fresh start, as from cert-manager, what was trusted before stays so while the old pods stop.
const HANDOVER: i64 = 3600;
const END: &str = "-----END CERTIFICATE-----";

/// It is stored, so every later release must read this form.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub struct Authority {
    /// In seconds since 1970.
    created: i64,
    /// The common name of its subject.
    name: String,
    certificate: String,
    key: String,
}

/// Oldest first.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
pub struct Authorities(Vec<Authority>);

fn params(name: &str, hosts: Vec<String>, created: i64) -> Result<CertificateParams> {
    let date = |second| {
        let date =
            jiff::tz::Offset::UTC.to_datetime(Timestamp::UNIX_EPOCH.checked_add(SignedDuration::from_secs(second))?);
        anyhow::Ok(rcgen::date_time_ymd(date.year().into(), date.month().cast_unsigned(), date.day().cast_unsigned()))
    };
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name.push(DnType::CommonName, name);
    // The API server's clock may be behind.
    (params.not_before, params.not_after) =
        (date(created.saturating_sub(DAY))?, date(created.saturating_add(LIFETIME + DAY))?);
    Ok(params)
}

fn authority_params(name: &str, created: i64) -> Result<CertificateParams> {
    let mut params = params(name, Vec::new(), created)?;
    (params.is_ca, params.key_usages) =
        (IsCa::Ca(BasicConstraints::Constrained(0)), vec![KeyUsagePurpose::KeyCertSign]);
    Ok(params)
}

fn new_key() -> Result<KeyPair> {
    Ok(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)
}

impl Authority {
    fn new(created: i64) -> Result<Self> {
        let (name, key) = (format!("trimtab-{created}-{}", std::process::id()), new_key()?);
        let certificate = authority_params(&name, created)?.self_signed(&key)?.pem();
        Ok(Self { created, name, certificate, key: key.serialize_pem() })
    }

    fn age(&self, now: i64) -> i64 {
        now.saturating_sub(self.created)
    }

    /// A serving certificate for these names and addresses. Its key stays in this process.
    pub fn issue(&self, hosts: Vec<String>) -> Result<Arc<CertifiedKey>> {
        let issuer = Issuer::new(authority_params(&self.name, self.created)?, KeyPair::from_pem(&self.key)?);
        let (mut params, key) = (params("trimtab", hosts, self.created)?, new_key()?);
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let chain = vec![params.signed_by(&key, &issuer)?.der().clone()];
        let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
        Ok(Arc::new(CertifiedKey::from_der(chain, key, &cryptography())?))
    }
}

impl Authorities {
    /// Without those that are damaged or no longer needed, and with a new one if that is due.
    pub fn renewed(&self, now: i64) -> Result<Self> {
        let is_sound = |one: &&Authority| KeyPair::from_pem(&one.key).is_ok() && one.certificate.contains(END);
        let mut kept = Vec::from_iter(
            self.0.iter().filter(is_sound).filter(|one| (-DAY..LIFETIME).contains(&one.age(now))).cloned(),
        );
        kept.drain(..kept.iter().rposition(|one| one.age(now) >= OVERLAP * 2).unwrap_or(0));
        if kept.last().is_none_or(|newest| newest.age(now) >= RENEWAL) {
            kept.push(Authority::new(now)?);
        }
        Ok(Self(kept))
    }

    /// The one that signs now.
    pub fn current(&self, now: i64) -> Option<&Authority> {
        self.0.iter().rfind(|one| one.age(now) >= OVERLAP).or(self.0.first())
    }

    pub fn pem(&self) -> String {
        self.0.iter().map(|one| &*one.certificate).collect()
    }

    /// What a `caBundle` that is now `live` should be.
    pub fn bundle(&self, live: &str, now: i64) -> String {
        let (ours, is_new) = (self.pem(), self.0.iter().all(|one| one.age(now) < HANDOVER));
        let others =
            live.split_inclusive(END).map(str::trim).filter(|pem| is_new && pem.ends_with(END) && !ours.contains(pem));
        String::from_iter(others.map(|pem| format!("{pem}\n"))) + &ours
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: i64 = 1_800_000_000;

    #[test]
    fn whatever_signs_is_trusted_for_days_before_and_after() {
        let mut days = vec![Authorities::default().renewed(START).unwrap()];
        (1..400).for_each(|day| days.push(days.last().unwrap().renewed(START + day * DAY).unwrap()));
        for (day, authorities) in days.iter().enumerate() {
            let current = authorities.current(START + day as i64 * DAY).unwrap();
            assert!(days[day.saturating_sub(7)..400.min(day + 7)].iter().all(|then| then.0.contains(current)), "{day}");
        }
        let changes = Vec::from_iter((1..400).filter(|day| days[*day] != days[day - 1]));
        assert_eq!(changes, [180, 194, 360, 374]);
    }

    #[test]
    fn one_that_has_expired_or_is_damaged_is_replaced_at_once() {
        let sound = Authority::new(START).unwrap();
        for (stored, now) in [
            (sound.clone(), START + LIFETIME),
            (Authority { key: "damaged".into(), ..sound.clone() }, START),
            (Authority { created: i64::MAX, ..sound.clone() }, START),
            (Authority { created: i64::MIN, ..sound.clone() }, START),
        ] {
            let renewed = Authorities(vec![stored.clone()]).renewed(now).unwrap();
            assert!(renewed.0.len() == 1 && renewed.0[0] != stored);
            renewed.current(now).unwrap().issue(vec!["a.b.svc".into(), "127.0.0.1".into()]).unwrap();
        }
    }

    #[test]
    fn the_stored_form_opens() {
        let stored = r#"[{"created":1800000000,"name":"n","certificate":"c","key":"k"}]"#;
        assert_eq!(serde_json::to_string(&serde_json::from_str::<Authorities>(stored).unwrap()).unwrap(), stored);
    }

    #[test]
    fn a_foreign_authority_stays_for_the_first_hour() {
        let (ours, foreign) = (Authorities::default().renewed(START).unwrap(), Authority::new(0).unwrap().certificate);
        let both = ours.bundle(&foreign, START);
        assert_eq!((&both, &both), (&(foreign + &ours.pem()), &ours.bundle(&both, START + 1)));
        assert_eq!([ours.bundle(&both, START + HANDOVER), ours.bundle("\n", START)], [ours.pem(), ours.pem()]);
    }
}
