//! Sorts what a client recorded into strands: the threads that can be replayed independently of each other.

use std::collections::HashMap;
use std::sync::Arc;

use cugate_core::{Nanos, Shape};

use super::script::Said;

/// A process with more is replayed as one thread, as each gets a row.
const MOST: usize = 64;

pub struct Launch {
    pub queue: u32,
    pub thread: u32,
    pub shape: Arc<Shape>,
    pub issued: Nanos,
    pub end: Nanos,
    pub duration: Nanos,
}

#[derive(Default)]
pub struct Strand {
    pub launches: Vec<Launch>,
    /// When each ended, and its thread.
    pub waits: Vec<(Nanos, u32)>,
    pub said: Vec<(Nanos, Said)>,
}

/// Threads that launch on the same queue, directly or through others, are one group, which its lowest stands for.
#[derive(Default)]
struct Groups(HashMap<u32, u32>);

impl Groups {
    fn of(&mut self, mut thread: u32) -> Option<u32> {
        loop {
            let parent = *self.0.get(&thread)?;
            if parent == thread {
                return Some(thread);
            }
            let grandparent = self.0[&parent];
            self.0.insert(thread, grandparent);
            thread = grandparent;
        }
    }

    fn new(launches: &[Launch]) -> Self {
        let (mut groups, mut owners) = (Self::default(), HashMap::new());
        for &Launch { queue, thread, .. } in launches {
            groups.0.entry(thread).or_insert(thread);
            let [one, other] = [thread, *owners.entry(queue).or_insert(thread)].map(|it| groups.of(it).unwrap_or(it));
            groups.0.insert(one.max(other), one.min(other));
        }
        groups
    }
}

impl Strand {
    /// Whether requests are served by the group that opens them, and not handed to another. Some may need no GPU.
    fn are_served_in_place(&self, groups: &mut Groups, leaders: &[u32]) -> bool {
        let (mut issued, mut open, mut balances) = (HashMap::<_, Vec<_>>::new(), HashMap::new(), HashMap::new());
        self.launches.iter().for_each(|it| issued.entry(groups.of(it.thread)).or_default().push(it.issued));
        // What came before the part that is replayed has no launches.
        let first = self.launches.first().map_or(0, |launch| launch.issued);
        for &(at, ref said) in &self.said {
            match said {
                Said::Began(opening) => match groups.of(opening.thread).filter(|group| leaders.contains(group)) {
                    Some(group) => _ = open.insert(opening.number, (at, group)),
                    None => return false,
                },
                Said::Ended(number) => {
                    let Some((began, group)) = open.remove(number).filter(|_| at >= first) else { continue };
                    let times = &issued[&Some(group)];
                    let is_served = times.get(times.partition_point(|time| *time < began)).is_some_and(|it| *it <= at);
                    *balances.entry(group).or_insert(0i64) += if is_served { 1 } else { -1 };
                }
                Said::Hint(key, _) if key == "request" || key == "deadline" => return false,
                Said::Hint(..) => {}
            }
        }
        balances.values().all(|balance| *balance > 0)
    }

    /// Each group that waits for the GPU is a strand, and the rest go with the first. A process stays whole unless it is
    /// clear whose each request is, which bare hints never say. Everything must be in order of time.
    pub fn split(self) -> Vec<Self> {
        let mut groups = Groups::new(&self.launches);
        let mut leaders: Vec<_> = self.waits.iter().filter_map(|(_, thread)| groups.of(*thread)).collect();
        leaders.sort_unstable();
        leaders.dedup();
        if !(2..=MOST).contains(&leaders.len()) || !self.are_served_in_place(&mut groups, &leaders) {
            return vec![self];
        }
        let mut strands: Vec<_> = leaders.iter().map(|_| Self::default()).collect();
        let mut place = |thread| groups.of(thread).and_then(|group| leaders.binary_search(&group).ok()).unwrap_or(0);
        self.launches.into_iter().for_each(|launch| strands[place(launch.thread)].launches.push(launch));
        self.waits.into_iter().for_each(|wait| strands[place(wait.1)].waits.push(wait));
        let mut open = HashMap::new();
        for (at, said) in self.said {
            let place = match &said {
                Said::Began(opening) => *open.entry(opening.number).or_insert_with(|| place(opening.thread)),
                Said::Ended(number) => open.remove(number).unwrap_or(0),
                Said::Hint(..) => 0,
            };
            strands[place].said.push((at, said));
        }
        strands
    }
}
