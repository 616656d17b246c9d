use std::fmt;

use crate::{Choice, Collective, Error, Value, mpich, open_mpi, quoted};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Family {
    /// Algorithm names are free labels.
    Generic,
    OpenMpi,
    Mpich,
}

/// A version of an MPI library.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Library {
    family: Family,
    series: (u32, u32),
    patch: Option<u32>,
}

impl Library {
    pub const GENERIC: Self = Self::of(Family::Generic, (0, 0));
    pub const OPEN_MPI_5: Self = Self::of(Family::OpenMpi, (5, 0));
    pub const OPEN_MPI_6: Self = Self::of(Family::OpenMpi, (6, 0));
    pub const MPICH_5: Self = Self::of(Family::Mpich, (5, 0));
    const KNOWN: [Self; 8] = [
        Self::GENERIC,
        Self::of(Family::OpenMpi, (4, 1)),
        Self::OPEN_MPI_5,
        Self::OPEN_MPI_6,
        Self::of(Family::Mpich, (4, 1)),
        Self::of(Family::Mpich, (4, 2)),
        Self::of(Family::Mpich, (4, 3)),
        Self::MPICH_5,
    ];

    const fn of(family: Family, series: (u32, u32)) -> Self {
        Self { family, series, patch: None }
    }

    /// Such as `ompi-4.1`, `ompi-5.0.7` or `mpich-5.0`.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let name = text.trim().to_ascii_lowercase().replace("openmpi", "ompi");
        let matching = |known: &Self| match name.strip_prefix(&known.to_string())? {
            "" => Some(*known),
            _ if known.family == Family::Generic => None,
            rest => Some(Self { patch: Some(rest.strip_prefix('.')?.parse().ok()?), ..*known }),
        };
        Self::KNOWN.iter().find_map(matching).ok_or_else(|| {
            let names = Self::KNOWN.map(|known| known.to_string()).join(", ");
            Error(format!(
                "the library is {}; it must be one of: {names}, or a release such as ompi-4.1.8",
                quoted(text)
            ))
        })
    }

    pub fn family(self) -> Family {
        self.family
    }

    pub fn major(self) -> u32 {
        self.series.0
    }

    /// Whether the two differ at most in their patch release.
    pub fn is_of_series(self, other: Self) -> bool {
        (self.family, self.series) == (other.family, other.series)
    }

    /// Whether its series is this one or a later one.
    pub fn is_at_least(self, major: u32, minor: u32) -> bool {
        self.series >= (major, minor)
    }

    /// Whether Open MPI knows `rule-file-version-2`. A bare 4.1 stands for its early releases and a
    /// bare 5.0 for its late ones, as distributions ship them.
    pub fn reads_version_header(self) -> bool {
        match self.series {
            (4, _) => self.patch.is_some_and(|patch| patch >= 8),
            (5, _) => self.patch.is_none_or(|patch| patch >= 7),
            _ => true,
        }
    }

    /// "The library decides."
    pub fn default_choice(self) -> Choice {
        match self.family {
            Family::OpenMpi => open_mpi::choice(self, Collective::BARRIER, 0, [0; 3]),
            Family::Generic | Family::Mpich => Choice::named("default"),
        }
    }

    /// The choice as this library spells it, or why it is not one of this library's.
    pub fn resolve(self, collective: Collective, mut choice: Choice) -> Result<Choice, Error> {
        choice.parameters.sort();
        if self.family != Family::Generic && !choice.extra_args.is_empty() {
            return Err(Error(format!("{self} takes named `parameters`, and no `extra_args`")));
        }
        match self.family {
            // Open MPI's first allgatherv algorithm is itself named "default".
            Family::Generic if choice.id > 0 && choice.algorithm == "default" => {
                Ok(Choice::named(choice.id.to_string()))
            }
            Family::Generic => Ok(Choice { id: 0, ..choice }),
            Family::OpenMpi => open_mpi::resolve(self, collective, &choice),
            Family::Mpich => mpich::resolve(collective, choice),
        }
    }

    /// Reads `NAME` or `NAME:PARAMETER=VALUE,...`, as people label a run.
    pub fn labelled(self, collective: Collective, label: &str) -> Result<Choice, Error> {
        let (name, arguments) = label.split_once(':').unwrap_or((label, ""));
        let name = name.trim().to_ascii_lowercase().replace(' ', "_");
        if matches!(name.as_str(), "default" | "ignore" | "auto" | "tuned" | "fixed" | "0") {
            return Ok(self.default_choice());
        }
        let parameter = |text: &str| {
            let malformed =
                || Error(format!("expected NAME:PARAMETER=VALUE,... but found {}", quoted(label)));
            let (name, value) = text.split_once('=').ok_or_else(malformed)?;
            Ok((name.trim().to_ascii_lowercase(), Value::of(value.trim())))
        };
        let parameters = arguments.split(',').filter(|text| !text.trim().is_empty()).map(parameter);
        self.resolve(
            collective,
            Choice { parameters: parameters.collect::<Result<_, _>>()?, ..Choice::named(name) },
        )
    }
}

impl fmt::Display for Library {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (major, minor) = self.series;
        match self.family {
            Family::Generic => return formatter.write_str("generic"),
            Family::OpenMpi => write!(formatter, "ompi-{major}.{minor}")?,
            Family::Mpich => write!(formatter, "mpich-{major}.{minor}")?,
        }
        self.patch.map_or(Ok(()), |patch| write!(formatter, ".{patch}"))
    }
}
