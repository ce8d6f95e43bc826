//! Answers a plugin's requests from a case, so that none leaves the process.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use trimtab_contract::{Answer, Failure, HttpResponse};
use trimtab_plan::{or_default, text};
use trimtab_plugins::{Sent, Tap};

/// An entry of `answers`.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Scripted {
    pub endpoint: String,
    /// A pod or a Service. Without it, any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<String>,
    /// As [`Sent`] has it.
    pub request: String,
    /// Text that the request's content must have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub containing: Option<String>,
    /// Or the exit code.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<i32>,
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub json: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base64: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stderr: Option<String>,
    /// The reason for which there is no answer. The body is the message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fails: Option<String>,
    /// They take over once this one has been given.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub then: Vec<Self>,
}

#[derive(Default)]
pub struct Answers(Mutex<State>);

#[derive(Default)]
struct State {
    /// The last list that has a match decides.
    lists: Vec<Vec<Scripted>>,
    /// How often this reconcile has had each entry, by list and place.
    given: HashMap<(usize, usize), usize>,
    /// The answers to writes, by endpoint and target.
    unread: HashMap<(String, String), Vec<u8>>,
    actions: Vec<String>,
    fault: Option<String>,
    /// The places in the first list of the entries that have been given.
    used: BTreeSet<usize>,
    /// The first request that had no answer.
    missed: Option<Sent>,
}

impl Answers {
    pub fn add(&self, list: &[Scripted]) {
        self.0.lock().lists.push(list.to_vec());
    }

    /// Entries that match the same request take turns within one reconcile, and the last one repeats.
    pub fn begin_reconcile(&self) {
        let state = &mut *self.0.lock();
        (state.given, state.unread) = Default::default();
    }

    pub fn usage(&self) -> (BTreeSet<usize>, Option<Sent>) {
        let state = self.0.lock();
        (state.used.clone(), state.missed.clone())
    }

    /// Those sent since the last time. Fails if a request had no answer.
    pub fn take_actions(&self) -> Result<Vec<String>> {
        let mut state = self.0.lock();
        match state.fault.take() {
            Some(fault) => bail!(fault),
            None => Ok(std::mem::take(&mut state.actions)),
        }
    }
}

impl Tap for Answers {
    fn answer(&self, sent: &Sent) -> Option<Result<Answer, Failure>> {
        let state = &mut *self.0.lock();
        let place = if sent.target.is_empty() {
            sent.endpoint.clone()
        } else {
            format!("{} at {}", sent.endpoint, sent.target)
        };
        let shown = format!("{place}: {} {}", sent.request, String::from_utf8_lossy(&sent.content));
        state.actions.extend(sent.is_action.then(|| shown.trim_end().to_owned()));
        Some(state.answer(sent).unwrap_or_else(|why| {
            state.missed.get_or_insert_with(|| sent.clone());
            let message =
                state.fault.get_or_insert(text::line(&format!("{why} for {}", shown.trim_end()), 1024)).clone();
            Err(Failure { reason: "Unreachable".into(), message, terminal: false })
        }))
    }
}

impl State {
    /// The outer error is the case's own fault.
    fn answer(&mut self, sent: &Sent) -> Result<Result<Answer, Failure>, &'static str> {
        let connection = (sent.endpoint.clone(), sent.target.clone());
        if sent.request == "read"
            && let Some(unread) = self.unread.remove(&connection).filter(|unread| !unread.is_empty())
        {
            return Ok(Ok(Answer::Bytes(unread)));
        }
        let entry = self.next(sent).ok_or("case.yaml has no answer")?;
        let body = match (entry.body, entry.json, entry.base64) {
            (body, None, None) => body.unwrap_or_default().into_bytes(),
            (None, Some(json), None) => json.to_string().into_bytes(),
            (None, None, Some(text)) => BASE64_STANDARD.decode(text).or(Err("case.yaml has wrong base64"))?,
            _ => return Err("case.yaml has more than one of body, json and base64"),
        };
        if !entry.then.is_empty() && self.lists.last() != Some(&entry.then) {
            self.lists.push(entry.then);
        }
        if let Some(reason) = entry.fails {
            let message = if body.is_empty() {
                format!("cannot reach {}", sent.endpoint)
            } else {
                String::from_utf8_lossy(&body).into()
            };
            return Ok(Err(Failure { terminal: reason == "NotGranted", reason, message }));
        }
        Ok(Ok(match sent.request.split(' ').next() {
            Some("read") => Answer::Bytes(body),
            Some("write") => {
                self.unread.entry(connection).or_default().extend(body);
                Answer::Bytes(Vec::new())
            }
            Some("run") => Answer::Exited {
                code: entry.status.unwrap_or(0),
                stdout: body,
                stderr: entry.stderr.unwrap_or_default().into(),
            },
            _ => {
                let status = entry.status.unwrap_or(200).try_into().or(Err("case.yaml has a wrong status"))?;
                let headers = entry.headers.into_iter().map(|(name, value)| (name.to_lowercase(), value));
                Answer::Http(HttpResponse { status, headers: headers.collect(), body })
            }
        }))
    }

    fn next(&mut self, sent: &Sent) -> Option<Scripted> {
        let content = String::from_utf8_lossy(&sent.content);
        let matches = |(_, entry): &(usize, &Scripted)| {
            (&entry.endpoint, &entry.request) == (&sent.endpoint, &sent.request)
                && entry.at.as_ref().is_none_or(|at| *at == sent.target)
                && entry.containing.as_ref().is_none_or(|part| content.contains(part))
        };
        self.lists.iter().enumerate().rev().find_map(|(number, list)| {
            let found = Vec::from_iter(list.iter().enumerate().filter(matches));
            let turn = self.given.entry((number, found.first()?.0)).and_modify(|count| *count += 1).or_default();
            let (place, entry) = found.get(*turn).or(found.last())?;
            self.used.extend((number == 0).then_some(place));
            Some((*entry).clone())
        })
    }
}
