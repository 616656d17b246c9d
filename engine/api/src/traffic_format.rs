//! The formats of traffic files, and how to tell them apart.

use rankwise_formats::{
    Profile, Text, dense_matrix, edge_list, matrix_market, metis, monitoring, scotch_graph,
};

use crate::choice::choose;
use crate::{Error, invalid};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    MatrixMarket,
    Csv,
    Monitoring,
    Dense,
    Metis,
    Scotch,
}

const FORMATS: [(&str, Format); 6] = [
    ("mtx", Format::MatrixMarket),
    ("csv", Format::Csv),
    ("prof", Format::Monitoring),
    ("mat", Format::Dense),
    ("metis", Format::Metis),
    ("grf", Format::Scotch),
];

impl Format {
    pub(crate) fn named(name: &str) -> Result<Option<Self>, Error> {
        choose("format", name, &FORMATS)
    }

    fn of_extension(file_name: &str) -> Option<Self> {
        let name = file_name.to_lowercase();
        match name.trim_end_matches(".gz").rsplit_once('.')?.1 {
            "tsv" => Some(Self::Csv),
            "graph" => Some(Self::Metis),
            other => Self::named(other).ok()?,
        }
    }

    /// By the content, and where that fits several formats or none, by the file's name.
    pub(crate) fn of(text: &Text, file_name: &str) -> Result<Self, Error> {
        match () {
            () if text.head().trim_ascii().is_empty() => return Err(invalid("the file is empty")),
            () if matrix_market::recognises(text) => return Ok(Self::MatrixMarket),
            () if monitoring::recognises(text) => return Ok(Self::Monitoring),
            () => {}
        }
        let by_name = Self::of_extension(file_name);
        // A spreadsheet calls a whole matrix CSV too.
        if let Some(format) = by_name
            .filter(|&format| format != Self::Csv)
            .or(edge_list::has_header(text).then_some(Self::Csv))
        {
            return Ok(format);
        }
        let looks = [
            (Self::Csv, edge_list::recognises(text)),
            (Self::Dense, dense_matrix::recognises(text)),
            (Self::Metis, by_name.is_none() && metis::recognises(text)),
            (Self::Scotch, by_name.is_none() && scotch_graph::recognises(text)),
        ];
        let likely: Vec<Self> =
            looks.into_iter().filter_map(|(format, fits)| fits.then_some(format)).collect();
        let reads = |format: &Self| {
            !text.is_all_head()
                || Text::open(text.head()).is_ok_and(|all| format.read(all, None).is_ok())
        };
        let sound: Vec<Self> =
            likely.iter().copied().filter(|format| likely.len() == 1 || reads(format)).collect();
        let names = |formats: &[Self]| {
            let named = FORMATS.iter().filter(|(_, format)| formats.contains(format));
            named.map(|&(name, _)| name).collect::<Vec<_>>().join(", ")
        };
        let can_name_decide = sound.len() < 2 || !dense_matrix::has_empty_diagonal(text);
        match (&sound[..], if can_name_decide { by_name } else { None }) {
            (&[format], _) | (_, Some(format)) => Ok(format),
            ([], None) => Err(invalid(format!(
                "cannot tell the file's format; name the format, one of: {}",
                names(&FORMATS.map(|(_, format)| format))
            ))),
            (several, None) => Err(invalid(format!(
                "the file fits several formats; name the format, one of: {}",
                names(several)
            ))),
        }
    }

    /// About the most entries that a piece of such a file adds: its lines, or its numbers other
    /// than 0.
    pub(crate) fn most_entries(self, piece: &[u8]) -> usize {
        let ends = |is_end: fn(&[u8]) -> bool| piece.windows(2).filter(|pair| is_end(pair)).count();
        match self {
            Self::MatrixMarket | Self::Csv | Self::Monitoring => {
                ends(|pair| !matches!(pair[0], b'\n' | b'\r') && matches!(pair[1], b'\n' | b'\r'))
            }
            Self::Dense | Self::Metis | Self::Scotch => {
                ends(|pair| !pair[0].is_ascii_digit() && matches!(pair[1], b'1'..=b'9'))
            }
        }
    }

    /// Whether the lines from this piece on may hold a count of messages beside their bytes.
    pub(crate) fn may_count_messages(self, piece: &[u8]) -> bool {
        match self {
            Self::Csv => edge_list::may_name_messages(piece),
            Self::Monitoring => true,
            Self::MatrixMarket | Self::Dense | Self::Metis | Self::Scotch => false,
        }
    }

    /// `rank_count` serves a file that does not say.
    pub(crate) fn read(
        self,
        text: Text,
        rank_count: Option<u32>,
    ) -> Result<Profile, rankwise_formats::Error> {
        match self {
            Self::MatrixMarket => matrix_market::read(text),
            Self::Csv => edge_list::read(text, rank_count),
            Self::Monitoring => {
                let mut run = monitoring::Run::default();
                run.read(text).and_then(|()| run.finish(rank_count))
            }
            Self::Dense => dense_matrix::read(text),
            Self::Metis => metis::read(text),
            Self::Scotch => scotch_graph::read(text),
        }
    }
}
