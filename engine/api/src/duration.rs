//! Lengths of time, as flags and headers give them.

use std::time::Duration;

use crate::{Error, invalid};

/// Seconds, or a number with a unit.
pub fn duration(text: &str) -> Result<Duration, Error> {
    match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).map_err(invalid),
        Err(_) => humantime::parse_duration(text).map_err(invalid),
    }
}

/// Up to eight digits and a unit.
pub fn grpc_timeout(text: &str) -> Option<Duration> {
    let (count, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let count = u64::from(count.parse::<u32>().ok()?);
    Some(match unit {
        "H" => Duration::from_secs(count * 3600),
        "M" => Duration::from_secs(count * 60),
        "S" => Duration::from_secs(count),
        "m" => Duration::from_millis(count),
        "u" => Duration::from_micros(count),
        "n" => Duration::from_nanos(count),
        _ => return None,
    })
}
