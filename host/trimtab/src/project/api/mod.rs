//! The parent's types from its CRD, for an operator that has its API already.

mod languages;
mod model;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use trimtab_plan::Object;
use trimtab_spec::{is_api_version, read_objects};

use self::model::Model;
use super::crd::without_header;
use super::embedded::{files, write_all};
use super::files::{replace, starts_with_line};
use super::folder::CRD;
use super::language::Language;
use super::scaffold::Names;
use super::sdk::sdk;

/// Users' files start with it, so it must stay as it is.
const HEADER: &str = "Generated from crd.yaml by trimtab plugin build. Delete this line to edit the file by hand.";

/// The CRD stays the source, since types cannot say all that it does.
pub fn scaffold_from_crd(folder: &Path, language: Language, file: &Path) -> Result<()> {
    let (plugin, mut objects) = (Names::of(folder)?.plugin, read_objects(&[file.to_owned()])?);
    let is_alone = objects.len() == 1;
    objects.retain(|object| object["kind"] == "CustomResourceDefinition");
    let [mut crd] = objects
        .try_into()
        .ok()
        .with_context(|| format!("{} must have one CustomResourceDefinition", file.display()))?;
    let stored = crd["spec"]["versions"].items().iter().find(|version| version["storage"] == true).cloned();
    let stored = stored.with_context(|| format!("{}: spec.versions has none with storage: true", file.display()))?;
    let (api_version, kind) = (
        format!("{}/{}", crd["spec"]["group"].text(), stored["name"].text()),
        crd["spec"]["names"]["kind"].text().to_owned(),
    );
    ensure!(
        is_api_version(&api_version)
            && kind.starts_with(|c: char| c.is_ascii_alphabetic())
            && kind.chars().all(|c| c.is_ascii_alphanumeric()),
        "{}: spec.group, spec.names.kind or the version's name is not valid",
        file.display()
    );
    let schema = &stored["schema"]["openAPIV3Schema"];
    if let Some(required) = schema.pointer("/properties/status/required").filter(|names| !names.items().is_empty()) {
        tracing::warn!(
            "the CRD requires {required} in the status, so the host can write its conditions only once the plugin sets those"
        );
    }
    let mut parent = sample(schema);
    json_patch::merge(&mut parent, &json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "sample"}}));
    if let Some(spec) = schema["properties"].get("spec") {
        parent["spec"] = sample(spec);
    }
    let text = match fs::read_to_string(file)
        .ok()
        .filter(|text| is_alone && crd.uid().is_empty() && !text.contains("kind: List"))
    {
        Some(text) => without_header(&text).to_owned(),
        None => {
            let server = json!({"uid": null, "resourceVersion": null, "generation": null, "creationTimestamp": null, "managedFields": null});
            json_patch::merge(&mut crd, &json!({"status": null, "metadata": server}));
            serde_saphyr::to_string(&crd)?
        }
    };
    let shown = if crd["spec"]["scope"] == "Cluster" { "sample" } else { "default/sample" };
    let made = vec![
        (CRD.into(), text),
        ("parent.yaml".into(), serde_saphyr::to_string(&parent)?),
        ("tests/sample/input.yaml".into(), serde_saphyr::to_string(&parent)?),
        ("tests/sample/expected.yaml".into(), format!("parent: {kind} {shown}\nreason: Synced\n")),
        (place(language).0.into(), source(language, &kind, schema)),
    ];

    // Each later file takes the place of an earlier one of its name.
    let folders = ["common".into(), language.to_string(), "from-crd/common".into(), format!("from-crd/{language}")];
    let mut templates = folders.map(|folder| files(&format!("plugin-sdk/templates/{folder}/"), "")).concat();
    templates.retain(|(path, _)| !path.starts_with("tests/"));
    let (names, json) = (Names { plugin, kind }, json!(parent.to_string()).to_string());
    let filled = templates.into_iter().map(|(path, text)| {
        let text = names
            .fill_in_code(&text.replace("example.com/v1", &api_version), language)
            .replace("TYPES", place(language).0);
        (
            path,
            text.replace(
                "SAMPLE",
                &if language == Language::Rust { format!("{:?}", parent.to_string()) } else { json.clone() },
            ),
        )
    });
    write_all(folder, filled.chain(made).chain(sdk(language)?))
}

/// Unless the author has taken the file over. `parent` is an API version and a kind.
pub fn keep_current(folder: &Path, language: Language, (api_version, kind): (&str, &str)) -> Result<()> {
    let (name, header) = place(language);
    let file = folder.join(name);
    if !starts_with_line(&file, &header) {
        return Ok(());
    }
    let crds = read_objects(&[folder.join(CRD)])?;
    let specs = crds.iter().map(|crd| &crd["spec"]).filter(|spec| spec["names"]["kind"] == kind);
    let mut versions =
        specs.flat_map(|spec| spec["versions"].items().iter().map(|version| (spec["group"].text(), version)));
    let found = versions.find(|(group, version)| format!("{group}/{}", version["name"].text()) == api_version);
    let (_, version) =
        found.with_context(|| format!("{CRD} does not define {kind} in {api_version}, from which {name} is made"))?;
    let wanted = source(language, kind, &version["schema"]["openAPIV3Schema"]);
    if fs::read_to_string(&file).ok().as_ref() != Some(&wanted) {
        replace(&file, wanted.as_bytes())?;
        tracing::info!("wrote {}", file.display());
    }
    Ok(())
}

/// The file with the types, and its first line.
fn place(language: Language) -> (&'static str, String) {
    match language {
        Language::Rust => ("src/api.rs", format!("// {HEADER}")),
        Language::Python => ("api.py", format!("# {HEADER}")),
        Language::Typescript => ("api.ts", format!("// {HEADER}")),
        Language::Go => ("types.go", format!("// {HEADER}")),
    }
}

fn source(language: Language, kind: &str, schema: &Value) -> String {
    let spell = match language {
        Language::Rust => languages::rust,
        Language::Python => languages::python,
        Language::Typescript => languages::typescript,
        Language::Go => languages::go,
    };
    format!("{}\n{}", place(language).1, spell(&Model::new(kind, schema)))
}

/// A value with what the schema requires. Patterns and rules may ask for more.
fn sample(schema: &Value) -> Value {
    if let Some(given) =
        [&schema["default"], &schema["example"], &schema["enum"][0]].into_iter().find(|value| !value.is_null())
    {
        return given.clone();
    }
    match schema["type"].text() {
        "object" => schema["required"]
            .items()
            .iter()
            .map(|name| (name.text(), sample(&schema["properties"][name.text()])))
            .collect(),
        "array" => Value::from_iter((schema["minItems"].as_u64() > Some(0)).then(|| sample(&schema["items"]))),
        "integer" | "number" => schema.get("minimum").cloned().unwrap_or(json!(1)),
        "boolean" => json!(false),
        _ => json!("sample"),
    }
}
