//! What a client and its scheduler tell each other about where its memory is.

use std::fmt;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use crate::types::{Nanos, Rules, SECOND};

/// The least time for which a process that got no room runs from host memory, before it asks again.
pub const EXCUSED: Nanos = SECOND;

impl Rules {
    /// The longest that a job waits for room on a card whose jobs have this much that can move. Turns there last
    /// seconds, and have to grow with the time that moves take.
    pub fn longest_wait_for_room(&self, movable: u64) -> Nanos {
        self.max_hold.saturating_mul(12).saturating_mul(movable.div_ceil(16 << 30).max(1))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    #[default]
    In,
    Out,
}

impl Direction {
    pub fn name(self) -> &'static str {
        match self {
            Self::In => "in",
            Self::Out => "out",
        }
    }
}

/// Memory that can move.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Footprint {
    pub on_card: u64,
    pub off_card: u64,
    /// What is off the card, and the space that is kept for the rest.
    pub host: u64,
}

impl Footprint {
    pub fn movable(self) -> u64 {
        self.on_card + self.off_card
    }
}

impl std::iter::Sum for Footprint {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |sum, part| Self {
            on_card: sum.on_card + part.on_card,
            off_card: sum.off_card + part.off_card,
            host: sum.host + part.host,
        })
    }
}

/// A client's account of itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lodging {
    /// Absent unless it is swappable.
    pub footprint: Option<Footprint>,
    /// Present while threads wait: for what is off the card, and the largest of them to allocate this much more.
    pub wants: Option<u64>,
    /// The [`Terms::refusals`] that it knew of. A later refusal has answered `wants` already.
    pub refusals: u32,
    /// It is coming back by itself, and so takes room that `footprint` does not show yet.
    pub returning: bool,
    /// The card's free memory, if it could be measured.
    pub free: Option<u64>,
}

/// What the scheduler has decided about a client's memory. The default is that of a client without one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Terms {
    /// The scheduler knows that it is swappable.
    pub is_swappable: bool,
    /// Rises with each move that it is to make.
    pub order: u32,
    pub direction: Direction,
    /// It waits for room, since the policy may make some.
    pub waits: bool,
    /// For how long at most.
    pub patience: Nanos,
    /// An eviction is under way on the card. Only those who wait for room are told.
    pub clearing: bool,
    /// Rises to end the waits that are under way.
    pub refusals: u32,
    /// It was evicted by hand, and runs where it is.
    pub parked: bool,
    /// The most host memory that it may have for swapping.
    pub host_room: u64,
    /// It should set that up ahead of its next eviction.
    pub prepares: bool,
    /// What the policy could move off the card for it.
    pub reclaimable: u64,
    /// Once nobody makes room, allocations that do not fit go to the host, until this much is off the card.
    pub overflow: u64,
}

/// Why a move was not made, or not completed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Obstacle {
    SwapSpace,
    HostMemory { needed: u64, spare: u64 },
    Cgroup { needed: u64, spare: u64 },
    CardFull { needed: u64, free: u64 },
    Unfinished,
    NoContext,
    Exiting,
    Driver(i32),
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::SwapSpace => {
                write!(f, "it would pass the arbiter's --swap-space; raise that, or restore another job")
            }
            Self::HostMemory { needed, spare } => write!(
                f,
                "it needs {} of host memory, and the machine can spare {}; free some",
                ByteSize(needed),
                ByteSize(spare)
            ),
            Self::Cgroup { needed, spare } => write!(
                f,
                "it needs {} of host memory, and its cgroup's limit leaves {}; raise that limit",
                ByteSize(needed),
                ByteSize(spare)
            ),
            Self::CardFull { needed, free } => write!(
                f,
                "it needs {} on the card, which has {} free; evict or end another job",
                ByteSize(needed),
                ByteSize(free)
            ),
            Self::Unfinished => write!(f, "its work or graph capture did not end within --max-hold; try again"),
            Self::NoContext => write!(f, "it has no CUDA context to copy with; try again once it uses the GPU"),
            Self::Exiting => write!(f, "it is exiting"),
            Self::Driver(status) => write!(f, "the driver gave CUDA error {status}; run `cugate doctor`"),
        }
    }
}

/// The end of one move.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Moved {
    /// The [`Terms::order`] that it answers, or zero if the client made it by itself.
    pub order: u32,
    pub direction: Direction,
    pub bytes: u64,
    /// For how long the client's threads were held.
    pub took: Nanos,
    pub obstacle: Option<Obstacle>,
}
