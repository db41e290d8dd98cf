//! The numbers in cells, whose commas and points may be decimal marks or may group thousands.

use super::dialect::{DecimalMark, Separator, settled_by};
use crate::error::{Result, refuse};

const MISSING: [&str; 10] = ["", "na", "n/a", "nan", "null", "none", "<na>", "?", "-", "."];

pub fn is_missing(text: &str) -> bool {
    text.starts_with('#') && text.ends_with(['!', '?'])
        || MISSING.iter().any(|word| text.trim_start_matches('#').eq_ignore_ascii_case(word))
}

/// Under either decimal mark.
pub fn is_number(text: &str) -> bool {
    [DecimalMark::Point, DecimalMark::Comma].into_iter().any(|mark| number(text, mark).is_some())
}

fn number(text: &str, mark: DecimalMark) -> Option<f64> {
    let (mark, grouping) = if mark == DecimalMark::Point { ('.', ',') } else { (',', '.') };
    let text = text.trim().replace('−', "-");
    let (whole, fraction) = text.split_once(mark).unwrap_or((&text, ""));
    let is_sound = (!whole.contains(grouping) || is_grouped(whole, grouping)) && !fraction.contains(grouping);
    text.replace(grouping, "").replace(mark, ".").parse().ok().filter(|_| is_sound && !text.ends_with(','))
}

/// Whether this is a whole number with `mark` between its thousands.
fn is_grouped(text: &str, mark: char) -> bool {
    let Some((leading, rest)) = text.trim_start_matches(['+', '-', '−']).split_once(mark) else { return false };
    let is_digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    (1..=3).contains(&leading.len())
        && is_digits(leading)
        && !leading.starts_with('0')
        && rest.split(mark).all(|group| group.len() == 3 && is_digits(group))
}

/// Reads the numbers of a table, and notes what they show of its decimal mark.
pub struct Numbers {
    stated: Option<DecimalMark>,
    separator: Separator,
    /// For the point and the comma: where it first occurs, and whether it is anywhere clearly decimal.
    first: [Option<String>; 2],
    is_decimal: [bool; 2],
    /// For each column, until a point is clearly decimal: whether it has numbers without one, and with one.
    kinds: Vec<[bool; 2]>,
}

impl Numbers {
    pub fn new(stated: Option<DecimalMark>, separator: Separator, columns: usize) -> Self {
        Self { stated, separator, first: [None, None], is_decimal: [false; 2], kinds: vec![[false; 2]; columns] }
    }

    pub fn read(&mut self, text: &str, column: usize, place: impl Fn() -> String) -> Result<f64> {
        let plain = if self.stated == Some(DecimalMark::Comma) { None } else { text.parse().ok() };
        if self.stated.is_none() && (plain.is_none() || !self.is_decimal[0]) {
            self.kinds[column][usize::from(text.contains('.'))] = true;
            for (which, mark) in ['.', ','].into_iter().enumerate().filter(|(_, mark)| text.contains(*mark)) {
                self.first[which].get_or_insert_with(|| format!("{}: `{text}`", place()));
                self.is_decimal[which] |= !is_grouped(text.trim(), mark);
            }
        }
        let guessed = || if text.contains(',') { DecimalMark::Comma } else { DecimalMark::Point };
        let truth = || ["false", "true"].iter().position(|word| text.eq_ignore_ascii_case(word)).map(|at| at as f64);
        let shown = || text.chars().take(40).collect::<String>();
        match plain.or_else(|| number(text, self.stated.unwrap_or_else(guessed))).or_else(truth) {
            Some(value) if value.is_finite() => Ok(value),
            None if text.is_empty() => refuse!("{} is empty; fill it in or remove the row", place()),
            None if is_number(text) => Self::doubt(&format!("{}: `{text}`", place())),
            None if !is_missing(text) && text.starts_with(char::is_alphabetic) => {
                refuse!("{}: `{}` is not a number; a label is compared, as in `(sex == 'M')`", place(), shown())
            }
            _ => refuse!("{}: `{}` is not a finite number", place(), shown()),
        }
    }

    /// `1,200` is always in doubt. `1.200` is where semicolons or a plain `950` speak for a thousand and two hundred.
    pub fn check(&self) -> Result<()> {
        let may_group = self.separator == Separator::Semicolon
            || self.separator != Separator::Comma && self.kinds.contains(&[true; 2]);
        match &self.first {
            [point, Some(comma)] if point.is_some() || !self.is_decimal[1] => Self::doubt(comma),
            [Some(point), None] if may_group && !self.is_decimal[0] => Self::doubt(point),
            _ => Ok(()),
        }
    }

    fn doubt<T>(cell: &str) -> Result<T> {
        refuse!(
            "{cell} may have a decimal mark or a thousands separator; {}",
            settled_by("decimal", "\"point\" or \"comma\"")
        )
    }
}
