//! Runs the targets on their seeds, so that none stops short of its parser unnoticed.

use std::path::{Path, PathBuf};

use rankwise_fuzz::TARGETS;

fn files(folder: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> =
        std::fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()).collect();
    files.sort();
    files
}

/// A file is named TARGET or TARGET.WHAT.
fn target_of(file: &Path) -> &'static (&'static str, rankwise_fuzz::Target) {
    TARGETS
        .iter()
        .find(|target| file.file_prefix().unwrap() == target.0)
        .unwrap_or_else(|| panic!("{file:?}"))
}

#[test]
fn every_target_has_a_seed_that_it_accepts() {
    let mut seeded = Vec::new();
    for file in files(&Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds")) {
        let (name, target) = target_of(&file);
        assert!(target(&std::fs::read(&file).unwrap()), "{file:?}");
        seeded.push(name);
    }
    assert!(TARGETS.iter().all(|target| seeded.contains(&&target.0)));
}
