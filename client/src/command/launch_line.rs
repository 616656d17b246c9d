//! Takes apart a command line that starts a job: what stands before the launcher, its options, and the program.

use std::ffi::{OsStr, OsString};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Programs that run the rest of their command line.
const WRAPPERS: [&str; 9] = ["time", "env", "nice", "nohup", "timeout", "stdbuf", "setsid", "ionice", "command"];
const SHELLS: [&str; 5] = ["sh", "bash", "dash", "ksh", "zsh"];

/// Options that take no value, or one only in the same word. Names here have no dashes.
const SRUN_LETTERS: &str = "EHIkKlOQsuvXZ";
const SRUN_FLAGS: &str = "bcast compress contiguous disablestatus exact exclusive hold immediate killonbadexit label \
    multiprog nice noallocate nokill overcommit overlap oversubscribe preserveenv propagate pty quiet quitoninterrupt \
    reboot spreadjob testonly unbuffered useminnodes verbose waitforchildren whole x11";
const MPIRUN_FLAGS: &str = "allowrunasroot bycore bynode byslot displayallocation displaymap dontlaunch enablerecovery \
    envall envnone genvall genvnone l mergestderrtostdout nolocal nooversubscribe noprefix oversubscribe pernode \
    prependrank printallexitcodes q quiet reportbindings tagoutput timestampoutput usehwthreadcpus v verbose xml";
const MPIRUN_PAIRS: &str = "mca gmca omca prtemca pmixmca env genv";
/// Options whose value may well be a program.
const TAKE_PROGRAMS: &str = "prolog epilog taskprolog taskepilog launcherexec";

/// Whether a list of words has this one.
pub(crate) fn is_among(name: &str, names: &str) -> bool {
    names.split_whitespace().any(|known| known == name)
}

pub(crate) struct LaunchLine {
    /// Such as `time`.
    pub(crate) before: Vec<OsString>,
    pub(crate) launcher: OsString,
    pub(crate) options: Vec<OsString>,
    /// With its arguments.
    pub(crate) program: Vec<OsString>,
    /// Each option's name without dashes, and its first value.
    pub(crate) named: Vec<(String, String)>,
}

pub(crate) enum Found {
    Line(LaunchLine),
    NoLauncher,
    /// There is a launcher, but it cannot be told where its options end.
    Unclear,
}

pub(crate) fn file_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

/// Distributions tell their launchers apart by a suffix.
pub(crate) fn is_mpirun(word: &str) -> bool {
    let (name, suffix) = file_name(word).split_once('.').unwrap_or((file_name(word), ""));
    matches!(name, "mpirun" | "mpiexec" | "orterun") && matches!(suffix, "" | "openmpi" | "mpich" | "hydra" | "gforker")
}

fn is_srun(word: &str) -> bool {
    file_name(word) == "srun"
}

fn is_launcher(word: &str) -> bool {
    is_srun(word) || is_mpirun(word)
}

/// The file that a launcher would run for this word: one on the `PATH`, or else in the working folder.
pub(crate) fn executable(word: &OsStr) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").filter(|_| !word.as_encoded_bytes().contains(&b'/')).unwrap_or_default();
    let folders = std::env::split_paths(&path).filter(|folder| folder.is_absolute()).chain([".".into()]);
    let can_run =
        |file: &PathBuf| file.metadata().is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0);
    folders.map(|folder| folder.join(word)).find(can_run)
}

impl LaunchLine {
    pub(crate) fn find(line: &[OsString]) -> Found {
        let words: Vec<String> = line.iter().map(|word| word.to_string_lossy().into()).collect();
        let is_wrapped = WRAPPERS.contains(&file_name(&words[0]));
        let Some(at) = words.iter().take(if is_wrapped { usize::MAX } else { 1 }).position(|word| is_launcher(word))
        else {
            let is_script = words
                .iter()
                .take(if is_wrapped { usize::MAX } else { 1 })
                .any(|word| SHELLS.contains(&file_name(word)));
            let mut inner =
                words.iter().flat_map(|word| word.split(|c: char| c.is_whitespace() || ";&|()".contains(c)));
            return if is_script && inner.any(is_launcher) { Found::Unclear } else { Found::NoLauncher };
        };
        let (named, end, is_sure) = options(is_srun(&words[at]), &words[at + 1..]);
        let (options, rest) = line[at + 1..].split_at(end);
        let program = rest.strip_prefix(&["--".into()]).unwrap_or(rest).to_vec();
        match program.first() {
            Some(first) if is_sure || executable(first).is_some() => Found::Line(Self {
                before: line[..at].into(),
                launcher: line[at].clone(),
                options: options.into(),
                program,
                named,
            }),
            _ => Found::Unclear,
        }
    }

