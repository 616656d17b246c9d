//! Tells from a program's file why the library cannot see its MPI calls.

use std::ffi::CStr;
use std::fs::File;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use elf::ElfStream;
use elf::endian::AnyEndian;

const SETS_USER_OR_GROUP: u32 = 0o6000;

/// The end of a sentence about the program. `None` if its file shows no cause, as for a script.
pub fn why_not_loadable(program: &Path) -> Option<&'static str> {
    let file = File::open(program).ok()?;
    let mode = file.metadata().ok()?.permissions().mode();
    let mut object = ElfStream::<AnyEndian, _>::open_stream(file).ok()?;
    if !object.segments().iter().any(|segment| segment.p_type == elf::abi::PT_INTERP) {
        return Some("is linked statically, so no library can be loaded into it");
    }
    if object.ehdr.class == elf::file::Class::ELF32 {
        return Some("is a 32-bit program");
    }
    if mode & SETS_USER_OR_GROUP != 0 {
        return Some("is setuid or setgid, so the system loads no library into it");
    }
    let (symbols, names) = object.symbol_table().ok()??;
    let is_own_mpi = |symbol: elf::symbol::Symbol| {
        !symbol.is_undefined()
            && names.get(symbol.st_name as usize).is_ok_and(|name| name == "PMPI_Init")
    };
    let has_own_mpi = symbols.iter().any(is_own_mpi);
    has_own_mpi.then_some("has MPI linked in statically; link it with the shared MPI library")
}

/// The shared libraries that the program's file itself names. `None` if it is no such program.
pub fn needed_libraries(program: &Path) -> Option<Vec<String>> {
    let mut object = ElfStream::<AnyEndian, _>::open_stream(File::open(program).ok()?).ok()?;
    let needed = object.dynamic().ok()??.iter().filter(|entry| entry.d_tag == elf::abi::DT_NEEDED);
    let offsets: Vec<u64> = needed.map(|entry| entry.d_val()).collect();
    let (_, names) = object.dynamic_symbol_table().ok()??;
    offsets.into_iter().map(|at| names.get(at as usize).ok().map(String::from)).collect()
}

/// The dynamic loader that the program's file names.
pub fn interpreter(program: &Path) -> Option<PathBuf> {
    let mut object = ElfStream::<AnyEndian, _>::open_stream(File::open(program).ok()?).ok()?;
    let section = *object.section_header_by_name(".interp").ok()??;
    let name = CStr::from_bytes_until_nul(object.section_data(&section).ok()?.0).ok()?;
    Some(name.to_str().ok()?.into())
}
