//! Names how a cost grows, from a few noisy points.
//!
//! Each shape is `a + b·f(x)`, with `a` and `b` not negative, fitted by least squares weighted by each point's noise.
//! The constant `a` takes up whatever does not depend on `x`. The simplest shape that fits wins.

use model::Growth;

#[derive(Clone, Copy, Debug)]
pub struct Point {
    pub x: f64,
    pub y: f64,
    /// How far off `y` may well be.
    pub noise: f64,
}

#[derive(Clone, Debug)]
pub struct Fitted {
    pub growth: Growth,
    /// The steepest shape that the points do not rule out, if they rule out any.
    pub at_most: Option<Growth>,
    pub evidence: String,
}

pub const FEWEST_POINTS: usize = 3;
/// A shape fits if it misses the points by no more than this many times their noise, as a root mean square.
const FITS: f64 = 1.5;
/// One shape beats another by this much chi-square, which makes it about seven times as likely.
const BEATS: f64 = 4.0;
/// Above this power, no sweep of a practical range can tell a polynomial from an exponential.
const HIGHEST_POWER: u8 = 5;
/// Where the highest value is less than this many times the lowest, one curve looks much like another.
const WIDE: f64 = 4.0;
/// A cost has clearly risen if it has by this many times its noise.
const CLEAR_RISE: f64 = 4.0;

struct Fit {
    growth: Growth,
    chi_square: f64,
    formula: String,
}

/// The chi-square of the best `a + b·f(x)`.
fn misfit(points: &[Point], f: impl Fn(f64) -> f64) -> f64 {
    let sum = |term: &dyn Fn(&Point) -> f64| points.iter().map(|point| term(point) / point.noise.powi(2)).sum::<f64>();
    let (weight, sum_f, sum_y) = (sum(&|_| 1.0), sum(&|p| f(p.x)), sum(&|p| p.y));
    let (sum_ff, sum_fy) = (sum(&|p| f(p.x).powi(2)), sum(&|p| f(p.x) * p.y));
    let b = (weight * sum_fy - sum_f * sum_y) / (weight * sum_ff - sum_f * sum_f);
    let candidates = [((sum_y - b * sum_f) / weight, b), (0.0, sum_fy / sum_ff), (sum_y / weight, 0.0)];
    let allowed = candidates.into_iter().filter(|(a, b)| *a >= 0.0 && *b >= 0.0 && b.is_finite());
    allowed.map(|(a, b)| sum(&|p| (p.y - a - b * f(p.x)).powi(2))).fold(f64::INFINITY, f64::min)
}

fn best(fits: impl IntoIterator<Item = Fit>) -> Fit {
    fits.into_iter().min_by(|a, b| a.chi_square.total_cmp(&b.chi_square)).expect("each shape has a candidate")
}

/// The best fit of each shape, from constant to exponential.
fn fits(points: &[Point], name: &str) -> [Fit; 5] {
    let (low, high) = (points[0].x, points[points.len() - 1].x);
    let fit = |growth, formula: String, f: &dyn Fn(f64) -> f64| Fit {
        growth,
        formula,
        chi_square: misfit(points, |x| f(x / high)),
    };
    // Most quadratic costs have a linear part too; the square must make at least half of the largest.
    let quadratic = [0.0, 0.25, 0.5]
        .map(|linear| fit(Growth::Quadratic, format!("{name}^2"), &|x| linear * x + (1.0 - linear) * x * x));
    let polynomial =
        (3..=HIGHEST_POWER).map(|power| fit(Growth::Polynomial, format!("{name}^{power}"), &|x| x.powi(power.into())));
    // From three doublings over the whole range, below which it is hardly curved, to sixty.
    let exponential = (12..=240).map(|quarters| {
        let step = (high - low) / (f64::from(quarters) / 4.0);
        fit(Growth::Exponential, format!("a doubling with every {step:.1} of {name}"), &|x| {
            ((x - 1.0) * high / step).exp2()
        })
    });
    [
        fit(Growth::Constant, "a constant".into(), &|_| 0.0),
        fit(Growth::Linear, name.into(), &|x| x),
        best(quadratic),
        best(polynomial),
        best(exponential),
    ]
}

