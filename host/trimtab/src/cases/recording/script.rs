//! Turns the requests of a live preview into the `answers` of a case.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use trimtab_contract::{Answer, Failure};
use trimtab_plugins::Sent;
use trimtab_spec::Spec;

use super::stand_ins::StandIns;
use crate::cases::answers::Scripted;

/// Others may hold a session or a token.
const HEADERS: [&str; 5] = ["content-type", "etag", "link", "location", "retry-after"];

struct Exchange {
    entry: Scripted,
    content: Vec<u8>,
    is_secret: bool,
}

/// No entry has what was sent, which may be derived from a secret. Their order tells them apart.
pub fn script(
    exchanges: &[(Sent, Result<Answer, Failure>)],
    spec: &Spec,
    stand_ins: &mut StandIns<'_>,
) -> Vec<Scripted> {
    let mut all = Vec::<Exchange>::new();
    for (sent, answered) in exchanges.iter().cloned() {
        let is_sensitive = spec.endpoints().iter().any(|one| one.name == sent.endpoint && spec.is_sensitive(one));
        let at = Some(sent.target).filter(|target| !target.is_empty());
        let mut entry = Scripted { endpoint: sent.endpoint, at, request: sent.request, ..Scripted::default() };
        let (content, is_data) = match answered {
            Ok(Answer::Bytes(bytes)) => {
                // How the stream was cut into reads is chance, and a value may span two.
                let last =
                    all.iter_mut().rfind(|one| (&one.entry.endpoint, &one.entry.at) == (&entry.endpoint, &entry.at));
                match last.filter(|last| last.entry.fails.is_none() && !bytes.is_empty()) {
                    Some(last) => {
                        last.content.extend(bytes);
                        continue;
                    }
                    None => (bytes, true),
                }
            }
            Ok(Answer::Http(response)) => {
                let is_kept = |name: &str| name == HEADERS[0] || (!is_sensitive && HEADERS.contains(&name));
                entry.headers = response.headers.into_iter().filter(|(name, _)| is_kept(name)).collect();
                entry.status = Some(response.status.into());
                (response.body, response.status < 400)
            }
            Ok(Answer::Exited { code, stdout, stderr }) => {
                entry.status = Some(code);
                entry.stderr = Some(String::from_utf8_lossy(&stderr).into_owned()).filter(|text| !text.is_empty());
                (stdout, true)
            }
            Err(failure) => {
                entry.fails = Some(failure.reason);
                (failure.message.into_bytes(), false)
            }
        };
        all.push(Exchange { entry, content, is_secret: is_sensitive && is_data });
    }
    // A later answer may show that something in an earlier one is secret.
    all.iter_mut()
        .filter(|one| one.is_secret)
        .for_each(|one| one.content = stand_ins.for_content(&one.content, true).into());
    all.into_iter().map(|one| one.without_secrets(stand_ins)).collect()
}

/// For a request of the replay that has no answer, since its path is derived from a secret. It takes over the first
/// entry of its sort that has had no use.
pub fn mend(answers: &mut Vec<Scripted>, used: &BTreeSet<usize>, sent: Sent) {
    let verb = |request: &str| request.split(' ').next().map(str::to_owned);
    let is_free = |(index, entry): &(usize, &mut Scripted)| {
        !used.contains(index) && entry.endpoint == sent.endpoint && verb(&entry.request) == verb(&sent.request)
    };
    let at = Some(sent.target.clone()).filter(|target| !target.is_empty());
    match answers.iter_mut().enumerate().find(is_free) {
        Some((_, entry)) => (entry.request, entry.at) = (sent.request, at),
        None => answers.push(Scripted {
            endpoint: sent.endpoint,
            at,
            request: sent.request,
            fails: Some("Unreachable".into()),
            ..Scripted::default()
        }),
    }
}

impl Exchange {
    fn without_secrets(self, stand_ins: &mut StandIns<'_>) -> Scripted {
        let Self { mut entry, content, is_secret } = self;
        let json = serde_json::from_slice(&content).ok().filter(|json: &Value| json.is_object() || json.is_array());
        // On a connection, the exact bytes matter.
        match (json.filter(|_| entry.status.is_some()), String::from_utf8(content)) {
            (Some(json), _) => entry.json = Some(if is_secret { json } else { stand_ins.in_value(&json) }),
            (_, Ok(text)) => {
                entry.body =
                    Some(if is_secret { text } else { stand_ins.in_text(&text) }).filter(|text| !text.is_empty())
            }
            (_, Err(binary)) => entry.base64 = Some(BASE64_STANDARD.encode(stand_ins.in_bytes(binary.as_bytes()))),
        }
        for text in [&mut entry.request].into_iter().chain(&mut entry.stderr).chain(entry.headers.values_mut()) {
            *text = stand_ins.in_text(text);
        }
        entry
    }
}
