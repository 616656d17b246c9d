//! The ids of kept placements and steps: a time in microseconds and then random digits. So they sort
//! by age, and those of two hosts do not meet.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

pub fn at(moment: SystemTime, random: u32) -> String {
    let micros = moment.duration_since(UNIX_EPOCH).unwrap_or_default().as_micros();
    format!("{micros:014x}{:06x}", random >> 8)
}

/// `None` if it is no id.
pub fn moment_of(id: &str) -> Option<SystemTime> {
    let is_id = id.len() == 20 && id.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    let micros = u64::from_str_radix(is_id.then(|| &id[..14])?, 16).ok()?;
    Some(UNIX_EPOCH + Duration::from_micros(micros))
}