/// `points` ascend in `x`, which `name` names.
pub fn judge(points: &[Point], name: &str) -> Fitted {
    if points.len() < FEWEST_POINTS {
        return unclear(None, "at least three values must run to their end".into());
    }
    // With more noise more shapes fit, but one must still be clearly the best.
    let noisier: Vec<_> = points.iter().map(|point| Point { noise: 2.0 * point.noise, ..*point }).collect();
    let allowing =
        |fitted: Fitted| Fitted { evidence: fitted.evidence + ", with twice the allowance for noise", ..fitted };
    shape(points, name).or_else(|| shape(&noisier, name).map(allowing)).unwrap_or_else(|| shapeless(points, name))
}

fn unclear(at_most: Option<Growth>, evidence: String) -> Fitted {
    Fitted { growth: Growth::Unclear, at_most, evidence }
}

/// None if no shape fits.
fn shape(points: &[Point], name: &str) -> Option<Fitted> {
    let miss = |fit: &Fit| (fit.chi_square / points.len() as f64).sqrt();
    let [constant, linear, quadratic, polynomial, exponential] = &fits(points, name);
    let named = |fit: &Fit, rival: &Fit| Fitted {
        growth: fit.growth,
        at_most: Some(fit.growth),
        evidence: format!(
            "a fit to {} misses by {:.1} times the noise, and the best {} one by {:.1}",
            fit.formula,
            miss(fit),
            rival.growth,
            miss(rival)
        ),
    };
    let (first, last) = (points[0], points[points.len() - 1]);
    if miss(constant) <= FITS {
        if last.x < 2.0 * first.x {
            return Some(unclear(None, format!("the cost is constant, but {name} does not even double")));
        }
        let evidence = format!("the cost stays within its noise while {name} goes from {} to {}", first.x, last.x);
        return Some(Fitted { growth: Growth::Constant, at_most: Some(Growth::Constant), evidence });
    }
    let steepest = polynomial.chi_square.min(exponential.chi_square);
    for (simpler, steeper) in [(linear, quadratic), (polynomial, exponential)] {
        let (winner, loser) =
            if simpler.chi_square <= steeper.chi_square { (simpler, steeper) } else { (steeper, simpler) };
        // The exponential has a parameter more, so it must be far better to unseat a low power that fits.
        if miss(winner) > FITS || winner.chi_square > steepest + 2.0 * BEATS {
            continue;
        }
        if winner.growth == Growth::Quadratic && last.x < WIDE * first.x && steepest - winner.chi_square < BEATS {
            return Some(unclear(None, "quadratic and steeper shapes fit equally well; try a wider range".into()));
        }
        // A line that fits best is not doubted for a curve that merely fits too, unless the points show little.
        let shows_enough =
            points.len() > FEWEST_POINTS && last.x >= 2.0 * first.x && last.y - first.y >= CLEAR_RISE * last.noise;
        if loser.chi_square - winner.chi_square >= BEATS || winner.growth == Growth::Linear && shows_enough {
            return Some(named(winner, loser));
        }
        let at_most = (steeper.growth == Growth::Quadratic).then_some(steeper.growth);
        let evidence = format!("{} and {} fit equally well; try a wider range", simpler.growth, steeper.growth);
        return Some(unclear(at_most, evidence));
    }
    None
}

