//! Builds the C library, which the crate holds as bytes. So it comes with the command, however that
//! is installed.

use std::path::PathBuf;

/// The library is loaded as a program starts, so it can have the quickest thread-local storage.
const FLAGS: &str = "-std=gnu11 -D_GNU_SOURCE -O2 -g0 -s -fPIC -shared -fvisibility=hidden \
    -ftls-model=initial-exec";

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=c");
    let files = std::fs::read_dir("c")?.map(|entry| Ok(entry?.path()));
    let mut sources = files.collect::<std::io::Result<Vec<PathBuf>>>()?;
    sources.retain(|path| path.extension().is_some_and(|extension| extension == "c"));
    sources.sort();
    let folder = PathBuf::from(std::env::var_os("OUT_DIR").expect("Cargo sets it"));
    let tool = cc::Build::new().get_compiler();
    let mut compiler = tool.to_command();
    // It makes a recorded call quicker. Clang would need a linker plugin for it.
    compiler.args(tool.is_like_gnu().then_some("-flto=auto"));
    compiler.args(FLAGS.split(' ')).args(sources).args(["-ldl", "-lpthread"]);
    let status = compiler.arg("-o").arg(folder.join("librankwise-mpi.so")).status()?;
    assert!(status.success(), "{compiler:?} failed");
    Ok(())
}
