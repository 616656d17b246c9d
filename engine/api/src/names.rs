//! The names of stored documents and of users. They stand in URLs and commands, so nothing in them
//! needs escaping.

use crate::{Error, invalid, quoted};

const MAX_NAME_LENGTH: usize = 128;
/// Between a user and the name of their profile.
pub const OWNER_SIGN: char = ':';
pub const PROFILE: &str = "traffic profile";

/// A stored name, and the version if one is pinned.
#[derive(Clone, Copy, Debug)]
pub struct Reference<'a> {
    pub name: &'a str,
    pub version: Option<u32>,
}

impl<'a> Reference<'a> {
    /// `NAME` or `NAME@VERSION`. `what` names the kind of document in an error.
    pub fn parse(text: &'a str, what: &str) -> Result<Self, Error> {
        Self::split(text).and_then(|reference| plain_name(reference.name, what).map(|_| reference))
    }

    /// The same with the name unchecked.
    pub fn split(text: &'a str) -> Result<Self, Error> {
        let Some((name, version)) = text.split_once('@') else {
            return Ok(Self { name: text, version: None });
        };
        let unreadable =
            |_| invalid(format!("expected NAME@VERSION with a number, found {}", quoted(text)));
        Ok(Self { name, version: Some(version.parse().map_err(unreadable)?) })
    }
}

fn is_plain(text: &str) -> bool {
    text.len() <= MAX_NAME_LENGTH
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

/// A name with no version.
pub fn plain_name<'a>(text: &'a str, what: &str) -> Result<&'a str, Error> {
    if text.starts_with(|c: char| c.is_ascii_alphanumeric()) && is_plain(text) {
        return Ok(text);
    }
    Err(invalid(match text {
        "" => format!("the request names no {what}"),
        _ => format!(
            "{} cannot name a {what}: use up to {MAX_NAME_LENGTH} letters, digits, '.', '_' and \
             '-', starting with a letter or digit",
            quoted(text)
        ),
    }))
}

/// Like any name, but it may start with `_`, as logins do.
pub fn user_name(text: &str) -> Result<&str, Error> {
    if text.starts_with('_') && is_plain(text) { Ok(text) } else { plain_name(text, "user") }
}

/// The user with this login. A directory service's `@` or `\` becomes `-`, and so does all else
/// that no name holds.
pub fn user_of(login: &str) -> Result<String, Error> {
    user_name(&login.replace(|c: char| !c.is_ascii_alphanumeric() && !"._".contains(c), "-"))
        .map(String::from)
}

/// A profile's `NAME`, `USER:NAME`, or `:NAME` for the site's, whose owner is empty.
pub fn owned_name(text: &str) -> Result<(Option<&str>, &str), Error> {
    let (owner, name) =
        text.split_once(OWNER_SIGN).map_or((None, text), |(owner, name)| (Some(owner), name));
    owner.filter(|owner| !owner.is_empty()).map(user_name).transpose()?;
    Ok((owner, plain_name(name, PROFILE)?))
}