/// A cost that rises ever more slowly, as with a cache or a logarithm, fits no shape, but a line bounds it.
fn shapeless(points: &[Point], name: &str) -> Fitted {
    let rises_less_than_x = points
        .windows(2)
        .all(|pair| (pair[1].y - pair[1].noise) * pair[0].x <= (pair[0].y + pair[0].noise) * pair[1].x);
    let slope = |pair: &[Point]| (pair[1].y - pair[0].y) / (pair[1].x - pair[0].x);
    if rises_less_than_x && (0.0..=slope(&points[..2])).contains(&slope(&points[points.len() - 2..])) {
        let evidence = format!("at most: no shape fits, but the cost rises ever more slowly than {name}");
        return Fitted { growth: Growth::Linear, at_most: Some(Growth::Linear), evidence };
    }
    unclear(None, "no shape fits within the noise".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Costs that are off by 4% one way and then the other.
    fn growth(xs: &[f64], cost: impl Fn(f64) -> f64) -> Growth {
        let point = |(at, &x): (usize, &f64)| {
            let y = cost(x) * [1.04, 0.96][at % 2];
            Point { x, y, noise: 0.01 + 0.06 * y }
        };
        judge(&xs.iter().enumerate().map(point).collect::<Vec<_>>(), "n").growth
    }

    #[test]
    fn names_each_shape_under_a_fixed_cost() {
        let doubling = [100.0, 200.0, 400.0, 800.0, 1600.0];
        assert_eq!(growth(&doubling, |_| 0.3), Growth::Constant);
        assert_eq!(growth(&doubling, |x| 0.3 + x / 500.0), Growth::Linear);
        assert_eq!(growth(&doubling, |x| 0.3 + x / 2000.0 + x * x / 6e5), Growth::Quadratic);
        assert_eq!(growth(&doubling, |x| 0.1 + x.powi(3) / 2e8), Growth::Polynomial);
        assert_eq!(growth(&[10.0, 12.0, 14.0, 16.0, 18.0], |x| 0.5 + x.exp2() / 12_000.0), Growth::Exponential);
        assert_eq!(growth(&[14.0, 16.0, 18.0], |x| x.exp2() / 12_000.0), Growth::Exponential);
    }

    #[test]
    fn a_scattered_line_and_a_cost_that_levels_off_are_linear() {
        let doubling = [2.0, 4.0, 8.0, 16.0, 32.0];
        assert_eq!(growth(&doubling, |x| [1.15, 2.3, 2.7, 4.9, 7.5][x.log2() as usize - 1]), Growth::Linear);
        assert_eq!(growth(&doubling, |x| x.min(8.0) + x / 10.0), Growth::Linear);
    }

    #[test]
    fn a_line_over_a_narrow_range_is_linear_and_a_curve_over_it_is_not() {
        let xs = [4.0, 6.0, 8.0, 10.0, 11.0, 12.0, 13.0];
        let measured = xs.into_iter().zip([0.336, 0.456, 0.578, 0.696, 0.750, 0.817, 0.878]);
        let fitted = judge(&Vec::from_iter(measured.map(|(x, y)| Point { x, y, noise: 0.01 + 0.06 * y })), "n");
        assert_eq!((fitted.growth, fitted.at_most), (Growth::Linear, Some(Growth::Linear)));
        assert_ne!(growth(&xs, |x| 0.3 + 0.004 * x * x), Growth::Linear);
    }

    #[test]
    fn the_start_of_an_exponential_is_not_taken_for_a_square() {
        let measured = [(8.0, 0.40, 0.04), (10.0, 0.59, 0.1), (12.0, 0.59, 0.2), (14.0, 1.2, 0.1), (15.0, 1.7, 1.1)];
        let fitted = judge(&measured.map(|(x, y, noise)| Point { x, y, noise }), "depth");
        assert_eq!((fitted.growth, fitted.at_most), (Growth::Unclear, None), "{}", fitted.evidence);
    }

    #[test]
    fn says_unclear_when_the_points_cannot_tell() {
        assert_eq!(growth(&[100.0, 200.0], |x| x), Growth::Unclear);
        assert_eq!(growth(&[100.0, 105.0, 110.0], |x| x / 100.0), Growth::Unclear);
        assert_eq!(growth(&[100.0, 125.0, 150.0], |x| x / 100.0), Growth::Unclear);
        assert_eq!(growth(&[1.0, 2.0, 3.0, 4.0, 5.0], |x| [1.0, 5.0][x as usize % 2]), Growth::Unclear);
    }
}
