//! Parents that change without pause, an outsider who edits their dependents, and what must hold of both.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde_json::{Value, json};
use trimtab_plan::Object;

use crate::harness::{Api, Monitors, World, eventually, read, require};

/// Every tenth slot also has a resource outside the cluster.
const ONE_MONITOR_IN: usize = 10;

#[derive(Clone)]
pub struct Fleet {
    api: &'static Api,
    namespace: String,
    slots: Vec<Slot>,
    /// Dependents that no parent wants any more. No name is used twice.
    pub retired: HashSet<String>,
    /// Dependents that a restore has taken back. A host may try to prune them before its cache knows.
    pub undone: HashSet<String>,
    /// Dependents that outlive their parents. One with a UID must, and the others may never have been made.
    left: BTreeMap<(String, String), Option<String>>,
    /// While the garbage collector may be behind, or a restore is coming, nothing is orphaned and no resource changes.
    pub is_shaken: bool,
    pub changes: usize,
}

#[derive(Clone, Default)]
struct Slot {
    /// How many parents it has had.
    era: usize,
    revision: usize,
    /// The same two for its Monitor.
    monitor: (usize, usize),
    /// The UID of the lasting dependent, and what the outsider last wrote there.
    touched: Option<(String, String)>,
}

impl Fleet {
    pub fn create(api: &'static Api, namespace: &str, parents: usize) -> Self {
        let fleet = Self {
            api,
            namespace: namespace.into(),
            slots: vec![Slot::default(); parents],
            retired: HashSet::new(),
            undone: HashSet::new(),
            left: BTreeMap::new(),
            is_shaken: false,
            changes: 0,
        };
        (0..parents).for_each(|index| fleet.store(index));
        (0..parents).step_by(ONE_MONITOR_IN).for_each(|index| fleet.store_monitor(index));
        fleet
    }

    pub fn change(&mut self, random: &mut fastrand::Rng) {
        let index = random.usize(..self.slots.len());
        let mut before = self.wanted(index);
        match random.u8(..20) {
            0 => {
                // The collector orphans only what it has heard of.
                let may_orphan = !self.is_shaken && self.slots[index].touched.is_some();
                let propagation = ["Background", "Foreground", "Orphan"][random.usize(..2 + usize::from(may_orphan))];
                if propagation == "Orphan" {
                    self.leave_behind(index, std::mem::take(&mut before));
                }
                let url = self.api.url("Bundle", &self.namespace, &self.parent(index));
                self.insist("DELETE", &format!("{url}?propagationPolicy={propagation}"), &Value::Null);
                let Slot { era, monitor, .. } = self.slots[index];
                self.slots[index] = Slot { era: era + 1, monitor, ..Slot::default() };
                self.store(index);
            }
            1..8 if index.is_multiple_of(ONE_MONITOR_IN) && !self.is_shaken => {
                self.change_monitor(index, random.bool())
            }
            1..10 => self.intrude(index, random.bool()),
            _ => {
                self.slots[index].revision += 1;
                self.store(index);
            }
        }
        self.retired.extend(before.difference(&self.wanted(index)).map(|(_, name)| name.clone()));
        self.changes += 1;
    }

    /// Goes back to what a backup holds.
    pub fn rewind(&mut self, backup: Self) {
        let undone = Vec::from_iter(self.all_wanted().difference(&backup.all_wanted()).map(|(_, name)| name.clone()));
        self.undone.extend(undone);
        let (retired, undone) = (std::mem::take(&mut self.retired), std::mem::take(&mut self.undone));
        *self = Self { retired, undone, changes: self.changes, ..backup };
    }

