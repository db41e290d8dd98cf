//! Numbers as people type and read them.

/// The largest count that `1e15`-style notation and TOML both hold exactly.
const MAX_COUNT: u64 = 1 << 53;

/// A whole number, typed as `1000`, `1_000` or `1e3`.
pub fn count(text: &str) -> Result<u64, String> {
    let digits = text.trim().replace('_', "");
    let value = digits.parse::<u64>().ok().or_else(|| {
        digits.parse::<f64>().ok().filter(|value| *value >= 0.0 && value.fract() == 0.0).map(|value| value as u64)
    });
    match value {
        Some(value) if value <= MAX_COUNT => Ok(value),
        Some(_) => Err("the largest count is 2^53".into()),
        None => Err("expected a whole number that is not negative, such as 1000, 1_000 or 1e3".into()),
    }
}

/// A [`count`] of at least 1.
pub fn positive_count(text: &str) -> Result<u64, String> {
    count(text).and_then(|value| if value > 0 { Ok(value) } else { Err("expected at least 1".into()) })
}

/// A [`count`], or any other 64-bit number.
pub fn seed(text: &str) -> Result<u64, String> {
    text.parse().or_else(|_| count(text))
}

/// Any number but NaN and the infinities, typed as `0.25`, `2.5e-1` or `1/4`.
pub fn finite(text: &str) -> Result<f64, String> {
    let decimal = |text: &str| text.trim().replace('_', "").parse().ok().filter(|value: &f64| value.is_finite());
    let value = match text.split_once('/') {
        Some((top, bottom)) => decimal(top).zip(decimal(bottom)).map(|(top, bottom)| top / bottom),
        None => decimal(text),
    };
    value.filter(|value| value.is_finite()).ok_or_else(|| "expected a finite number".into())
}

/// A finite number above zero.
pub fn positive(text: &str) -> Result<f64, String> {
    finite(text).ok().filter(|value| *value > 0.0).ok_or_else(|| "expected a finite number above 0".into())
}

/// A finite number that is not negative.
pub fn non_negative(text: &str) -> Result<f64, String> {
    finite(text).ok().filter(|value| *value >= 0.0).ok_or_else(|| "expected a finite number, 0 or more".into())
}

/// A TOML number, whether or not it was written with a point, or a fraction in quotes.
pub fn of_toml(value: &toml::Value) -> Option<f64> {
    let fraction = || finite(value.as_str().filter(|text| text.contains('/'))?).ok();
    value.as_float().or(value.as_integer().map(|whole| whole as f64)).or_else(fraction)
}

/// Values as a list flag takes them.
pub fn comma_separated(values: impl IntoIterator<Item = impl ToString>) -> String {
    values.into_iter().map(|value| value.to_string()).collect::<Vec<_>>().join(",")
}

/// `value` to a few significant digits, in plain notation where that is short.
pub fn significant(value: f64, digits: usize) -> String {
    if value == 0.0 || !value.is_finite() {
        return format!("{value}");
    }
    let scientific = format!("{value:.*e}", digits - 1);
    let rounded: f64 = scientific.parse().unwrap_or(value);
    match value.abs() {
        magnitude if (1e-4..1e7).contains(&magnitude) && magnitude >= 10f64.powi(digits as i32) => {
            format!("{value:.0}")
        }
        magnitude if (1e-4..1e7).contains(&magnitude) => format!("{rounded}"),
        _ => format!("{rounded:e}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_are_read_in_every_notation() {
        for text in ["1000000", "1_000_000", "1e6", "1.0E6", " 1000000 "] {
            assert_eq!(count(text), Ok(1_000_000), "{text}");
        }
        for text in ["-1", "1.5", "nan", "inf", "1e30", "", "ten"] {
            assert!(count(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_number_may_be_a_fraction() {
        assert_eq!(["1/252", " -3 / 4", "1e3/1_000"].map(finite), [Ok(1.0 / 252.0), Ok(-0.75), Ok(1.0)]);
        assert_eq!(of_toml(&"1/4".into()), Some(0.25));
        for text in ["1/0", "0/0", "1/inf", "1/", "/2", "1/2/3", "1 1/2"] {
            assert!(finite(text).is_err(), "{text}");
        }
    }

    #[test]
    fn significant_digits_stay_short() {
        let shown = [0.123456, 1234567.8, 1.5e-9, 2.0, -31.846].map(|value| significant(value, 4));
        assert_eq!(shown, ["0.1235", "1234568", "1.5e-9", "2", "-31.85"]);
    }
}
