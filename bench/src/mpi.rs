//! Builds and runs the benchmark's MPI programs.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

pub(crate) fn in_bench(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub(crate) fn rankwise() -> Result<PathBuf> {
    Ok(std::env::current_exe()?.with_file_name("rankwise"))
}

/// One of `programs`, with the Open MPI below `prefix` or else the system's.
pub(crate) fn build(name: &str, prefix: Option<&Path>, folder: &Path) -> Result<()> {
    let mut compiler = Command::new(prefix.map_or("mpicc".into(), |own| own.join("bin/mpicc")));
    compiler.env("OMPI_CC", "gcc").arg(in_bench(&format!("programs/{name}.c")));
    compiler.args(prefix.map(|own| format!("-Wl,-rpath,{}/lib", own.display())));
    output(compiler.args(["-O2", "-o", name]), folder).map(drop)
}

/// The start of a command that runs on bench/fabric.
pub(crate) fn on_fabric(nic_mbit: u32, uplink_mbit: u32) -> Command {
    let mut command = Command::new(in_bench("fabric"));
    command.args([nic_mbit, uplink_mbit].map(|mbit| mbit.to_string())).args(["timeout", "600"]);
    command
}

pub(crate) fn output(command: &mut Command, folder: &Path) -> Result<String> {
    let output = command.current_dir(folder).output()?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed: {complaint:.2000}");
    Ok(String::from_utf8(output.stdout)?)
}
