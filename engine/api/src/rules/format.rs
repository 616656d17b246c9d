use rankwise_formats::rules::json::Json;
use rankwise_rules::{Family, Library};

use crate::choice::choose;
use crate::{Error, invalid};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    Native,
    OmpiClassic,
    OmpiJson,
    MpichJson,
}

impl Format {
    const ALL: [(&str, Self); 4] = [
        ("native", Self::Native),
        ("ompi-classic", Self::OmpiClassic),
        ("ompi-json", Self::OmpiJson),
        ("mpich-json", Self::MpichJson),
    ];

    /// `None` for an empty name.
    pub(super) fn named(name: &str) -> Result<Option<Self>, Error> {
        choose("format", name, &Self::ALL)
    }

    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].0
    }

    pub fn content_type(self) -> &'static str {
        if self == Self::OmpiClassic { "text/plain" } else { "application/json" }
    }

    pub(super) fn read_by(library: Library) -> Self {
        match library.family() {
            Family::Generic => Self::Native,
            Family::OpenMpi if library.major() < 6 => Self::OmpiClassic,
            Family::OpenMpi => Self::OmpiJson,
            Family::Mpich => Self::MpichJson,
        }
    }

    pub(super) fn usual_library(self) -> Library {
        match self {
            Self::Native => Library::GENERIC,
            Self::OmpiClassic => Library::OPEN_MPI_5,
            Self::OmpiJson => Library::OPEN_MPI_6,
            Self::MpichJson => Library::MPICH_5,
        }
    }

    pub(super) fn check_family(self, library: Library) -> Result<(), Error> {
        if self == Self::Native || self.usual_library().family() == library.family() {
            return Ok(());
        }
        Err(invalid(format!("{library} does not read the format {}", self.name())))
    }

    /// The format of a text, or why that is unclear.
    pub(super) fn of(text: &[u8]) -> Result<Self, (u32, String)> {
        // JSON with something before it is still no classic file.
        let opens_object = |line: &[u8]| line.trim_ascii_start().starts_with(b"{");
        if !text.split(|&byte| byte == b'\n').take(20).any(opens_object)
            && !text.trim_ascii_start().starts_with(b"/")
        {
            return Ok(Self::OmpiClassic);
        }
        let json = Json::parse(text, true)?;
        let has = |key| json.root.get(key).is_some();
        match json.collectives().next().map(|(_, _, value)| value.as_array().is_some()) {
            Some(true) => Ok(Self::OmpiJson),
            Some(false) if !has("rule_file_version") => Ok(Self::Native),
            _ if has("library") => Ok(Self::Native),
            _ if has("rule_file_version") || has("module") => Ok(Self::OmpiJson),
            _ if json
                .root
                .properties
                .iter()
                .any(|member| member.name.as_str().contains(['=', '<'])) =>
            {
                Ok(Self::MpichJson)
            }
            _ => {
                let names = Self::ALL.map(|(name, _)| name).join(", ");
                Err((0, format!("cannot tell the file's format; name it, one of: {names}")))
            }
        }
    }
}
