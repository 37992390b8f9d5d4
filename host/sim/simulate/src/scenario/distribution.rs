//! Times and counts that vary by chance.

use std::marker::PhantomData;

use fastrand::Rng;
use serde::Deserialize;
use toml::Value;

use super::value::{Ranged, Text};

/// How many standard deviations the 99th percentile of a normal distribution is above its median.
const Z_99: f64 = 2.326_347_874;
const FORMS: &str = "give one value, or a table with one of the keys uniform, exponential, log-normal and choice";

#[derive(Clone, Debug)]
enum Law {
    Uniform(u64, u64),
    Exponential,
    LogNormal {
        sigma: f64,
    },
    /// Each value, with the sum of the weights up to it.
    Choice(Vec<(u64, f64)>),
}

#[derive(Clone, Debug)]
pub struct Distribution {
    /// The value if it is fixed; otherwise the mean, the median or the least.
    pub typical: u64,
    law: Option<Law>,
    /// What is drawn is kept between these.
    range: (u64, u64),
}

impl Default for Distribution {
    fn default() -> Self {
        Self { typical: 1, law: None, range: (1, 1) }
    }
}

/// With a mean of 1.
pub fn exponential(random: &mut Rng) -> f64 {
    -(1.0 - random.f64()).ln()
}

impl Distribution {
    pub fn varies(&self) -> bool {
        self.law.is_some()
    }

    /// A fixed value takes nothing from `random`.
    pub fn draw(&self, random: &mut Rng) -> u64 {
        let factor = match &self.law {
            None => return self.typical,
            Some(Law::Uniform(least, most)) => return random.u64(*least..=*most),
            Some(Law::Choice(values)) => {
                let point = random.f64() * values[values.len() - 1].1;
                return values[values.partition_point(|(_, sum)| *sum <= point).min(values.len() - 1)].0;
            }
            Some(Law::Exponential) => exponential(random),
            Some(Law::LogNormal { sigma }) => {
                let normal = (2.0 * exponential(random)).sqrt() * (std::f64::consts::TAU * random.f64()).cos();
                (sigma * normal).exp()
            }
        };
        ((self.typical as f64 * factor).round() as u64).clamp(self.range.0, self.range.1)
    }
}

/// In a file: one `T`, or a distribution of them.
#[derive(Deserialize)]
#[serde(try_from = "Value", bound = "T: Ranged")]
pub struct Varying<T>(pub Distribution, PhantomData<T>);

impl<T> Default for Varying<T> {
    fn default() -> Self {
        Self(Distribution::default(), PhantomData)
    }
}

impl<T: Ranged> TryFrom<Value> for Varying<T> {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let (typical, law) = match &value {
            Value::Table(table) => match Vec::from_iter(table)[..] {
                [(name, terms)] => law::<T>(name, terms).map(|(typical, law)| (typical, Some(law)))?,
                _ => return Err(FORMS.into()),
            },
            Value::Array(_) => return Err(FORMS.into()),
            value => (one::<T>(value)?, None),
        };
        Ok(Self(Distribution { typical, law, range: T::RANGE }, PhantomData))
    }
}

fn one<T: Ranged>(value: &Value) -> Result<u64, String> {
    T::read(Text::try_from(value.clone())?)
}

fn number(value: &Value) -> Option<f64> {
    Text::try_from(value.clone()).ok()?.0.parse().ok()
}

fn law<T: Ranged>(name: &str, terms: &Value) -> Result<(u64, Law), String> {
    match (name, terms) {
        ("uniform", _) => {
            let ends = terms.as_array().into_iter().flatten().map(one::<T>).collect::<Result<Vec<_>, _>>()?;
            match ends[..] {
                [least, most] if least <= most => Ok((least, Law::Uniform(least, most))),
                _ => Err("give `uniform` its two ends, the lower first, as in { uniform = [LEAST, MOST] }".into()),
            }
        }
        ("exponential", Value::Table(_) | Value::Array(_)) => Err("give its mean, as in { exponential = MEAN }".into()),
        ("exponential", mean) => Ok((one::<T>(mean)?, Law::Exponential)),
        ("log-normal" | "log_normal" | "lognormal", _) => log_normal::<T>(terms),
        ("choice", _) => choice::<T>(terms),
        _ => Err(format!("`{name}` is no distribution; {FORMS}")),
    }
}

fn log_normal<T: Ranged>(terms: &Value) -> Result<(u64, Law), String> {
    let form = "give `log-normal` a `median`, and either a `p99` that is no lower or a `sigma` from 0 to 10";
    let terms = terms.as_table().filter(|terms| terms.len() == 2).ok_or(form)?;
    let median = one::<T>(terms.get("median").ok_or(form)?)?;
    let sigma = match terms.get("p99") {
        Some(p99) => Some((one::<T>(p99)? as f64 / median as f64).ln() / Z_99),
        None => terms.get("sigma").and_then(number),
    };
    Ok((median, Law::LogNormal { sigma: sigma.filter(|sigma| (0.0..=10.0).contains(sigma)).ok_or(form)? }))
}

fn choice<T: Ranged>(terms: &Value) -> Result<(u64, Law), String> {
    let form = r#"give `choice` a list of values, or quoted values with weights above 0, as in { "A" = 9, "B" = 1 }"#;
    let weighted = |(value, weight): (&String, &Value)| {
        let weight = number(weight).filter(|weight| *weight > 0.0 && *weight <= 1e12).ok_or(form)?;
        Ok((T::read(Text(value.trim().into()))?, weight))
    };
    let mut values: Vec<_> = match terms {
        Value::Array(values) => {
            values.iter().map(|value| Ok((one::<T>(value)?, 1.0))).collect::<Result<_, String>>()?
        }
        Value::Table(weights) => weights.iter().map(weighted).collect::<Result<_, String>>()?,
        _ => Vec::new(),
    };
    values.sort_by_key(|(value, _)| *value);
    let mut sum = 0.0;
    for (_, weight) in &mut values {
        sum += *weight;
        *weight = sum;
    }
    Ok((values.first().ok_or(form)?.0, Law::Choice(values)))
}