    /// Whether all is as wanted. It panics on what waiting cannot mend.
    pub fn check(&self, monitors: &Monitors, hosts: &[World]) -> Result<(), String> {
        let list = |kind, namespace: &str| {
            let mut all =
                self.insist("GET", &self.api.url(kind, namespace, ""), &Value::Null)["items"].items().to_vec();
            all.retain(|object| is_of_fleet(object.metadata()["name"].text()));
            all
        };
        let name = |object: &Value| object.metadata()["name"].text().to_owned();
        let parents = list("Bundle", &self.namespace);
        let stuck = Vec::from_iter(parents.iter().filter(|parent| parent.is_terminating()).map(name));
        require(stuck.is_empty() && parents.len() == self.slots.len(), || format!("finalizers hold {stuck:?}"))?;
        for parent in &parents {
            let synced = read(parent, "status.conditions[type=Synced]");
            require(
                synced["status"] == "True" && synced["observedGeneration"] == parent.metadata()["generation"],
                || format!("{}: {synced}", name(parent)),
            )?;
        }

        let live =
            [list("ConfigMap", &self.namespace), list("ConfigMap", &format!("{}-other", self.namespace))].concat();
        let found = BTreeSet::from_iter(
            live.iter().map(|object| (object.metadata()["namespace"].text().to_owned(), name(object))),
        );
        for ((_, kept), uid) in self.left.iter().filter_map(|(key, uid)| Some((key, uid.as_ref()?))) {
            assert!(live.iter().any(|object| object.uid() == uid), "lost: the orphan {kept}");
        }
        let found = BTreeSet::from_iter(found.into_iter().filter(|key| !self.left.contains_key(key)));
        let wanted = self.all_wanted();
        require(found == wanted, || format!("leaked: {:?}; missing: {:?}", &found - &wanted, &wanted - &found))?;
        for (index, slot) in self.slots.iter().enumerate() {
            let lasting = live.iter().find(|object| name(object) == self.parent(index)).unwrap();
            self.assert_untouched(index, lasting);
            require(lasting["data"]["revision"] == *slot.revision.to_string(), || {
                format!("{} is out of date", name(lasting))
            })?;
        }
        let wanted = (0..self.slots.len()).step_by(ONE_MONITOR_IN).map(|index| self.monitor(index)["spec"].clone());
        let wanted = BTreeMap::from_iter(wanted.map(|spec| (spec["name"].text().to_owned(), spec)));
        let mut found = monitors.state.lock().stored.clone();
        found.retain(|name, _| is_of_fleet(name));
        let unsynced = list("Monitor", &self.namespace).into_iter();
        let unsynced = unsynced.filter(|parent| read(parent, "status.conditions[type=Synced].status") != "True");
        let differing = found.keys().chain(wanted.keys()).filter(|name| found.get(*name) != wanted.get(*name));
        let Some(odd) = differing.cloned().chain(unsynced.map(|parent| name(&parent))).next() else { return Ok(()) };
        let (log, about) = (String::from_iter(hosts.iter().map(World::log)), format!("/{odd} "));
        let story = Vec::from_iter(log.lines().filter(|line| line.contains(&about) && line.contains("-monitors ")));
        Err(format!(
            "the resource {odd} is {:?}, and should be {:?}:\n{}",
            found.get(&odd),
            wanted.get(&odd),
            story.join("\n")
        ))
    }

    /// A passing dependent of an earlier revision may not have been pruned yet.
    fn leave_behind(&mut self, index: usize, dependents: BTreeSet<(String, String)>) {
        let parent = self.parent(index);
        for revision in 0..=self.slots[index].revision / 2 {
            self.left.insert((self.namespace.clone(), format!("{parent}-r{revision}")), None);
        }
        for (namespace, name) in dependents.into_iter().filter(|(_, name)| !name.starts_with(&format!("{parent}-r"))) {
            let live = self.insist("GET", &self.api.url("ConfigMap", &namespace, &name), &Value::Null);
            self.left.insert((namespace, name), Some(live.uid().to_owned()).filter(|uid| !uid.is_empty()));
        }
    }

