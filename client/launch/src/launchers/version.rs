//! Launchers' version numbers.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    major: u32,
    minor: u32,
    patch: Option<u32>,
}

impl Version {
    /// Sorts before every release of that series.
    pub const fn series(major: u32, minor: u32) -> Self {
        Self { major, minor, patch: None }
    }

    /// Reads the number that a text starts with, and ignores a suffix such as `rc1`.
    pub(super) fn at_start(text: &str) -> Option<Self> {
        let number = text.trim_start().split(|c: char| !c.is_ascii_digit() && c != '.').next()?;
        let mut parts = number.split('.').map(|part| part.parse().ok());
        Some(Self { major: parts.next()??, minor: parts.next()??, patch: parts.next().flatten() })
    }

    /// As Slurm writes a series: `22.05`.
    pub(super) fn of_slurm(self) -> String {
        format!("{}.{:02}", self.major, self.minor)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}.{}", self.major, self.minor)?;
        self.patch.map_or(Ok(()), |patch| write!(formatter, ".{patch}"))
    }
}
