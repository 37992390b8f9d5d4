//! Builds the policies of `tests/policies` into components.

use std::fmt::Write;

use wit_bindgen_core::wit_parser::abi::{AbiVariant, WasmSignature, WasmType};
use wit_bindgen_core::wit_parser::{Resolve, WorldItem};
use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};

use crate::harness::{Machine, repository};

pub const WIT: &str = include_str!("../../wit/scheduler.wit");

fn read(file: &str) -> String {
    std::fs::read_to_string(repository("tests/policies").join(file)).unwrap()
}

/// Saves by a rename, as editors do.
pub fn save(machine: &Machine, file: &str, bytes: &[u8]) {
    std::fs::write(machine.path("saving"), bytes).unwrap();
    std::fs::rename(machine.path("saving"), machine.path(file)).unwrap();
}

#[track_caller]
pub fn assert_says(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "expected {parts:?} in: {text}");
}

/// The policy in `tests/policies/NAME.wat`.
pub fn load(name: &str) -> Vec<u8> {
    build(name, &read(&format!("{name}.wat")))
}

/// A policy that asks about every launch and lets it run.
pub fn harmless(name: &str) -> Vec<u8> {
    build(name, "")
}

/// Its other hooks bring that one about, where it takes a timer, a held launch or saved state.
pub fn looping_in(hook: &str) -> Vec<u8> {
    let lure = match hook {
        "timer" => "(func $job-busy (type $job-busy) (call $host.set-timer (i32.const 1) (i64.const 0)))",
        "launch-started" => {
            "(func $launch (type $launch) (call $host.set-job-mode (local.get 1) (i32.const 0)) (global.get $hold))"
        }
        "restore" => r#"(data (i32.const 1028) "\01") (func $save (type $save) (i32.const 1024))"#,
        _ => "",
    };
    build("loop", &format!("(func ${hook} (type ${hook}) (loop (br 0)) unreachable) {lure}"))
}

/// One function in which each of many values is live across many branches: minutes of register allocation.
pub fn slow_to_compile() -> Vec<u8> {
    let step = |n| {
        format!(
            "(if (i32.load (local.get {})) (then (local.set {} (call $f (local.get {})))))",
            n % 4999,
            n % 4993,
            n % 4987
        )
    };
    let body: String = (0..40_000).map(step).collect();
    build(
        "slow",
        &format!(
            "(func $f (param i32) (result i32) (local {}) (loop {body} (br 0)) unreachable) (func $timer (type $timer) (drop (call $f (i32.const 0))))",
            "i32 ".repeat(5000)
        ),
    )
}

fn uses_wasi(hooks: &str) -> bool {
    hooks.contains(r#"(import "wasi:"#)
}

pub fn build(name: &str, hooks: &str) -> Vec<u8> {
    build_against(WIT, if uses_wasi(hooks) { "informed-policy" } else { "policy" }, name, hooks)
}

/// Like [`build`], for a world of another interface.
pub fn build_against(wit: &str, world: &str, name: &str, hooks: &str) -> Vec<u8> {
    let mut resolve = Resolve::new();
    let package = resolve.push_str("scheduler.wit", wit).unwrap();
    let mut world = resolve.select_world(&[package], Some(world)).unwrap();
    let (mut imports, mut exports) = (String::new(), String::new());
    let sides = [
        (&resolve.worlds[world].imports, AbiVariant::GuestImport),
        (&resolve.worlds[world].exports, AbiVariant::GuestExport),
    ];
    for (items, side) in sides {
        for (key, item) in items {
            let WorldItem::Interface { id, .. } = item else { continue };
            let interface = resolve.name_world_key(key);
            for (function, definition) in &resolve.interfaces[*id].functions {
                let ty = signature(&resolve.wasm_signature(side, definition));
                if side == AbiVariant::GuestImport {
                    let own = resolve.interfaces[*id].name.as_deref();
                    let owner = own.filter(|own| ["pending", "gpus", "tenants"].contains(own)).unwrap_or("host");
                    writeln!(imports, r#"(import "{interface}" "{function}" (func ${owner}.{function} {ty}))"#)
                        .unwrap();
                    continue;
                }
                writeln!(
                    exports,
                    r#"(type ${function} (func {ty})) (export "{interface}#{function}" (func ${function}))"#
                )
                .unwrap();
                if !hooks.contains(&format!("(func ${function} ")) {
                    writeln!(exports, "(func ${function} (type ${function}) {})", default_body(function, name))
                        .unwrap();
                }
            }
        }
    }
    let module =
        format!(r#"(module {imports} {hooks} {} {exports} (data (i32.const 128) "{name}"))"#, read("base.wat"));
    let mut module = wat::parse_str(module).unwrap();
    if uses_wasi(hooks) {
        let package = resolve.push_str("wasi.wit", &read("wasi.wit")).unwrap();
        world = resolve.select_world(&[package], None).unwrap();
    }
    embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8).unwrap();
    ComponentEncoder::default().module(&module).unwrap().encode().unwrap()
}

fn signature(signature: &WasmSignature) -> String {
    let name = |ty: &WasmType| match ty {
        WasmType::I64 | WasmType::PointerOrI64 => " i64",
        WasmType::F64 => " f64",
        _ => " i32",
    };
    let list = |types: &[WasmType]| types.iter().map(name).collect::<String>();
    format!("(param{}) (result{})", list(&signature.params), list(&signature.results))
}

fn default_body(hook: &str, name: &str) -> String {
    match hook {
        "describe" => format!(
            "(i32.store (i32.const 64) (i32.const 128)) (i32.store (i32.const 68) (i32.const {})) (i32.const 64)",
            name.len()
        ),
        "job-joined" => "(call $host.set-job-mode (local.get 0) (global.get $ask))".into(),
        // The memory at zero is zero: `ok`, and an empty list.
        "configure" | "save" => "(i32.const 0)".into(),
        "launch" => "(global.get $run)".into(),
        "allow-allocation" => "(i32.const 1)".into(),
        _ => String::new(),
    }
}
