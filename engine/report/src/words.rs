//! Numbers and times as people read them.

use maud::{Markup, html};

/// With three digits at most, and no trailing zeros.
fn short(value: f64) -> String {
    let text = format!(
        "{value:.*}",
        if value.abs() >= 99.95 {
            0
        } else if value.abs() >= 9.995 {
            1
        } else {
            2
        }
    );
    if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.').into() } else { text }
}

fn scaled(value: f64, base: f64, units: &[&str]) -> String {
    let power = (0..units.len())
        .find(|&power| value < base.powi(power as i32 + 1) - 0.5 * base.powi(power as i32));
    power.map_or_else(
        || format!("{value:.2e}{}", units[0]),
        |power| format!("{}{}", short(value / base.powi(power as i32)), units[power]),
    )
}

/// Such as 12.3k.
pub(crate) fn amount(value: f64) -> String {
    scaled(value, 1000.0, &["", "k", "M", "G", "T", "P", "E"])
}

pub(crate) fn bytes(value: f64) -> String {
    scaled(value, 1024.0, &[" B", " KiB", " MiB", " GiB", " TiB", " PiB", " EiB"])
}

pub fn seconds(value: f64) -> String {
    match value {
        0.0 => "0".into(),
        ..0.9995 => scaled(value * 1e6, 1000.0, &[" µs", " ms"]),
        _ => format!("{} s", short(value)),
    }
}

pub(crate) fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share + 0.0)
}

/// Whole, with commas between thousands.
pub(crate) fn count(value: impl Into<f64>) -> String {
    let digits = format!("{:.0}", value.into() + 0.0);
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

pub(crate) fn counted(number: impl Into<f64> + Copy, what: &str) -> String {
    format!("{} {what}{}", count(number), if number.into() == 1.0 { "" } else { "s" })
}

/// From RFC 3339.
pub(crate) fn moment(text: &str) -> Markup {
    html! { time datetime=(text) { (text.get(..19).unwrap_or(text).replace('T', " ")) } }
}

/// The share of `before` that `after` saves.
pub(crate) fn saving(after: f64, before: f64) -> f64 {
    if before > 0.0 { 1.0 - after / before } else { 0.0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_round_to_three_digits() {
        assert_eq!(
            [0.0, 999.4, 999.6, 12_345.0, 1e30].map(amount),
            ["0", "999", "1k", "12.3k", "1.00e30"]
        );
        assert_eq!([1.0, 1536.0, 1_048_576.0].map(bytes), ["1 B", "1.5 KiB", "1 MiB"]);
        assert_eq!(
            [0.000_25, 0.0123, 0.9999, 100.0].map(seconds),
            ["250 µs", "12.3 ms", "1 s", "100 s"]
        );
        assert_eq!([0, 999, 1_234_567].map(count), ["0", "999", "1,234,567"]);
    }
}
