//! Real modules: the workspace's plugins, and small ones for what no SDK would produce.

use std::path::PathBuf;
use std::sync::LazyLock;

use wit_component::{StringEncoding, embed_component_metadata};

use super::repository;

pub fn plugin(name: &str) -> PathBuf {
    static PLUGINS: LazyLock<PathBuf> = LazyLock::new(|| trimtab_testbed::build_plugins().unwrap());
    PLUGINS.join(format!("{name}.wasm"))
}

/// The probe as another version of itself: `l`, `m`, `r`, `x` and `z` change what it does, and any other letter
/// only says so.
pub fn probe_version(version: char) -> Vec<u8> {
    let mut module = std::fs::read(plugin("probe")).unwrap();
    let marker = module.windows(15).position(|bytes| bytes == b"probe-version-a").unwrap();
    module[marker + 14] = version as u8;
    module
}

/// A core module that returns `text` as its one object, whatever that is. `extra` is more of its body.
pub fn handmade(text: &str, extra: &str) -> Vec<u8> {
    let escape = |bytes: &[u8]| bytes.iter().map(|byte| format!("\\{byte:02x}")).collect::<String>();
    // ok(objects(list at 32, one item)), then that item: the text at 40.
    let words = [0, 0, 32, 1, 40, u32::try_from(text.len()).unwrap()].map(u32::to_le_bytes).concat();
    let mut module = wat::parse_str(format!(
        r#"(module
            (import "trimtab:plugin/host@1.0.0" "[resource-drop]context" (func $drop (param i32)))
            (memory (export "memory") 1)
            (data (i32.const 16) "{}{}")
            (func (export "trimtab:plugin/reconciler@1.0.0#reconcile") (param i32) (result i32)
                (call $drop (local.get 0))
                (i32.const 16))
            {extra})"#,
        escape(&words),
        escape(text.as_bytes()),
    ))
    .unwrap();
    let mut contract = wit_parser::Resolve::default();
    let (package, _) = contract.push_path(repository("wit")).unwrap();
    let world = contract.select_world(&[package], Some("plugin")).unwrap();
    embed_component_metadata(&mut module, &contract, world, StringEncoding::UTF8).unwrap();
    module
}
