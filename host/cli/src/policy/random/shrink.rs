//! Makes a failing scenario as small as it can.

use super::draft::Table;

/// Takes one step after another for as long as `fails` holds of the result. It gives up after `most_tries`.
/// `fails` returns `None` for what is no scenario, which is no try.
pub fn shrink(mut smallest: Table, most_tries: usize, mut fails: impl FnMut(&Table) -> Option<bool>) -> Table {
    let (mut steps, mut tries) = (smallest.smaller(), 0);
    // After a success it goes on from the same place, since the earlier steps have just been tried.
    let (mut next, mut untried) = (0, steps.len());
    while untried > 0 && tries < most_tries {
        next %= steps.len();
        let failed = fails(&steps[next]);
        tries += usize::from(failed.is_some());
        if failed == Some(true) {
            smallest = steps.swap_remove(next);
            steps = smallest.smaller();
            untried = steps.len();
        } else {
            (next, untried) = (next + 1, untried - 1);
        }
    }
    smallest
}

#[cfg(test)]
mod tests {
    use cugate_core::SECOND;
    use cugate_simulate::Scenario;

    use super::super::generate;
    use super::*;

    #[test]
    fn every_seed_gives_a_scenario_and_together_they_use_the_format() {
        let files: Vec<_> = (0..300).map(|seed| generate::scenario(seed, 11 * SECOND).to_toml()).collect();
        for file in &files {
            assert_eq!(Scenario::parse(file).err(), None, "{file}");
        }
        let keys = "placement reload-at mps swappable user tenant gpus change requests hints waits-for burst surge";
        for key in keys.split(' ') {
            assert!(files[..20].iter().any(|file| file.contains(&format!("\n{key} = "))), "the default lacks {key}");
        }
    }

    #[test]
    fn only_what_a_failure_needs_is_left() {
        let fails = |draft: &Table| Scenario::parse(&draft.to_toml()).ok().map(|_| draft.to_toml().contains("hints"));
        let drafts = (0..40).map(|seed| generate::scenario(seed, 11 * SECOND));
        let failing: Vec<_> = drafts.filter(|draft| fails(draft) == Some(true)).collect();
        assert!(failing.len() > 5);
        for draft in failing {
            let file = shrink(draft, 300, fails).to_toml();
            let keys: Vec<_> = file.lines().filter_map(|line| line.split_whitespace().next()).collect();
            assert_eq!(keys, ["version", "duration", "[[job]]", "name", "[[job.stream]]", "hints", "work"], "{file}");
            assert!(file.contains("duration = \"1ms\""), "{file}");
        }
    }
}
