//! Pages whose Rust examples are doctests. They are not in the SDK's crate, which is copied into projects without them.
#![cfg(doctest)]

#[doc = include_str!("../../../../../docs/parts.md")]
mod parts {}
