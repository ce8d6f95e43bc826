//! `trimtab plugin`

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use trimtab_plan::text;
use trimtab_plugins::{Registry, load_file};
use trimtab_sandbox::{Export, Form};
use trimtab_spec::OciReference;

use super::output::{Format, print};
use super::test::write_expected;
use crate::project::{ChartSource, Language, Project, Update, scaffold, scaffold_chart, scaffold_from_crd, update_sdk};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a working project
    #[command(after_help = example!("plugin new greeter --lang python", "plugin new issuer --lang go --crd certificates.yaml"))]
    New {
        /// The new folder, which names the plugin and its kind
        name: PathBuf,
        #[arg(long = "lang", value_name = "LANGUAGE", default_value = "rust", conflicts_with = "chart")]
        language: Language,
        /// Take the parent's kind and its types from this CustomResourceDefinition
        #[arg(long, value_name = "FILE", conflicts_with = "chart")]
        crd: Option<PathBuf>,
        #[command(flatten)]
        chart: ChartSource,
    },
    /// Build a project into the module that its reconciler.yaml names
    #[command(after_help = example!("plugin build greeter"))]
    Build {
        #[arg(value_name = "DIR", default_value = ".")]
        folder: PathBuf,
    },
    /// Work on a project's copy of its SDK
    #[command(subcommand, after_help = example!("plugin sdk update greeter"))]
    Sdk(Sdk),
    /// Show a module's form, hooks, imports, contract version, size and digest
    #[command(after_help = example!("plugin inspect greeter.wasm -o json"))]
    Inspect {
        /// The module, or a project
        #[arg(default_value = ".")]
        file: PathBuf,
        /// Print data in place of text
        #[arg(short, long, value_name = "FORMAT")]
        output: Option<Format>,
    },
    /// Publish a module to a registry, and print its reference by digest
    #[command(after_help = example!("plugin push greeter.wasm registry.example/team/greeter:1.0"))]
    Push {
        /// The module
        file: PathBuf,
        /// Where it goes: registry/repository:tag
        reference: OciReference,
        /// Reach the registry without TLS
        #[arg(long)]
        plain_http: bool,
    },
}

#[derive(clap::Subcommand)]
pub enum Sdk {
    /// Replace sdk/ with the SDK of this trimtab. The old copy moves to .trimtab/
    #[command(after_help = example!("plugin sdk update greeter"))]
    Update {
        #[arg(value_name = "DIR", default_value = ".")]
        folder: PathBuf,
    },
}

pub async fn plugin(command: Command) -> Result<()> {
    match command {
        Command::New { name, chart, .. } if chart.is_given() => new_from_chart(&name, &chart).await,
        Command::New { name, language, crd, .. } => {
            crd.map_or_else(|| scaffold(&name, language), |file| scaffold_from_crd(&name, language, &file))?;
            print(&format!(
                "Made {}. In it, run `trimtab plugin build` or `trimtab dev`.\n",
                text::line(&name.display().to_string(), 1024)
            ))
        }
        Command::Build { folder } => print(&format!("{}\n", Project::open(&folder)?.build().await?.display())),
        Command::Sdk(Sdk::Update { folder }) => print(&match update_sdk(&Project::open(&folder)?)? {
            Update::Current => "sdk/ is up to date.\n".into(),
            Update::Added => "Made sdk/.\n".into(),
            Update::Replaced(old) => {
                format!("Updated sdk/. The old copy is in {}.\n", text::line(&old.display().to_string(), 1024))
            }
        }),
        Command::Inspect { file, output } => {
            inspect(&if file.is_dir() { Project::open(&file)?.module()? } else { file }, output).await
        }
        Command::Push { file, reference, plain_http } => push(&file, reference, plain_http).await,
    }
}

async fn new_from_chart(folder: &Path, chart: &ChartSource) -> Result<()> {
    let notes = scaffold_chart(folder, chart).await?;
    notes.iter().for_each(|note| eprintln!("{}", text::line(note, 1024)));
    let shown = text::line(&folder.display().to_string(), 1024);
    let unbuilt = || {
        format!("{shown} is made, but lacks its module; `trimtab plugin build` and `trimtab test --update` finish it")
    };
    Project::open(folder)?.build().await.with_context(unbuilt)?;
    eprint!("{}", write_expected(&folder.join("tests/defaults")).await.with_context(unbuilt)?);
    print(&format!("Made {shown}. In it, run `trimtab dev`, or apply crd.yaml and `trimtab run -f reconciler.yaml`.\n"))
}

async fn inspect(file: &Path, output: Option<Format>) -> Result<()> {
    let (wasm, plugin) = load_file(file).await?;
    let (imports, exports) = plugin.interfaces();
    let form = match plugin.form() {
        Form::Component if wasm.starts_with(b"\0asm\x01\0\0\0") => "core module",
        Form::Component => "component",
        Form::Preview1Command => "WASI preview 1 command",
        Form::CliCommand => "wasi:cli command",
    };
    let known = [
        (Export::Reconciler, "reconcile"),
        (Export::Finalizer, "finalize"),
        (Export::Validator, "validate"),
        (Export::Mutator, "mutate"),
        (Export::Converter, "convert"),
        (Export::External, "external"),
    ];
    let hooks = Vec::from_iter(known.into_iter().filter(|(export, _)| plugin.has(*export)).map(|(_, hook)| hook));
    let hooks = if hooks.is_empty() { vec!["handler"] } else { hooks };
    let version = exports.iter().find_map(|name| Some(name.strip_prefix("trimtab:plugin/")?.split_once('@')?.1));
    let contract = version.map_or("Whitebox JSON".into(), |version| format!("trimtab:plugin@{version}"));
    let (size, digest) = (wasm.len(), plugin.digest());
    let imported = Vec::from_iter(imports.iter().map(|name| text::line(name, 200))).join("\n          ");
    print(&match output {
        Some(format) => format.render(&json!({"form": form, "hooks": hooks, "contract": contract, "size": size, "digest": digest, "imports": imports}))?,
        None => format!(
            "Form:     {form}\nHooks:    {}\nContract: {contract}\nSize:     {size} bytes\nDigest:   {digest}\nImports:  {imported}\n",
            hooks.join(", ")
        ),
    })
}

async fn push(file: &Path, reference: OciReference, plain_http: bool) -> Result<()> {
    ensure!(reference.digest.is_none(), "push to a tag; the digest follows from the content");
    let (wasm, plugin) = load_file(file).await?;
    let file_name = file.file_name().unwrap_or_default().to_string_lossy();
    let push = async {
        let registry = Registry::open(&reference, plain_http, Vec::new()).await?;
        trimtab_plugins::push(&registry, reference.version(), &file_name, &wasm, &plugin).await
    };
    let manifest = push.await.with_context(|| format!("cannot push to {reference}"))?;
    print(&format!("{}\n", OciReference { tag: None, ..reference.at(&manifest) }))
}
