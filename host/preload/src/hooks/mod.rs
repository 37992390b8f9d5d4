//! How calls reach us, and what each family of calls means. A hook reads its arguments, calls down and forwards.

#[macro_use]
mod define;

mod contexts;
mod cuda;
mod dlsym;
mod graphs;
mod hints;
mod launches;
mod loader;
mod memory;
mod resolver;
mod streams;
mod symbol;
