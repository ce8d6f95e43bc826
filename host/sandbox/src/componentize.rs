//! Makes a component of a core module, also of one whose toolchain knows neither WIT nor WASI 0.2, as Go's does not.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME as PREVIEW1, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER as ADAPTER,
};
use wasmparser::{Parser, Payload};
use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};
use wit_parser::Resolve;

const CONTRACT: &str = include_str!("../../../wit/plugin.wit");

pub fn encode(mut wasm: Vec<u8>) -> Result<Vec<u8>> {
    let (mut has_type, mut uses_preview1, mut items) = (false, false, BTreeSet::new());
    for payload in Parser::new(0).parse_all(&wasm) {
        match payload? {
            Payload::CustomSection(section) => has_type |= section.name().starts_with("component-type"),
            Payload::ImportSection(imports) => {
                for import in imports.into_imports() {
                    let module = import?.module;
                    uses_preview1 |= module == PREVIEW1;
                    items.extend(interface(module).map(|name| format!("import {name};")));
                }
            }
            Payload::ExportSection(exports) => {
                for export in exports {
                    items.extend(interface(export?.name).map(|name| format!("export {name};")));
                }
            }
            _ => {}
        }
    }
    if !has_type && !items.is_empty() {
        let (mut resolve, items) = (Resolve::default(), String::from_iter(items));
        ensure!(items.len() < CONTRACT.len(), "it names interfaces that the contract lacks");
        let package = resolve.push_source("plugin.wit", &format!("{CONTRACT}world module {{ {items} }}"))?;
        let world = resolve.select_world(&[package], Some("module"))?;
        embed_component_metadata(&mut wasm, &resolve, world, StringEncoding::UTF8)?;
    }
    let encoder = ComponentEncoder::default().validate(true).module(&wasm)?;
    if uses_preview1 { encoder.adapter(PREVIEW1, ADAPTER)? } else { encoder }.encode()
}

/// The interface of the contract that an import or export belongs to.
fn interface(name: &str) -> Option<&str> {
    let (interface, _version) = name.strip_prefix("trimtab:plugin/")?.split_once('@')?;
    interface.bytes().all(|letter| letter.is_ascii_lowercase()).then_some(interface)
}
