//! The ids of jobs and connections.

/// A client's id is that of its connection.
pub type ConnectionId = u32;

/// The next id after `last` that is neither zero nor taken.
pub fn next_free(last: u32, taken: impl Fn(u32) -> bool) -> u32 {
    (1..=u32::MAX).map(|step| last.wrapping_add(step)).find(|id| *id != 0 && !taken(*id)).unwrap_or(last)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_wrap_around_past_zero_and_those_in_use() {
        assert_eq!(next_free(7, |_| false), 8);
        assert_eq!(next_free(u32::MAX - 1, |id| id == u32::MAX || id == 1), 2);
    }
}
