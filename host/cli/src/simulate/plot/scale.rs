//! An axis: its range, and round values along it.

/// A range that is this many times its start is logarithmic.
const WIDE: f64 = 20.0;

pub struct Scale {
    low: f64,
    high: f64,
    pub is_logarithmic: bool,
}

impl Scale {
    /// Takes in values that are not negative, with a margin.
    pub fn over(values: impl Iterator<Item = f64> + Clone) -> Self {
        let low = values.clone().reduce(f64::min).unwrap_or(0.0);
        let high = values.fold(low, f64::max);
        if low > 0.0 && high > low * WIDE {
            let margin = (high / low).powf(0.08);
            return Self { low: low / margin, high: high * margin, is_logarithmic: true };
        }
        // Values that hardly differ are not spread over the whole plot.
        let margin = if high > 0.0 { ((high - low) * 0.1).max(high * 0.02) } else { 1.0 };
        Self { low: (low - margin).max(0.0), high: high + margin, is_logarithmic: false }
    }

    /// From 0 to 1, for a value in the range.
    pub fn place(&self, value: f64) -> f64 {
        if self.is_logarithmic {
            (value / self.low).ln() / (self.high / self.low).ln()
        } else {
            (value - self.low) / (self.high - self.low)
        }
    }

    pub fn contains(&self, value: f64) -> bool {
        (self.low..=self.high).contains(&value)
    }

    pub fn ticks(&self) -> Vec<f64> {
        let decade = |value: f64| value.log10().floor() as i32;
        // Dividing gives 0.3 where multiplying by a tenth would not.
        let scaled = |digits: f64, power: i32| digits * 10f64.powi(power.max(0)) / 10f64.powi(-power.min(0));
        let ticks: Vec<_> = if self.is_logarithmic {
            let digits: &[f64] = if self.high > self.low * 1e4 { &[1.0] } else { &[1.0, 2.0, 5.0] };
            let powers = decade(self.low)..=decade(self.high);
            powers.flat_map(|power| digits.iter().map(move |digit| scaled(*digit, power))).collect()
        } else {
            let least = (self.high - self.low) / 8.0;
            let power = decade(least);
            let digit = [1.0, 2.0, 5.0].into_iter().find(|digit| scaled(*digit, power) >= least).unwrap_or(10.0);
            let first = (self.low / scaled(digit, power)).floor();
            (0..10).map(|step| scaled((first + f64::from(step)) * digit, power)).collect()
        };
        ticks.into_iter().filter(|tick| self.contains(*tick)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round() {
        assert_eq!(Scale::over([0.12, 0.68].into_iter()).ticks(), [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7]);
        assert_eq!(Scale::over([2e6, 9e7].into_iter()).ticks(), [2e6, 5e6, 1e7, 2e7, 5e7, 1e8]);
    }

    #[test]
    fn any_values_fit_and_get_a_few_ticks() {
        let mut random = fastrand::Rng::with_seed(0);
        let mut value = || if random.u8(..8) == 0 { 0.0 } else { 10f64.powf(random.f64() * 12.0 - 2.0) };
        for count in (0..4).cycle().take(1000) {
            let values: Vec<_> = std::iter::repeat_with(&mut value).take(count).collect();
            let scale = Scale::over(values.iter().copied());
            assert!(values.iter().all(|value| (0.0..=1.0).contains(&scale.place(*value))), "{values:?}");
            assert!((2..=15).contains(&scale.ticks().len()), "{values:?}");
        }
    }
}
