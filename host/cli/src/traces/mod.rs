//! What `report` and `explain` share: a trace that is read several times over, so that none of it need be kept.

mod budget;
mod input;
mod survey;
mod tally;

pub use budget::Budget;
pub use input::Input;
pub use survey::{Survey, Window, WindowArgs};
pub use tally::{Cover, Spread};

pub type Span = std::ops::Range<cugate_core::Nanos>;
