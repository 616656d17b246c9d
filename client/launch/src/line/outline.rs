//! What any command, even one for a shell, shows of its launcher.

use std::ffi::{OsStr, OsString};

use super::{LauncherOption, executable, file_name, is_mpirun, is_srun, options};

/// Programs that start a job on hosts of their own choosing.
const SCHEDULERS: [&str; 9] =
    ["srun", "salloc", "sbatch", "qsub", "bsub", "aprun", "jsrun", "flux", "prun"];

/// A command's first launcher, and every option that may be meant for a launcher.
#[derive(Default)]
pub struct Outline {
    launcher: Option<OsString>,
    /// The launcher is a word of its own and no part of a shell's script, so it can be run.
    is_argument: bool,
    /// The variables that words such as `NAME=VALUE` may set.
    assigned: Vec<String>,
    pub(crate) options: Vec<LauncherOption>,
}

/// The words, with a script for a shell split into its own.
pub(super) fn split(words: &[OsString]) -> Vec<OsString> {
    let is_separator = |c: char| c.is_whitespace() || ";&|()".contains(c);
    let parts = |word: &OsString| {
        let text = word.to_string_lossy();
        let parts = text.split(is_separator).map(|part| part.trim_matches(['"', '\'']));
        parts.filter(|part| !part.is_empty()).map(OsString::from).collect::<Vec<_>>()
    };
    words.iter().flat_map(parts).collect()
}

impl Outline {
    pub fn of(command: &[OsString]) -> Self {
        let words = split(command);
        let mut outline = Self::default();
        let mut reads_srun = false;
        let mut is_in_program = false;
        let mut at = 0;
        while let Some(word) = words.get(at) {
            let is_first_scheduler =
                outline.launcher.is_none() && SCHEDULERS.contains(&file_name(word));
            if is_mpirun(word) || is_first_scheduler {
                outline.is_argument |= outline.launcher.is_none() && command.contains(word);
                outline.launcher.get_or_insert_with(|| word.clone());
                reads_srun = is_srun(word);
                is_in_program = false;
            } else if word == ":" {
                is_in_program = false;
            } else if outline.launcher.is_some() && is_surely_a_program(word) {
                is_in_program = true;
            } else if !is_in_program && let Some((name, _)) = word.to_string_lossy().split_once('=')
            {
                outline.assigned.push(name.into());
            }
            at += 1;
            if !is_in_program {
                let options = options::read(reads_srun, &words[at..]);
                // A launcher that an unknown option took for its value is still one.
                let taken = &words[at..at + options.length];
                at += taken.iter().position(|word| is_mpirun(word)).unwrap_or(options.length);
                outline.options.extend(options.list);
            }
        }
        outline
    }

    /// The launcher's name, if it is a scheduler's.
    pub(crate) fn scheduler(&self) -> Option<&str> {
        self.launcher.as_deref().filter(|launcher| !is_mpirun(launcher)).map(file_name)
    }

    /// The launcher, if it is an MPI library's and can be asked for its version.
    pub fn mpirun(&self) -> Option<&OsStr> {
        self.launcher.as_deref().filter(|launcher| self.is_argument && is_mpirun(launcher))
    }

    /// Whether the command may set this variable or MCA parameter.
    pub fn sets(&self, variable: &str) -> bool {
        let parameter = variable.strip_prefix("OMPI_MCA_").unwrap_or(variable);
        let in_options = self.options.iter().filter_map(|option| option.value().split('=').next());
        in_options
            .chain(self.assigned.iter().map(String::as_str))
            .any(|name| name == variable || name == parameter)
    }
}

fn is_surely_a_program(word: &OsStr) -> bool {
    word.as_encoded_bytes().contains(&b'/') && executable(word).is_some()
}
