//! Measurements by name.

use std::collections::BTreeMap;

#[derive(Default)]
pub struct Samples(BTreeMap<String, Vec<f64>>);

impl Samples {
    pub fn add(&mut self, subject: &str, figures: &[(&str, f64)]) {
        println!("{subject}:{}", String::from_iter(figures.iter().map(|(name, value)| format!(" {name}={value:.3}"))));
        figures.iter().for_each(|(name, value)| self.0.entry(format!("{subject} {name}")).or_default().push(*value));
    }

    /// Takes up a line that `add` has printed, and passes over any other.
    pub fn read(&mut self, line: &str) {
        let Some((subject, figures)) = line.split_once(':') else { return };
        for (name, value) in figures.split(' ').filter_map(|figure| figure.split_once('=')) {
            self.0.entry(format!("{subject} {name}")).or_default().extend(value.parse::<f64>());
        }
    }

    pub fn spread(&self, name: &str) -> [f64; 3] {
        spread(self.0.get(name).map_or(&[], Vec::as_slice))
    }

    pub fn count(&self, name: &str) -> usize {
        self.0.get(name).map_or(0, Vec::len)
    }

    pub fn median(&self, name: &str) -> f64 {
        self.spread(name)[1]
    }

    /// The median of the ratios of the rounds, with their range.
    pub fn ratio(&self, name: &str, baseline: &str) -> String {
        let [ours, theirs] = [name, baseline].map(|name| self.0.get(name).into_iter().flatten());
        shown(spread(&Vec::from_iter(ours.zip(theirs).map(|(ours, theirs)| ours / theirs))))
    }

    pub fn shown(&self, name: &str) -> String {
        shown(self.spread(name))
    }
}

/// The least, the median and the greatest, or NaN if there are none.
fn spread(values: &[f64]) -> [f64; 3] {
    if values.is_empty() {
        return [f64::NAN; 3];
    }
    let [least, below, above, greatest] = [0.0, 0.5, 0.5001, 1.0].map(|rank| percentile(values, rank));
    [least, below.midpoint(above), greatest]
}

fn shown(spread: [f64; 3]) -> String {
    match spread.map(rounded) {
        [least, median, greatest] if least != greatest => format!("{median} ({least}–{greatest})"),
        [_, median, _] => median,
    }
}

pub fn percentile(values: &[f64], rank: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[((sorted.len() as f64 * rank).ceil() as usize).max(1) - 1]
}

pub fn rounded(value: f64) -> String {
    match value {
        _ if value.is_nan() => String::new(),
        _ if value >= 100.0 || value.fract() == 0.0 => format!("{value:.0}"),
        10.0.. => format!("{value:.1}"),
        _ => format!("{value:.2}"),
    }
}
