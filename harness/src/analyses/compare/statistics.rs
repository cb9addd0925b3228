//! Welch's t-test on logarithms, and Holm's correction.
//!
//! Timings scatter in proportion to their size, so their logarithms are nearer to normal, and a difference of
//! logarithms is a ratio. A rank test would not do: with five runs a side, its smallest p-value is 0.004, which no
//! correction for a matrix of metrics lets through.

use distrs::StudentsT;

/// With fewer, two runs that happen to agree would pass for precision.
pub const FEWEST_RUNS: usize = 3;
/// Latencies are recorded to 1%, so equal values do not mean that there is no scatter.
const LEAST_SCATTER: f64 = 0.01;
/// The chance that a whole comparison reports a change that is not there.
const FALSE_ALARM: f64 = 0.05;

/// An estimate of `new / base`.
#[derive(Clone, Copy, Debug)]
pub struct Ratio {
    log: f64,
    error: f64,
    freedom: f64,
}

fn log(value: &f64) -> f64 {
    value.max(1e-9).ln()
}

fn mean_log(values: &[f64]) -> f64 {
    values.iter().map(log).sum::<f64>() / values.len() as f64
}

pub fn geometric_mean(values: &[f64]) -> f64 {
    mean_log(values).exp()
}

/// None of no values.
pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    Some((values.get(values.len() / 2)? + values[(values.len() - 1) / 2]) / 2.0)
}

impl Ratio {
    pub fn estimate(base: &[f64], new: &[f64]) -> Option<Self> {
        if base.len().min(new.len()) < FEWEST_RUNS {
            return None;
        }
        // The variance of each side's mean, and its degrees of freedom.
        let [(one, one_freedom), (other, other_freedom)] = [base, new].map(|values| {
            let (mean, count) = (mean_log(values), values.len() as f64);
            let variance = values.iter().map(|value| (log(value) - mean).powi(2)).sum::<f64>() / (count - 1.0);
            (variance.max(LEAST_SCATTER.powi(2)) / count, count - 1.0)
        });
        let freedom = (one + other).powi(2) / (one.powi(2) / one_freedom + other.powi(2) / other_freedom);
        Some(Self { log: mean_log(new) - mean_log(base), error: (one + other).sqrt(), freedom })
    }

    /// The 95% confidence interval.
    pub fn interval(self) -> (f64, f64) {
        let reach = StudentsT::ppf(0.975, self.freedom) * self.error;
        ((self.log - reach).exp(), (self.log + reach).exp())
    }

    /// The p-value of "the two sides are within a factor of `margin`", on the side where the estimate lies.
    pub fn p_within(self, margin: f64) -> f64 {
        StudentsT::cdf((margin.ln() - self.log.abs()) / self.error, self.freedom)
    }
}

/// The largest p-value that is significant among these, by Holm's method.
pub fn holm_threshold(mut p_values: Vec<f64>) -> Option<f64> {
    p_values.sort_by(f64::total_cmp);
    let left = (1..=p_values.len()).rev();
    p_values.into_iter().zip(left).take_while(|(p, left)| p * *left as f64 <= FALSE_ALARM).map(|(p, _)| p).last()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_the_t_table() {
        // Logarithms 1 to 5 against 3 to 7: a difference of 2, a standard error of 1, and 8 degrees of freedom.
        let side = |from: i32| (from..from + 5).map(|log| f64::from(log).exp()).collect::<Vec<_>>();
        let ratio = Ratio::estimate(&side(1), &side(3)).unwrap();
        let (low, high) = ratio.interval();
        assert!((low.ln() - (2.0 - 2.306)).abs() < 1e-3 && (high.ln() - (2.0 + 2.306)).abs() < 1e-3, "{low} {high}");
        assert!((ratio.p_within(1.0) - 0.0403).abs() < 1e-4);
    }

    #[test]
    fn holm_stops_at_the_first_p_value_that_fails() {
        assert_eq!(holm_threshold(vec![0.04, 0.001, 0.016, 0.03]), Some(0.016));
        assert_eq!(holm_threshold(vec![0.03, 0.04]), None);
    }
}
