//! A scenario file as a tree, which can be made smaller and written as a person would write it.

use cugate_core::Nanos;
use cugate_core::units::show_duration;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// TOML that is kept or left out as a whole.
    Plain(String),
    /// Fewer make a smaller scenario.
    Count(u64),
    /// An earlier one makes a smaller scenario.
    Moment(Nanos),
    /// The mean of an exponential distribution. The mean alone makes a smaller scenario.
    Around(Box<Value>),
    List(Vec<Value>),
    Table(Table),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table(pub Vec<(&'static str, Value)>);

/// These are written under headings, and other tables within a line.
const SECTIONS: [&str; 3] = ["gpu", "job", "stream"];
/// Never left out, since its default is longer. The reader refuses the loss of any other key that is needed.
const KEPT: &str = "duration";

impl Value {
    /// The text must need no escapes.
    pub fn text(text: impl std::fmt::Display) -> Self {
        Self::Plain(format!("\"{text}\""))
    }

    pub fn bare(value: impl ToString) -> Self {
        Self::Plain(value.to_string())
    }

    pub fn time(time: Nanos) -> Self {
        Self::text(show_duration(time).replace('µ', "u"))
    }

    fn inline(&self) -> String {
        match self {
            Self::Plain(toml) => toml.clone(),
            Self::Count(count) => count.to_string(),
            Self::Moment(time) => Self::time(*time).inline(),
            Self::Around(mean) => format!("{{ exponential = {} }}", mean.inline()),
            Self::List(items) => format!("[{}]", items.iter().map(Self::inline).collect::<Vec<_>>().join(", ")),
            Self::Table(table) => format!("{{ {} }}", table.0.iter().map(entry).collect::<Vec<_>>().join(", ")),
        }
    }

    fn smaller(&self) -> Vec<Self> {
        match self {
            Self::Plain(_) | Self::Count(..=2) | Self::Moment(..2_000_000) => Vec::new(),
            Self::Count(count) => vec![Self::Count(count.div_ceil(2)), Self::Count(count - 1)],
            Self::Moment(time) => [8, 2].map(|by| Self::Moment((time / by / 1_000_000).max(1) * 1_000_000)).into(),
            Self::Around(mean) => vec![(**mean).clone()],
            Self::List(items) => {
                let changed = |index, by: Option<Self>| [&items[..index], by.as_slice(), &items[index + 1..]].concat();
                let fewer = (0..items.len()).filter(|_| items.len() > 1).map(|index| changed(index, None));
                let less = |index: usize| items[index].smaller().into_iter().map(move |it| changed(index, Some(it)));
                fewer.chain((0..items.len()).flat_map(less)).map(Self::List).collect()
            }
            Self::Table(table) => table.smaller().into_iter().filter(|it| !it.0.is_empty()).map(Self::Table).collect(),
        }
    }
}

fn entry((key, value): &(&str, Value)) -> String {
    format!("{key} = {}", value.inline())
}

impl Table {
    pub fn set(&mut self, key: &'static str, value: Value) {
        self.0.push((key, value));
    }

    /// Every table that is one step smaller. Not all of them are scenarios.
    pub fn smaller(&self) -> Vec<Self> {
        let mut smaller = Vec::new();
        for (index, (key, value)) in self.0.iter().enumerate() {
            let without = (*key != KEPT).then_some(None);
            for replacement in without.into_iter().chain(value.smaller().into_iter().map(|value| Some((*key, value)))) {
                smaller.push(Self([&self.0[..index], replacement.as_slice(), &self.0[index + 1..]].concat()));
            }
        }
        smaller
    }

    pub fn to_toml(&self) -> String {
        self.under("")
    }

    fn under(&self, path: &str) -> String {
        let (sections, plain): (Vec<_>, Vec<_>) =
            self.0.iter().partition(|(key, value)| SECTIONS.contains(key) && !matches!(value, Value::Plain(_)));
        let mut toml: String = plain.into_iter().map(|pair| entry(pair) + "\n").collect();
        for (key, value) in sections {
            let (heading, tables) = match value {
                Value::List(tables) => (format!("[[{path}{key}]]"), &tables[..]),
                table => (format!("[{path}{key}]"), std::slice::from_ref(table)),
            };
            for table in tables {
                if let Value::Table(table) = table {
                    toml += &format!("\n{heading}\n{}", table.under(&format!("{path}{key}.")));
                }
            }
        }
        toml
    }

    /// The `[[job]]` of this name.
    pub fn job(&mut self, name: &str) -> Option<&mut Self> {
        let (_, Value::List(jobs)) = self.0.iter_mut().find(|(key, _)| *key == "job")? else { return None };
        jobs.iter_mut().find_map(|job| match job {
            Value::Table(job) if job.0.contains(&("name", Value::text(name))) => Some(job),
            _ => None,
        })
    }
}
