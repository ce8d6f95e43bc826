//! Calls the hooks of a component that speaks the plugin contract.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};
use trimtab_contract::{Call, Effects, Hook, Limits, Operation, Outcome, Reply};
use wasmtime::Store;
use wasmtime::component::{Component, InstancePre, Linker, Resource};

use crate::Determinism;
use crate::bindings::exports::trimtab::plugin::finalizer::{self, Progress};
use crate::bindings::exports::trimtab::plugin::{converter, external, mutator, reconciler, validator};
use crate::budget::Account;
use crate::entry::Entry;
use crate::host::State;
use crate::workers::{fault, store};

/// An interface of the contract that a plugin can export.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Export {
    Reconciler,
    Finalizer,
    Validator,
    Mutator,
    Converter,
    External,
}

impl Export {
    fn named(name: &str) -> Option<Self> {
        Some(match name.strip_prefix("trimtab:plugin/")?.split_once("@1.")?.0 {
            "reconciler" => Self::Reconciler,
            "finalizer" => Self::Finalizer,
            "validator" => Self::Validator,
            "mutator" => Self::Mutator,
            "converter" => Self::Converter,
            "external" => Self::External,
            _ => return None,
        })
    }
}

pub(crate) struct Hooks {
    pub linked: InstancePre<State>,
    pub exports: Vec<Export>,
    reconciler: Option<reconciler::GuestIndices>,
    finalizer: Option<finalizer::GuestIndices>,
    validator: Option<validator::GuestIndices>,
    mutator: Option<mutator::GuestIndices>,
    converter: Option<converter::GuestIndices>,
    external: Option<external::GuestIndices>,
}

impl Hooks {
    pub fn link(linker: &Linker<State>, component: &Component) -> Result<Self> {
        let mut exports = Vec::new();
        for (name, _) in component.component_type().exports(linker.engine()) {
            match Export::named(name) {
                None if name.starts_with("trimtab:") => {
                    bail!("it exports {name}, which this version of trimtab does not know")
                }
                known => exports.extend(known),
            }
        }
        let has = |export| exports.contains(&export);
        ensure!(
            !(has(Export::External) && (has(Export::Reconciler) || has(Export::Finalizer))),
            "it exports external, which leaves no place for reconciler or finalizer"
        );
        ensure!(
            has(Export::Reconciler) || has(Export::External),
            "it is not a trimtab plugin: it does not export trimtab:plugin/reconciler@1.0.0, and is no WASI command"
        );
        let linked = linker.instantiate_pre(component).map_err(lacking)?;
        Ok(Self {
            reconciler: has(Export::Reconciler).then(|| reconciler::GuestIndices::new(&linked)).transpose()?,
            finalizer: has(Export::Finalizer).then(|| finalizer::GuestIndices::new(&linked)).transpose()?,
            validator: has(Export::Validator).then(|| validator::GuestIndices::new(&linked)).transpose()?,
            mutator: has(Export::Mutator).then(|| mutator::GuestIndices::new(&linked)).transpose()?,
            converter: has(Export::Converter).then(|| converter::GuestIndices::new(&linked)).transpose()?,
            external: has(Export::External).then(|| external::GuestIndices::new(&linked)).transpose()?,
            exports,
            linked,
        })
    }

    pub async fn call(&self, entry: Entry, limits: Limits, account: Arc<Account>, determinism: Determinism) -> Call {
        let determinism = if matches!(entry, Entry::Convert(..)) { Determinism::FIXED } else { determinism };
        let mut store = store(
            self.linked.engine(),
            State::new(&limits, account.clone(), &entry, determinism),
            &limits,
            State::count_slice,
        );
        store.limiter_async(|state| &mut state.memory);
        let ended = account.within(limits.timeout, self.enter(&mut store, entry)).await;
        let last_message = store.data_mut().finish();
        let mut effects = std::mem::take(&mut store.data_mut().effects);
        let result = match ended {
            None => Err(limits.out_of_time()),
            Some(Err(error)) => Err(fault(error, last_message, &limits)),
            Some(Ok(reply)) if output_bytes(&reply, &effects) > limits.output => Err(limits.too_much_output()),
            Some(Ok(reply)) => Ok(reply),
        };
        if result.is_err() {
            // Keep only the logs, since a call that crashed may have made only some of its requests.
            effects = Effects { logs: effects.logs, ..Effects::default() };
        }
        Call { result, effects }
    }

    /// Calling a hook that the plugin does not export does nothing.
    async fn enter(&self, store: &mut Store<State>, entry: Entry) -> wasmtime::Result<Reply> {
        let instance = self.linked.instantiate_async(&mut *store).await?;
        macro_rules! load {
            ($export:ident) => {
                self.$export.as_ref().map(|indices| indices.load(&mut *store, &instance)).transpose()?
            };
        }
        let context = Resource::new_borrow(0);
        let reply = match entry {
            Entry::Load => {
                let _ = (load!(reconciler), load!(finalizer), load!(validator), load!(mutator), load!(converter));
                match load!(external) {
                    Some(guest) => Ok(Reply::Json(guest.call_describe(store).await?)),
                    None => Ok(Reply::Done),
                }
            }
            Entry::Operation(operation, _) if let Some(guest) = load!(external) => {
                let session = Resource::new_borrow(0);
                match operation {
                    Operation::Observe(target) => guest
                        .call_observe(store, session, &target)
                        .await?
                        .map(|found| found.map_or(Reply::Done, Reply::Json)),
                    Operation::Create(target) => guest.call_create(store, session, &target).await?.map(Reply::Json),
                    Operation::Update(target, observed) => {
                        guest.call_update(store, session, &target, &observed).await?.map(|()| Reply::Done)
                    }
                    Operation::Delete(target) => {
                        guest.call_delete(store, session, &target).await?.map(|()| Reply::Done)
                    }
                }
            }
            Entry::Hook(Hook::Reconcile, _) if let Some(guest) = load!(reconciler) => {
                guest.call_reconcile(store, context).await?.map(Reply::from)
            }
            Entry::Hook(Hook::Finalize, _) if let Some(guest) = load!(finalizer) => {
                guest.call_finalize(store, context).await?.map(|progress| match progress {
                    Progress::Done => Reply::Done,
                    Progress::Pending(outcome) => outcome.into(),
                })
            }
            Entry::Hook(Hook::Validate(request), _) if let Some(guest) = load!(validator) => {
                guest.call_validate(store, context, &request).await?.map(|()| Reply::Done)
            }
            Entry::Hook(Hook::Mutate(request), _) if let Some(guest) = load!(mutator) => {
                guest.call_mutate(store, context, &request).await?.map(Reply::Json)
            }
            Entry::Convert(object, api_version) if let Some(guest) = load!(converter) => {
                guest.call_convert(store, &object, &api_version).await?.map(Reply::Json)
            }
            _ => Ok(Reply::Done),
        };
        Ok(reply.unwrap_or_else(Reply::from))
    }
}

pub(crate) fn lacking(error: wasmtime::Error) -> anyhow::Error {
    anyhow!("it needs what the host lacks: {error:#}")
}

fn output_bytes(reply: &Reply, effects: &Effects) -> u64 {
    let returned = match reply {
        Reply::Outcome(Outcome::Objects(objects)) => &objects[..],
        Reply::Json(json) => std::slice::from_ref(json),
        _ => &[],
    };
    returned.iter().chain(&effects.parent_fields).chain(&effects.status_on_success).map(|json| json.len() as u64).sum()
}
