//! The files for each launcher.

use maud::{Markup, html};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use rankwise_proto::v1;

use crate::address::in_url;
use crate::page::{empty, notice, section, table};

const IN_DATA: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'=').remove(b',').remove(b':');

/// Each with its format and part, a name for the file, and its use.
const FILES: [(&str, &str, &str); 11] = [
    ("tsv/", "placement.tsv", "Rank, host and core"),
    ("rankfile/", "rankfile.txt", "Open MPI's mpirun"),
    (
        "rankfile-unconfined/",
        "rankfile-unconfined.txt",
        "The same where no cgroup hides the cores that the job does not hold",
    ),
    ("slurm/", "hosts.txt", "SLURM_HOSTFILE"),
    ("slurm/cpus", "hosts.txt.cpus", "The CPUs for rankwise bind under srun"),
    ("hydra/", "machinefile.txt", "MPICH's mpiexec"),
    ("hydra/rankmap", "machinefile.txt.rankmap", "The value for its -rankmap"),
    ("cray/", "MPICH_RANK_ORDER", "Cray MPICH"),
    ("bgq/", "placement.map", "Blue Gene/Q's runjob"),
    ("vcoord/", "vcoordfile.txt", "Fujitsu MPI"),
    (
        "torchrun/",
        "nodes.tsv",
        "For torchrun: each host, its node rank, its number of ranks and its GPUs",
    ),
];

/// Where a page's files come from.
pub enum Downloads<'a> {
    Served,
    /// In the page itself, each by `FORMAT/PART`. None for a job that is too large for that.
    Embedded(&'a [(String, Vec<u8>)]),
}

impl Downloads<'_> {
    pub(super) fn section(
        &self,
        placement: &v1::PlacementSummary,
        picture: &v1::TrafficPicture,
    ) -> Markup {
        let address = |file: &str| match self {
            Self::Served => {
                let (format, part) = file.split_once('/')?;
                Some(format!(
                    "/ui/placements/{}/file?format={format}&part={part}",
                    in_url(&placement.id)
                ))
            }
            Self::Embedded(files) => Some(format!(
                "data:text/plain,{}",
                percent_encode(&files.iter().find(|own| own.0 == file)?.1, IN_DATA)
            )),
        };
        let row = |(file, name, what): (&str, &str, &str)| {
            let is_own =
                |warning: &&v1::FileWarning| file.strip_suffix('/') == Some(&warning.format);
            let warnings: Vec<_> = picture.file_warnings.iter().filter(is_own).collect();
            let link = match picture.files.iter().any(|own| own == file) {
                true => html! { a href=(address(file)?) download=(name) { (name) } },
                false if warnings.is_empty() => return None,
                false => html! { "no " (name) },
            };
            Some([link, html! { (what) @for warning in warnings { (notice(&warning.message)) } }])
        };
        let body = match self {
            Self::Embedded([]) => empty(
                html! { "The job is too large to carry its files in this page. " code { "rankwise place --format" } " writes each." },
            ),
            _ => table("Downloads", ["File", "For"], FILES.into_iter().filter_map(row)),
        };
        section("Downloads", "", body)
    }
}
