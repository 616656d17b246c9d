//! Moments, as the store keeps them and as replies show them.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// RFC 3339 has four digits for the year.
const LAST_MS: i64 = 253_402_300_799_999;

/// Since 1970.
pub(crate) fn now_ms() -> i64 {
    to_ms(SystemTime::now())
}

pub(crate) fn to_ms(moment: SystemTime) -> i64 {
    moment.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64
}

pub(crate) fn to_text(ms: i64) -> String {
    humantime::format_rfc3339_millis(
        UNIX_EPOCH + Duration::from_millis(ms.clamp(0, LAST_MS) as u64),
    )
    .to_string()
}

pub(crate) fn from_text(text: &str) -> Option<i64> {
    humantime::parse_rfc3339(text).ok().map(to_ms)
}
