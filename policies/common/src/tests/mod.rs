//! Unit tests, in the virtual time of [`crate::fake`].

mod admission;
mod alarms;
mod modes;
mod presence;
mod ranks;
mod relief;

const MS: cugate_sdk::Nanos = cugate_sdk::MILLISECOND;
