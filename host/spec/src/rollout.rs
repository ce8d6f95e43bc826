//! The steps of a rollout, as changes to the status. There is no I/O here.

use crate::{Candidate, Phase, Record, Spec, Status};

impl Status {
    /// Takes note of the module that the source offers, and returns whether it needs a trial run.
    /// The running one needs another when it is to reach other objects than it was tried on.
    pub fn offer(&mut self, offered: &Record, spec: &Spec, promoted: bool) -> bool {
        let proven =
            self.runs(offered) && self.accepted_spec.as_ref().is_none_or(|accepted| accepted.has_scope_of(spec));
        let known = self.candidate.as_mut().filter(|candidate| candidate.module.digest == offered.digest);
        let rolled_back = known.as_ref().is_some_and(|candidate| candidate.phase == Phase::RolledBack);
        if (promoted && !rolled_back) || proven {
            self.accept(offered);
            return false;
        }
        let Some(candidate) = known else { return true };
        candidate.module = offered.clone();
        !rolled_back && candidate.trial != fingerprint(spec)
    }

    pub fn tried(&mut self, offered: &Record, spec: &Spec, objection: Option<String>) {
        let phase = match objection {
            Some(_) => Phase::Held,
            None if spec.rollout.canary.is_some() && self.plugin.is_some() && !self.runs(offered) => Phase::Canary,
            None => return self.accept(offered),
        };
        self.candidate = Some(Candidate {
            module: offered.clone(),
            phase,
            message: objection.unwrap_or_default(),
            trial: fingerprint(spec),
        });
    }

    pub fn runs(&self, module: &Record) -> bool {
        self.plugin.as_ref().is_some_and(|running| running.digest == module.digest)
    }

    pub fn is_held(&self) -> bool {
        self.candidate.as_ref().is_some_and(|candidate| candidate.phase == Phase::Held)
    }

    /// A request that was made for another module has no effect.
    pub fn promote(&mut self, digest: &str) {
        if let Some(candidate) = self.candidate.take_if(|candidate| candidate.module.digest == digest) {
            self.accept(&candidate.module);
        }
    }

    /// A rollback ends a canary, or else returns to the previous module.
    pub fn rollback_target(&self) -> Option<&Record> {
        match self.candidate.as_ref().map(|candidate| candidate.phase) {
            Some(Phase::Canary) => self.plugin.as_ref(),
            _ => self.previous.as_ref(),
        }
    }

    /// What the source offers is set aside until it offers something else, or is promoted.
    pub fn roll_back(&mut self, digest: &str) {
        let Some(target) = self.rollback_target().filter(|target| target.digest == digest).cloned() else { return };
        let offered = self.candidate.take().map(|candidate| candidate.module).or_else(|| self.plugin.clone());
        self.accept(&target);
        let set_aside =
            |module| Candidate { module, phase: Phase::RolledBack, message: String::new(), trial: String::new() };
        self.candidate = offered.filter(|offered| offered.digest != digest).map(set_aside);
    }

    fn accept(&mut self, module: &Record) {
        if let Some(replaced) = self.plugin.replace(module.clone()).filter(|replaced| replaced.digest != module.digest)
        {
            self.previous = Some(replaced);
        }
        self.candidate = None;
    }
}

fn fingerprint(spec: &Spec) -> String {
    trimtab_contract::digest(&serde_json::to_vec(spec).unwrap_or_default())
}
