//! Kubernetes quantities, compared by value.

use serde_json::Value;

/// A quantity in billionths, rounded away from zero as the API server does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Quantity(i128);

impl Quantity {
    const UNIT: i128 = 1_000_000_000;

    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
        let (number, suffix) = unsigned.split_at(end);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
        let (twos, tens) = scale(suffix)?;

        let scaled = digits.checked_mul(1 << twos)?;
        let tens = i64::from(tens) + 9 - i64::try_from(fraction.len()).ok()?;
        let power = u32::try_from(tens.unsigned_abs()).ok().and_then(|tens| 10u128.checked_pow(tens));
        let billionths = match power {
            _ if scaled == 0 => 0,
            power if tens < 0 => scaled.div_ceil(power.unwrap_or(u128::MAX)),
            power => scaled.saturating_mul(power?),
        };
        // The server caps an amount that has a binary suffix.
        let cap = if twos > 0 { i64::MAX as u128 * Self::UNIT as u128 } else { u128::MAX };
        let billionths = i128::try_from(billionths.min(cap)).ok()?;
        Some(Self(if text.starts_with('-') { -billionths } else { billionths }))
    }

    pub(crate) fn of(value: &Value) -> Option<Self> {
        match value {
            Value::String(text) => Self::parse(text),
            Value::Number(number) => Self::parse(&number.to_string()),
            _ => None,
        }
    }

    /// The value, if it is a whole number and not negative.
    pub fn whole(self) -> Option<u64> {
        u64::try_from(self.0 / Self::UNIT).ok().filter(|_| self.0 % Self::UNIT == 0)
    }

    pub(crate) fn billionths(self) -> i128 {
        self.0
    }

    /// Rounded away from zero.
    pub(crate) fn in_thousandths(self) -> Self {
        const STEP: i128 = Quantity::UNIT / 1000;
        Self((self.0 / STEP + (self.0 % STEP).signum()).saturating_mul(STEP))
    }

    pub(crate) fn canonical(self) -> String {
        format!("{}n", self.0)
    }
}

/// The powers of two and of ten that a suffix stands for.
fn scale(suffix: &str) -> Option<(u32, i32)> {
    const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    let binary = (1..).zip(BINARY).find(|(_, name)| *name == suffix).map(|(step, _)| (10 * step, 0));
    let decimal = || (-3..).zip(DECIMAL).find(|(_, name)| *name == suffix).map(|(step, _)| (0, 3 * step));
    binary.or_else(decimal).or_else(|| Some((0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_amount_are_equal() {
        for (left, right) in [
            ("1000m", "1"),
            ("0.5", "500m"),
            ("1024Mi", "1Gi"),
            ("1e3", "1k"),
            ("+1.5Gi", "1536Mi"),
            ("1e-2147483648", "1n"),
            ("8Ei", "9Ei"),
        ] {
            assert!(Quantity::parse(left).is_some());
            assert_eq!(Quantity::parse(left), Quantity::parse(right), "{left}");
        }
        assert_ne!(Quantity::parse("1G"), Quantity::parse("1Gi"));
        assert_ne!(Quantity::parse("9007199254740993"), Quantity::parse("9007199254740992"));
    }

    #[test]
    fn other_text_is_no_quantity() {
        for text in ["", ".", "Mi", "1MB", "1.2.3", "--1", "1e999999999", "1 Gi"] {
            assert_eq!(Quantity::parse(text), None, "{text}");
        }
    }
}
