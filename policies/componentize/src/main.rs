//! Reads a core module built with the SDK from standard input, and writes the component to standard output.
#![forbid(unsafe_code)]

use std::io::{Read, Write, stdin, stdout};

fn main() -> anyhow::Result<()> {
    let mut module = Vec::new();
    stdin().read_to_end(&mut module)?;
    let component = wit_component::ComponentEncoder::default().validate(true).module(&module)?.encode()?;
    Ok(stdout().write_all(&component)?)
}
