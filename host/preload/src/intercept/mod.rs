//! How calls reach us: by linking, by `dlsym`, or through the driver's own resolvers.

mod dlsym;
mod symbol;
mod table;

pub use symbol::driver;
