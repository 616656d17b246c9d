use rankwise_api::quoted;

use crate::error::{Kind, Result};

const LONGEST_NAME: usize = 128;

/// A stored name, and the version if one is pinned.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reference<'a> {
    pub(crate) name: &'a str,
    pub(crate) version: Option<u32>,
}

impl<'a> Reference<'a> {
    /// `NAME` or `NAME@VERSION`. `what` names the kind of document in an error.
    pub(crate) fn parse(text: &'a str, what: &str) -> Result<Self> {
        let Some((name, version)) = text.split_once('@') else {
            return Ok(Self { name: plain_name(text, what)?, version: None });
        };
        let unreadable =
            |_| Kind::Invalid.because(format!("expected NAME@VERSION with a number, found {}", quoted(text)));
        Ok(Self { name: plain_name(name, what)?, version: Some(version.parse().map_err(unreadable)?) })
    }
}

/// A name with no version. Names stand in URLs and commands, so they hold nothing that needs escaping.
pub(crate) fn plain_name<'a>(text: &'a str, what: &str) -> Result<&'a str> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    if text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.len() <= LONGEST_NAME && text.chars().all(allowed)
    {
        return Ok(text);
    }
    Err(Kind::Invalid.because(match text {
        "" => format!("the request names no {what}"),
        _ => format!(
            "{} cannot name a {what}: use up to {LONGEST_NAME} letters, digits, '.', '_' and '-', starting with a \
             letter or digit",
            quoted(text)
        ),
    }))
}
