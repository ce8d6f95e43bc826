//! The files of a chart and of its subcharts.

use std::collections::BTreeMap;
use std::io::Read;

use anyhow::{Context, Result, ensure};
use flate2::read::GzDecoder;
use serde_json::Value;
use trimtab_spec::parse_values;

/// As the `helm` plugin has it.
const MAX_BYTES: u64 = 48 << 20;
const MAX_DEPTH: usize = 16;

type ByName = BTreeMap<String, Vec<u8>>;

pub struct ChartFiles {
    pub own: ByName,
    /// Those of the subcharts that are archives.
    unpacked: ByName,
}

pub fn is_packed(archive: &[u8]) -> bool {
    archive.starts_with(b"\x1f\x8b")
}

impl ChartFiles {
    /// From a `.tgz`, or from the archive of a folder.
    pub fn read(archive: &[u8]) -> Result<Self> {
        let mut room = MAX_BYTES;
        let (own, mut unpacked) = (unpack(archive, &mut room)?, ByName::new());
        ensure!(!is_packed(archive) || own.contains_key("Chart.yaml"), "it has no Chart.yaml");
        let is_subchart = |name: &str| name.ends_with(".tgz") && name.rsplit('/').nth(1) == Some("charts");
        let mut packed = Vec::from_iter(own.clone().into_iter().filter(|(name, _)| is_subchart(name)));
        while let Some((path, archive)) = packed.pop() {
            ensure!(path.matches(".tgz").count() <= MAX_DEPTH, "its subcharts are more than {MAX_DEPTH} levels deep");
            for (name, data) in unpack(&archive, &mut room).context(path.clone())? {
                let file = (format!("{path}/{name}"), data);
                if is_subchart(&name) { packed.push(file) } else { unpacked.extend([file]) }
            }
        }
        Ok(Self { own, unpacked })
    }

    /// Makes a chart of a bare folder of templates.
    pub fn complete(&mut self, name: &str) {
        if self.own.contains_key("Chart.yaml") {
            return;
        }
        if !self.own.keys().any(|path| path.starts_with("templates/")) {
            let place = |path: String| if path.starts_with("values.") { path } else { format!("templates/{path}") };
            self.own = std::mem::take(&mut self.own).into_iter().map(|(path, data)| (place(path), data)).collect();
        }
        self.own.insert("Chart.yaml".into(), format!("apiVersion: v2\nname: {name}\nversion: 0.1.0\n").into());
    }

    /// The texts in a folder of this name, in the chart or in any subchart.
    pub fn texts_in(&self, folder: &str) -> impl Iterator<Item = (&str, String)> {
        let all = self.own.iter().chain(&self.unpacked);
        let within = all.filter(move |(path, _)| path.rsplit('/').skip(1).any(|part| part == folder));
        within.map(|(path, data)| (path.as_str(), String::from_utf8_lossy(data).into_owned()))
    }

    /// Null if there is no such file, or nothing in it.
    pub fn document(&self, name: &str) -> Result<Value> {
        let documents = self.own.get(name).map(|data| parse_values(data)).transpose().context(name.to_owned())?;
        Ok(documents.into_iter().flatten().next().unwrap_or_default())
    }
}

fn unpack(archive: &[u8], room: &mut u64) -> Result<ByName> {
    let (mut tar, mut files) = (Vec::new(), ByName::new());
    match is_packed(archive) {
        true => GzDecoder::new(archive).take(*room + 1).read_to_end(&mut tar)?,
        false => archive.take(*room + 1).read_to_end(&mut tar)?,
    };
    *room =
        room.checked_sub(tar.len() as u64).with_context(|| format!("it unpacks to more than {}Mi", MAX_BYTES >> 20))?;
    for entry in tar::Archive::new(&*tar).entries()? {
        let mut entry = entry.ok().context("it is neither a folder nor a .tgz archive")?;
        let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        // Helm packs a chart under its name.
        let name = path.split_once('/').filter(|_| is_packed(archive)).map_or(&*path, |(_, name)| name);
        ensure!(name.split('/').all(|part| part != "..") && !name.starts_with('/'), "{name} is outside the chart");
        if entry.header().entry_type().is_file() {
            entry.read_to_end(files.entry(name.to_owned()).or_default())?;
        }
    }
    Ok(files)
}
