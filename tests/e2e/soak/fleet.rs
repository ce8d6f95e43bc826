//! Parents that change without pause, an outsider who edits their dependents, and what must hold of both.

use std::collections::{BTreeSet, HashSet};

use serde_json::{Value, json};
use trimtab_plan::Object;

use crate::harness::{Api, eventually, read, require};

pub struct Fleet {
    api: &'static Api,
    namespace: String,
    slots: Vec<Slot>,
    /// Dependents that no parent wants any more. No name is used twice.
    pub retired: HashSet<String>,
    pub changes: usize,
}

#[derive(Clone, Default)]
struct Slot {
    /// How many parents it has had.
    era: usize,
    revision: usize,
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
            changes: 0,
        };
        (0..parents).for_each(|index| fleet.store(index));
        fleet
    }

    pub fn change(&mut self, random: &mut fastrand::Rng) {
        let index = random.usize(..self.slots.len());
        let (before, parent) = (self.wanted(index), self.parent(index));
        match random.u8(..20) {
            0 => {
                self.slots[index] = Slot { era: self.slots[index].era + 1, ..Slot::default() };
                self.insist("DELETE", &self.api.url("Bundle", &self.namespace, &parent), &Value::Null);
                self.store(index);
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

    /// Whether all is as wanted. It panics on what waiting cannot mend.
    pub fn check(&self) -> Result<(), String> {
        let list = |kind, namespace: &str| {
            self.insist("GET", &self.api.url(kind, namespace, ""), &Value::Null)["items"].items().to_vec()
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
        let wanted = BTreeSet::from_iter((0..self.slots.len()).flat_map(|index| self.wanted(index)));
        require(found == wanted, || format!("leaked: {:?}; missing: {:?}", &found - &wanted, &wanted - &found))?;
        for (index, slot) in self.slots.iter().enumerate() {
            let lasting = live.iter().find(|object| name(object) == self.parent(index)).unwrap();
            self.assert_untouched(index, lasting);
            require(lasting["data"]["revision"] == *slot.revision.to_string(), || {
                format!("{} is out of date", name(lasting))
            })?;
        }
        Ok(())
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
