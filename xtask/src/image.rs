//! The host's image, made with no container runtime.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};
use trimtab_contract::digest;
use trimtab_testbed::{Scratch, build_helm_plugin, build_host, build_plugins, registry_tool, run, workspace_root};

const USER: &str = "65532";
const CACHE: &str = "var/cache/trimtab";
const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

pub enum Destination<'a> {
    Registry(&'a str),
    /// A tar of the OCI image layout.
    Archive(&'a Path),
}

/// With no `host`, a release build is made.
pub fn build(host: Option<&Path>, destination: Destination<'_>) -> Result<()> {
    let host = host.map_or_else(|| build_host("lto"), |host| Ok(host.to_owned()))?;
    build_helm_plugin()?;
    let (plugins, stage) = (build_plugins()?, Scratch::new()?);
    let (root, layer, layout) = (stage.join("root"), stage.join("layer.tar"), stage.join("layout"));
    run(Command::new(workspace_root()?.join("deploy/image-root.sh")).args([&host, &plugins, &root]))?;
    run(tar("-cf", &layer, "0", &root).args(["--exclude", CACHE]).args(entries(&root)?))?;
    run(tar("-rf", &layer, USER, &root).arg(CACHE))?;
    let unpacked = digest(&fs::read(&layer)?);
    run(Command::new("gzip").args(["--no-name", "--fast"]).arg(&layer))?;

    fs::create_dir_all(layout.join("blobs/sha256"))?;
    let store = |media_type: &str, blob: &[u8]| -> Result<Value> {
        let digest = digest(blob);
        fs::write(layout.join("blobs").join(digest.replace(':', "/")), blob)?;
        Ok(json!({"mediaType": media_type, "digest": digest, "size": blob.len()}))
    };
    let architecture = std::env::consts::ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64");
    let config = json!({
        "os": "linux", "architecture": architecture, "rootfs": {"type": "layers", "diff_ids": [unpacked]},
        "config": {
            "User": format!("{USER}:{USER}"), "Entrypoint": ["trimtab"],
            "Env": ["PATH=/bin", format!("TRIMTAB_CACHE_DIR=/{CACHE}")],
        },
    });
    let manifest = json!({
        "schemaVersion": 2, "mediaType": MANIFEST,
        "config": store("application/vnd.oci.image.config.v1+json", config.to_string().as_bytes())?,
        "layers": [store("application/vnd.oci.image.layer.v1.tar+gzip", &fs::read(layer.with_extension("tar.gz"))?)?],
    });
    let mut described = store(MANIFEST, manifest.to_string().as_bytes())?;
    described["annotations"]["org.opencontainers.image.ref.name"] =
        concat!("trimtab:", env!("CARGO_PKG_VERSION")).into();
    fs::write(layout.join("index.json"), json!({"schemaVersion": 2, "manifests": [described]}).to_string())?;
    fs::write(layout.join("oci-layout"), json!({"imageLayoutVersion": "1.0.0"}).to_string())?;
    match destination {
        Destination::Registry(reference) => {
            run(Command::new(registry_tool("crane")?).arg("push").arg(&layout).arg(reference))
        }
        Destination::Archive(file) => {
            run(tar("-cf", &std::path::absolute(file)?, "0", &layout).args(entries(&layout)?))
        }
    }
}

/// With no time and no user of this machine.
fn tar(verb: &str, archive: &Path, owner: &str, folder: &Path) -> Command {
    let mut tar = Command::new("tar");
    tar.arg(verb).arg(archive).args(["--sort=name", "--mtime=@0", "--numeric-owner", "--mode=u=rwX,go=rX"]);
    tar.args(["--owner", owner, "--group", owner]).current_dir(folder);
    tar
}

fn entries(folder: &Path) -> Result<Vec<std::ffi::OsString>> {
    let mut names = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect::<Result<Vec<_>>>()?;
    names.sort();
    Ok(names)
}
