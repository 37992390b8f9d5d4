//! Checks what a component imports and exports, and gives it its imports.

use cugate_core::text;
use wasmtime::component::types::ComponentItem;
use wasmtime::component::{Component, Linker, LinkerInstance};

use crate::error::LoadError;
use crate::exports::Linked;
use crate::host::Host;
use crate::{imports, outlook, residency, wasi};

/// The version of `wit/`. A policy built against any of its patch releases loads.
pub const INTERFACE_VERSION: &str = "0.1.0";

/// What a component says of itself. The text is safe to print.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Inspection {
    /// The version of `cugate:scheduler` that it was built against.
    pub interface: String,
    pub imports: Vec<String>,
    pub exports: Vec<String>,
    /// The functions of `cugate:scheduler` that it imports, and so the only ones that it can call.
    pub calls: Vec<String>,
    /// Whether it exports the optional `state` interface.
    pub state: bool,
    /// Whether it exports the optional `memory` interface.
    pub memory: bool,
    /// Whether it exports the optional `residency-hooks` interface.
    pub residency: bool,
}

type Define = fn(&mut LinkerInstance<Host>) -> wasmtime::Result<()>;

/// What links each interface of ours that a policy may import.
const INTERFACES: [(&str, Define); 6] = [
    ("cugate:scheduler/host", imports::define),
    ("cugate:scheduler/residency", residency::define),
    ("cugate:scheduler/sharing", outlook::define_sharing),
    ("cugate:scheduler/pending", outlook::define_pending),
    ("cugate:scheduler/gpus", outlook::define_gpus),
    ("cugate:scheduler/tenants", outlook::define_tenants),
];

fn shown(name: &str) -> String {
    text::line(text::clip(name, 200))
}

pub fn link(component: &Component) -> Result<(Linked, Inspection), LoadError> {
    let (engine, ty) = (component.engine(), component.component_type());
    let mut exports = ty.exports(engine);
    let version = exports.find_map(|(name, _)| name.strip_prefix("cugate:scheduler/hooks@"));
    let version = version.ok_or_else(|| LoadError::Interface("a component that does not export its `hooks`".into()))?;
    if !version.starts_with("0.1.") {
        return Err(LoadError::Interface(format!("cugate:scheduler@{}", shown(version))));
    }

    let mut linker = Linker::new(engine);
    let (mut imports, mut calls) = (Vec::new(), Vec::new());
    for (name, item) in ty.imports(engine) {
        let (interface, version) = name.split_once('@').unwrap_or((name, ""));
        if let ComponentItem::ComponentInstance(imported) = &item.ty
            && interface.starts_with("cugate:scheduler/")
        {
            let functions = imported.exports(engine).filter(|(_, it)| matches!(it.ty, ComponentItem::ComponentFunc(_)));
            calls.extend(functions.map(|(name, _)| shown(name)));
        }
        let ours = INTERFACES.iter().find(|(ours, _)| *ours == interface && version.starts_with("0.1."));
        let defined = match item.ty {
            ComponentItem::Type(_) => continue,
            _ if interface == "cugate:scheduler/types" => Ok(()),
            _ if let Some((_, define)) = ours => linker.instance(name).and_then(|mut instance| define(&mut instance)),
            ComponentItem::ComponentInstance(imported) if name.starts_with("wasi:") && version.starts_with("0.2.") => {
                linker.instance(name).and_then(|mut instance| wasi::define(&mut instance, engine, interface, &imported))
            }
            _ => return Err(LoadError::Import(shown(name))),
        };
        defined.map_err(LoadError::mismatch)?;
        imports.push(shown(name));
    }
    let linked = linker.instantiate_pre(component).and_then(Linked::new).map_err(LoadError::mismatch)?;
    let (state, memory, residency) = (linked.has_state(), linked.has_memory(), linked.has_residency());
    let exports = ty.exports(engine).map(|(name, _)| shown(name)).collect();
    Ok((linked, Inspection { interface: shown(version), imports, exports, calls, state, memory, residency }))
}
