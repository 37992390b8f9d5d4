//! The results of a simulation, for spreadsheets: a line for each stream of each run.

use cugate_core::text;
use cugate_simulate::StreamOutcome;

use super::figures::{Figure, OF_HEALTH, OF_MOVES, OF_RUN, OF_STREAM};
use super::results::{Results, Row};
use crate::output::Kind;

const START: &str = "policy,label,seed,job,stream,simulated,ejected,";

/// Somebody else's table is another kind of file.
pub const KIND: Kind =
    Kind { name: "CSV file of `cugate simulate`", matches: |head| head.starts_with(START.as_bytes()) };

pub fn report(results: &Results) -> String {
    let mut keys = Vec::new();
    for (key, _) in results.rows.iter().flat_map(|row| row.variant.settings.iter().chain(&row.variant.jobs)) {
        if !keys.contains(&key) {
            keys.push(key);
        }
    }
    let of_run = OF_RUN.iter().chain(&OF_MOVES).chain(&OF_HEALTH).map(|figure| figure.key);
    let figures = OF_STREAM.iter().map(|figure| figure.key).chain(of_run).chain(["missed_expectations"]);
    let header = keys.iter().map(|key| cell(&format!("set.{key}"))).chain(figures.map(String::from));
    let header: Vec<_> = header.collect();

    let columns = START.matches(',').count() + header.len();
    let mut csv = format!("{START}{}\n", header.join(","));
    let mut add = |names: [&str; 2], seed: u64, stream: &StreamOutcome, ejected: bool, rest: Vec<String>| {
        let mut line = vec![cell(names[0]), cell(names[1]), seed.to_string(), cell(&stream.job), cell(&stream.stream)];
        line.extend([true, ejected].map(|flag| flag.to_string()).into_iter().chain(rest));
        line.resize(columns, String::new());
        csv += &(line.join(",") + "\n");
    };
    for (seed, streams) in results.seeds.iter().zip(&results.alone) {
        for stream in streams {
            let rest = keys.iter().map(|_| String::new()).chain(numbers(&OF_STREAM, Some(stream)));
            add(["(alone)"; 2], *seed, stream, false, rest.collect());
        }
    }
    for row in &results.rows {
        for (index, (seed, run)) in results.seeds.iter().zip(&row.runs).enumerate() {
            let counted = Some(run).filter(|run| !run.ejected);
            for stream in &run.streams {
                let mut rest: Vec<_> = keys.iter().map(|key| value(row, key)).collect();
                rest.extend(numbers(&OF_STREAM, counted.and(Some(stream))));
                rest.extend(numbers(&OF_RUN, counted).chain(numbers(&OF_MOVES, counted)));
                rest.extend(numbers(&OF_HEALTH, Some(run)));
                rest.extend(row.misses.as_ref().map(|misses| misses[index].len().to_string()));
                add([&row.typed, &row.label()], *seed, stream, run.ejected, rest);
            }
        }
    }
    csv
}

/// A policy that was not given the setting has its fallback.
fn value(row: &Row, key: &str) -> String {
    let found = row.variant.jobs.iter().chain(&row.settings).find(|(other, _)| other == key);
    found.map_or(String::new(), |(_, value)| cell(value))
}

fn numbers<T>(figures: &[Figure<T>], of: Option<&T>) -> impl Iterator<Item = String> {
    figures.iter().map(move |figure| of.and_then(figure.of).map_or(String::new(), |number| number.to_string()))
}

/// Text that a spreadsheet would take for a formula gets an apostrophe before it. So does text after a semicolon, at
/// which some of them begin a cell.
fn cell(raw: &str) -> String {
    let is_number = raw.parse().is_ok_and(f64::is_finite);
    let defuse = |part: &str| match part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']) {
        true if !is_number => format!("'{part}"),
        _ => part.into(),
    };
    let safe = text::line(raw).split(';').map(defuse).collect::<Vec<_>>().join(";");
    if safe.contains([',', '"', ';']) { format!("\"{}\"", safe.replace('"', "\"\"")) } else { safe }
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_stays_text_and_numbers_stay_numbers() {
        for (raw, expected) in [
            ("=1+1", "'=1+1"),
            (" @SUM(A1)", "' @SUM(A1)"),
            ("-2+3", "'-2+3"),
            ("a;=1", "\"a;'=1\""),
            ("\t=1\n", r"\t=1\n"),
            ("a,\"b\"", r#""a,""b""""#),
            ("-5", "-5"),
        ] {
            assert_eq!(super::cell(raw), expected);
        }
    }
}
