//! `If-Match` and `If-None-Match`.

/// Each tag in a header costs a look-up.
const MAX_TAGS: usize = 16;

/// What must hold of a name's newest version for a write to happen.
#[derive(Default)]
pub struct Precondition {
    pub if_match: Option<Tags>,
    pub if_none_match: Option<Tags>,
}

pub enum Tags {
    Any,
    Versions(Vec<u32>),
}

impl Precondition {
    /// `newest` is `None` for a name that is unknown or deleted.
    pub fn holds(&self, newest: Option<u32>) -> bool {
        let matches = |tags: &Tags| match tags {
            Tags::Any => newest.is_some(),
            Tags::Versions(versions) => newest.is_some_and(|newest| versions.contains(&newest)),
        };
        self.if_match.as_ref().is_none_or(matches)
            && !self.if_none_match.as_ref().is_some_and(matches)
    }
}

impl Tags {
    /// The version and digest of each tag that could be ours. A bare number is a version.
    pub fn parse(header: &str) -> Vec<(u32, Option<u64>)> {
        let tag = |tag: &str| {
            let mut parts = tag.split('-');
            let version = parts.next()?.parse().ok()?;
            Some((
                version,
                parts.next().map(|digest| u64::from_str_radix(digest, 16)).transpose().ok()?,
            ))
        };
        bare(header).filter_map(tag).take(MAX_TAGS).collect()
    }

    pub fn lists(header: &str, etag: &str) -> bool {
        bare(header).any(|tag| tag == "*" || tag == etag.trim_matches('"'))
    }
}

/// A shell eats the quotes, and a proxy that compresses marks a tag as weak.
fn bare(header: &str) -> impl Iterator<Item = &str> {
    header.split(',').map(|tag| tag.trim().trim_start_matches("W/").trim_matches('"'))
}
