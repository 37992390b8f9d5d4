//! Lists the bundled policies: every `policies/NAME/policy.wasm`.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let root = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("../../policies");
    let mut folders: Vec<_> = fs::read_dir(&root).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    folders.sort();
    let mut list = String::from("&[");
    for folder in folders {
        let file = folder.join("policy.wasm");
        if let Some(name) = folder.file_name().filter(|_| file.is_file()) {
            write!(list, "({name:?}, include_bytes!({file:?})),")?;
        }
    }
    fs::write(Path::new(&env::var("OUT_DIR")?).join("bundled.rs"), list + "]")?;
    println!("cargo::rerun-if-changed={}", root.display());
    println!("cargo::rustc-env=TARGET={}", env::var("TARGET")?);
    Ok(())
}
