//! Names of work, for people.

use cpp_demangle::{DemangleOptions, Symbol};
use cugate_core::{LaunchKind, Shape, text};

const MAX_NAME: usize = 400;

/// Keeps what fits and then fails, since a short symbol can demangle to gigabytes.
struct Bounded(String);

impl std::fmt::Write for Bounded {
    fn write_str(&mut self, piece: &str) -> std::fmt::Result {
        self.0.push_str(piece);
        if self.0.len() > MAX_NAME { Err(std::fmt::Error) } else { Ok(()) }
    }
}

pub(crate) fn kind_name(kind: LaunchKind) -> &'static str {
    match kind {
        LaunchKind::Kernel => "kernel",
        LaunchKind::Graph => "graph",
        LaunchKind::Copy => "copy",
        LaunchKind::Memset => "memset",
    }
}

/// The demangled name without its parameters, at a bounded length. It may hold any character.
pub fn display_name(shape: &Shape) -> String {
    let mut name = Bounded(String::new());
    // Without the prefix, a kernel named `f` would demangle to the type `float`.
    let symbol = shape.name.starts_with("_Z").then(|| Symbol::new(shape.name.as_bytes()).ok()).flatten();
    let options = DemangleOptions::new().no_params().no_return_type();
    let demangled = symbol.is_some_and(|symbol| symbol.structured_demangle(&mut name, &options).is_ok());
    let name = match &*shape.name {
        _ if demangled || name.0.len() > MAX_NAME => &name.0,
        "" => kind_name(shape.kind),
        plain => plain,
    };
    if name.len() > MAX_NAME { format!("{}…", text::clip(name, MAX_NAME)) } else { name.into() }
}