    /// From a launcher with its options alone. `None` if it is none.
    pub(crate) fn joined(words: &[String], program: &[OsString]) -> Option<Self> {
        let (launcher, own) = words.split_first().filter(|(first, _)| is_launcher(first))?;
        let (named, options) =
            (options(is_srun(launcher), own).0, own.iter().filter(|word| *word != "--").map(Into::into).collect());
        Some(Self { before: Vec::new(), launcher: launcher.into(), options, program: program.into(), named })
    }

    pub(crate) fn is_srun(&self) -> bool {
        is_srun(&self.launcher.to_string_lossy())
    }

    /// The value of the last of these options.
    pub(crate) fn value(&self, names: &str) -> Option<&str> {
        self.named.iter().rfind(|(name, _)| is_among(name, names)).map(|(_, value)| &value[..])
    }

    /// The program's name, unless it only starts another.
    pub(crate) fn program_name(&self) -> Option<&str> {
        let name = Path::new(&self.program[0]).file_name()?.to_str()?;
        (!WRAPPERS.contains(&name) && !SHELLS.contains(&name)).then_some(name)
    }
}

/// The options at the start of `words`, how many words they take, and whether no unknown one was taken to have a value.
/// If that value could be the program, they take all the words.
fn options(is_srun: bool, words: &[String]) -> (Vec<(String, String)>, usize, bool) {
    let (mut named, mut at, mut is_sure) = (Vec::new(), 0, true);
    while let Some(word) =
        words.get(at).and_then(|word| word.strip_prefix('-')).filter(|word| !["", "-"].contains(word))
    {
        at += 1;
        let (name, attached) = if is_srun && !word.starts_with('-') {
            let valued = word.trim_start_matches(|c: char| SRUN_LETTERS.contains(c) || c.is_ascii_digit());
            let Some(letter) = valued.chars().next() else { continue };
            (letter.to_string(), Some(&valued[letter.len_utf8()..]).filter(|value| !value.is_empty()))
        } else {
            let (name, value) = word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value)));
            (name.replace(['-', '_'], ""), value)
        };
        let is_flag = is_among(&name, if is_srun { SRUN_FLAGS } else { MPIRUN_FLAGS });
        let next = words.get(at).filter(|next| attached.is_none() && !is_flag && !next.starts_with('-'));
        if let Some(value) = next.filter(|_| name.len() > 1) {
            if value.contains('/') && !is_among(&name, TAKE_PROGRAMS) && executable(value.as_ref()).is_some() {
                return (named, words.len(), false);
            }
            is_sure &= value.parse::<u32>().is_ok();
        }
        at += next.map_or(0, |_| 1 + usize::from(!is_srun && is_among(&name, MPIRUN_PAIRS)));
        named.push((name, attached.or(next.map(String::as_str)).unwrap_or_default().into()));
    }
    (named, at.min(words.len()), is_sure)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parts(line: &str) -> String {
        let join = |words: &[OsString]| words.join(OsStr::new(" ")).into_string().unwrap();
        match LaunchLine::find(&line.split(' ').map(|word| word.replace('+', " ").into()).collect::<Vec<_>>()) {
            Found::Line(found) => format!("{}|{}|{}", join(&found.before), join(&found.options), join(&found.program)),
            Found::NoLauncher => "none".into(),
            Found::Unclear => "unclear".into(),
        }
    }

    #[test]
    fn the_program_is_found_or_left_alone() {
        for (line, expected) in [
            ("./app --mode srun", "none"),
            ("sh -c ./app", "none"),
            ("sh -c cd+x;srun+./app", "unclear"),
            ("srun -ln4 -- ./app -n 2", "|-ln4|./app -n 2"),
            ("srun --comment test --label true x", "|--comment test --label|true x"),
            ("srun --chdir=sub -N 2 ./app /bin/true", "|--chdir=sub -N 2|./app /bin/true"),
            ("time -p mpirun --mca btl self --mapby node true", "time -p|--mca btl self --mapby node|true"),
            ("mpirun --new-flag /bin/true false", "unclear"),
            ("mpirun --new-flag true input.txt", "unclear"),
            ("srun -n 4", "unclear"),
        ] {
            assert_eq!(parts(line), expected, "{line}");
        }
    }
}
