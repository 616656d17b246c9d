//! The versions of Slurm and MPI that `tests/run` provides.

use std::path::PathBuf;

use super::{Home, Run, in_project, program};

pub(crate) fn provided(variable: &str, name: &str) -> PathBuf {
    let folder =
        PathBuf::from(std::env::var_os(variable).expect("tests/run provides this")).join(name);
    assert!(folder.exists(), "{} is missing; see tests/run", folder.display());
    folder
}

/// An MPI library.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Mpi {
    /// The one in `/usr`: Open MPI 4.1, or Open MPI 6 beside [`Slurm::V26_05`].
    System,
    /// conda-forge's package and version, such as `mpich-4.3`.
    Conda(&'static str),
}

impl Mpi {
    pub(crate) const OPEN_MPI_5: Self = Self::Conda("openmpi-5.0");
    pub(crate) const MPICH_4_0: Self = Self::Conda("mpich-4.0");
    pub(crate) const MPICH_4_1: Self = Self::Conda("mpich-4.1");
    pub(crate) const MPICH_4_3: Self = Self::Conda("mpich-4.3");
    pub(crate) const MPICH_5: Self = Self::Conda("mpich-5.0");
    pub(crate) const INTEL: Self = Self::Conda("impi_rt-2021");

    pub(crate) fn prefix(self) -> PathBuf {
        match self {
            Self::System => "/usr".into(),
            Self::Conda(name) => provided("RANKWISE_TEST_MPI", name),
        }
    }

    pub(crate) fn mpirun(self) -> String {
        match self {
            Self::System => "mpirun".into(),
            Self::Conda(_) => format!("{}/bin/mpirun", self.prefix().display()),
        }
    }

    /// Its launcher, for more ranks than cores on this computer.
    pub(crate) fn launch(self, ranks: usize) -> String {
        let is_open_mpi = self == Self::System || self == Self::OPEN_MPI_5;
        let options = if is_open_mpi { "--oversubscribe --bind-to none" } else { "" };
        // Intel's mpirun is a script that needs its environment.
        let launcher = match self {
            Self::INTEL => {
                format!("env I_MPI_ROOT={0} {0}/bin/mpiexec.hydra", self.prefix().display())
            }
            _ => self.mpirun(),
        };
        format!("timeout 120 {launcher} {options} -n {ranks}")
    }

    /// A shell command that builds one of the test programs as `output`.
    pub(crate) fn build(self, name: &str, output: &str) -> String {
        let source = in_project(&format!("tests/programs/{name}.c"));
        let prefix = self.prefix().display().to_string();
        let (compiler, libraries) = match self {
            Self::System => ("OMPI_CC=gcc mpicc".into(), String::new()),
            // Its package has no headers, and MPICH's have the same ABI.
            Self::INTEL => (
                format!("gcc -I{}/include", Self::MPICH_4_0.prefix().display()),
                format!("{prefix}/lib/libmpi.so.12 -Wl,-rpath,{prefix}/lib"),
            ),
            Self::Conda(_) => (
                format!("OMPI_CC=gcc MPICH_CC=gcc {prefix}/bin/mpicc"),
                format!("-Wl,-rpath,{prefix}/lib"),
            ),
        };
        format!(
            "{compiler} -Wall -Wextra -Werror -pthread -o {output} {} {libraries}",
            source.display()
        )
    }
}

/// A real Slurm of eight two-core nodes. `tests/slurm` describes the fields.
#[derive(Clone, Copy, Default)]
pub(crate) struct Slurm {
    /// A Debian suite; the system's if absent.
    pub(crate) suite: Option<&'static str>,
    pub(crate) cgroup: bool,
    pub(crate) gpus: bool,
    pub(crate) cores: &'static str,
    pub(crate) hook: bool,
}

/// Starts a daemon, whose process is `$daemon`. `job NAME ...` submits a job, and waits for it to
/// succeed: sooner than `sbatch --wait`, which looks only every few seconds.
const SET_UP: &str = r#"
    rankwised --database-url sqlite://store.db --munge-socket slurm/munge.socket 2>log & daemon=$!
    until grep -q listening log; do sleep 0.1; done
    job() {
        local id name=$1
        shift
        id=$(sbatch --parsable -o "$name.out" "$@")
        while [ -n "$(squeue --noheader --jobs "$id")" ]; do sleep 0.1; done
        ! scontrol show job "$id" | grep JobState | grep -v COMPLETED >&2
    }"#;

impl Slurm {
    pub(crate) const V22_05: Self =
        Self { suite: None, cgroup: false, gpus: false, cores: "", hook: false };
    pub(crate) const V24_11: Self = Self { suite: Some("trixie"), ..Self::V22_05 };
    pub(crate) const V26_05: Self = Self { suite: Some("sid"), ..Self::V22_05 };

    /// Runs a script beside it and a daemon. If that fails, the `.out` files show.
    pub(crate) fn run(self, home: &Home, script: &str) {
        let path = format!(
            "{}:{}",
            program("rankwise").parent().unwrap().display(),
            std::env::var("PATH").unwrap()
        );
        let flag = |is_on: bool| if is_on { "yes" } else { "" };
        let mut slurm = home.command("timeout");
        slurm.arg("600").arg(in_project("tests/slurm")).args([
            "bash",
            "-ec",
            &format!("{SET_UP}\n{script}"),
        ]);
        slurm
            .env("PATH", path)
            .env("RANKWISE_STAGE", home.path("local"))
            .env("TMPDIR", home.path("local"));
        slurm.envs([
            ("TEST_CORES", self.cores),
            ("TEST_CGROUP", flag(self.cgroup)),
            ("TEST_GPUS", flag(self.gpus)),
        ]);
        if self.hook {
            home.rankwise("install-hook hook").succeeds();
            // Other tests keep the machine busy.
            slurm.env("TEST_HOOK", home.path("hook")).env("RANKWISE_HOOK_TIMEOUT", "20");
        }
        slurm.envs(self.suite.map(|suite| ("TEST_ROOT", provided("RANKWISE_TEST_DEBIAN", suite))));
        let output = slurm.envs(SMALL_CLUSTER).with_input(b"");
        let said = home
            .command("sh")
            .args(["-c", "tail -n 30 -- $(ls -t *.out | head -n 4)"])
            .with_input(b"")
            .stdout;
        let [errors, said] = [&output.stderr, &said].map(|text| String::from_utf8_lossy(text));
        assert!(output.status.success(), "{errors}{said}");
    }
}

/// For MPI as root, with more ranks than CPUs and no fast network.
pub(crate) const SMALL_CLUSTER: [(&str, &str); 6] = [
    ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
    ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
    ("OMPI_MCA_btl", "self,tcp"),
    ("OMPI_MCA_mpi_yield_when_idle", "1"),
    ("FI_PROVIDER", "tcp"),
    // On a busy machine, Open MPI 4.1 may crash in MPI_Init under the tree fence of Slurm 22.05,
    // with or without rankwise.
    ("SLURM_PMIX_FENCE", "ring"),
];