    fn monitor(&self, index: usize) -> Value {
        let (era, revision) = self.slots[index].monitor;
        let name = format!("p{index}-{era}");
        json!({"apiVersion": "examples.trimtab.dev/v1", "kind": "Monitor", "metadata": {"name": name}, "spec": {"name": name, "url": format!("/{revision}")}})
    }

    fn monitor_url(&self, index: usize) -> String {
        self.api.url("Monitor", &self.namespace, self.monitor(index).metadata()["name"].text())
    }

    fn store_monitor(&self, index: usize) {
        self.insist("APPLY", &format!("{}?fieldManager=user", self.monitor_url(index)), &self.monitor(index));
    }

    fn change_monitor(&mut self, index: usize, replaces: bool) {
        if replaces {
            self.insist("DELETE", &self.monitor_url(index), &Value::Null);
        }
        let (era, revision) = self.slots[index].monitor;
        self.slots[index].monitor = (era + usize::from(replaces), revision + 1);
        self.store_monitor(index);
    }

    fn parent(&self, index: usize) -> String {
        format!("p{index}-{}", self.slots[index].era)
    }

    /// One that lasts, one that is replaced now and then, and one that only a finalizer can remove.
    fn wanted(&self, index: usize) -> BTreeSet<(String, String)> {
        let (parent, here) = (self.parent(index), &self.namespace);
        let passing = format!("{parent}-r{}", self.slots[index].revision / 2);
        [(here.clone(), passing), (format!("{here}-other"), format!("{parent}-far")), (here.clone(), parent)].into()
    }

    fn all_wanted(&self) -> BTreeSet<(String, String)> {
        (0..self.slots.len()).flat_map(|index| self.wanted(index)).collect()
    }

    fn store(&self, index: usize) {
        let revision = self.slots[index].revision.to_string();
        let objects = self.wanted(index).into_iter().map(|(namespace, name)| {
            let data = if name == self.parent(index) { json!({"revision": revision, "tuned": revision}) } else { json!({}) };
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": namespace, "name": name}, "data": data})
        });
        let bundle = json!({"apiVersion": "examples.trimtab.dev/v1", "kind": "Bundle", "metadata": {"name": self.parent(index)}, "spec": {"objects": Vec::from_iter(objects)}});
        self.insist(
            "APPLY",
            &format!("{}?fieldManager=user", self.api.url("Bundle", &self.namespace, &self.parent(index))),
            &bundle,
        );
    }

    /// Sets an ignored field and one of its own, and perhaps a declared one.
    fn intrude(&mut self, index: usize, drifts: bool) {
        let url = self.api.url("ConfigMap", &self.namespace, &self.parent(index));
        let live = self.insist("GET", &url, &Value::Null);
        self.assert_untouched(index, &live);
        if live["kind"] == "ConfigMap" {
            let value = format!("outside-{}", self.changes);
            let mut data = json!({"tuned": value, "foreign": value});
            if drifts {
                data["revision"] = "drifted".into();
            }
            self.insist("PATCH", &format!("{url}?fieldManager=outsider"), &json!({"data": data}));
            self.slots[index].touched = Some((live.uid().into(), value));
        }
    }

    fn assert_untouched(&self, index: usize, live: &Value) {
        if let Some((uid, value)) = &self.slots[index].touched {
            assert_eq!(
                [live.uid(), live["data"]["tuned"].text(), live["data"]["foreign"].text()],
                [uid, value, value],
                "{live}"
            );
        }
    }

    /// Through any restart of the server.
    fn insist(&self, method: &str, url: &str, body: &Value) -> Value {
        eventually(|| match self.api.call(method, url, body) {
            (200..300, answer) => Ok(answer),
            // A server that is starting has no custom kinds yet, and says so without a name.
            (404, answer) if method != "APPLY" && answer["details"]["name"].is_string() => Ok(answer),
            (status, answer) => Err(format!("{method} {url}: {status} {answer}")),
        })
    }
}

/// The others are those of episodes.
pub fn is_of_fleet(name: &str) -> bool {
    name.strip_prefix('p').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}
