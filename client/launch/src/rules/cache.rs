//! Rule files named by their content, and for each request a note of the last one that it got.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rankwise_api::rules::Library;
use rankwise_proto::v1;
use sha2::{Digest, Sha256};

pub struct Cache {
    folder: PathBuf,
    /// One for each replica, so that the copy outlasts a change to their list.
    notes: Vec<PathBuf>,
}

pub struct Cached {
    /// Absolute.
    pub path: PathBuf,
    pub content: String,
    pub library: Library,
    /// `NAME@VERSION`.
    pub reference: String,
    pub etag: String,
}

fn digest(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..16])
}

impl Cache {
    /// Each of `asked` holds one daemon, and all that decides which file it gives.
    pub fn new(folder: &Path, asked: impl Iterator<Item = String>) -> Result<Self> {
        let folder = std::path::absolute(folder).context("cannot use the cache folder")?;
        Ok(Self {
            notes: asked.map(|asked| folder.join(format!("{}.last", digest(&asked)))).collect(),
            folder,
        })
    }

    /// `None` if there is none, or it is damaged.
    pub fn last(&self) -> Option<Cached> {
        self.notes.iter().find_map(|note| self.noted_in(note))
    }

    fn noted_in(&self, note: &Path) -> Option<Cached> {
        let note = std::fs::read_to_string(note).ok()?;
        let [name, library, reference, etag] = note.split_whitespace().collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let path = self.path(name);
        let content =
            std::fs::read_to_string(&path).ok().filter(|content| digest(content) == name)?;
        Some(Cached {
            path,
            content,
            library: Library::parse(library).ok()?,
            reference: reference.into(),
            etag: etag.into(),
        })
    }

    pub fn keep(&self, file: v1::RuleFile) -> Result<Cached> {
        let content = String::from_utf8(file.content).context("the daemon's file is not text")?;
        let name = digest(&content);
        let reference = format!("{}@{}", file.name, file.version);
        let path = self.path(&name);
        // Ranks of another job may be opening it, and on NFS a replaced file goes stale under them.
        if std::fs::read(&path).ok().is_none_or(|held| held != content.as_bytes()) {
            self.write(&path, &content)
                .with_context(|| format!("cannot write to {}", self.folder.display()))?;
        }
        // Without the note, only a later start with no daemon loses out.
        let note = format!("{name} {} {reference} {}\n", file.library, file.etag);
        self.notes.iter().for_each(|path| drop(self.write(path, &note)));
        Ok(Cached {
            path,
            content,
            library: Library::parse(&file.library)?,
            reference,
            etag: file.etag,
        })
    }

    pub fn forget(&self) {
        self.notes.iter().for_each(|note| drop(std::fs::remove_file(note)));
    }

    fn path(&self, digest: &str) -> PathBuf {
        self.folder.join(format!("{digest}.rules"))
    }

    /// The file appears whole, and is on the server of a shared folder by then.
    fn write(&self, path: &Path, content: &str) -> std::io::Result<()> {
        std::fs::create_dir_all(&self.folder)?;
        let mut file = tempfile::Builder::new()
            .permissions(std::fs::Permissions::from_mode(0o644))
            .tempfile_in(&self.folder)?;
        file.write_all(content.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(path).map(drop).map_err(|failed| failed.error)
    }
}
