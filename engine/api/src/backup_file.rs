//! A backup as a file: gzip, holding a first line, `BackupPage` messages each after its length, and
//! a length of 0.
//!
//! A length is four bytes, the highest first.

use std::io::{self, Read, Write};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use prost::Message;
use rankwise_proto::{RESTORE_BODY_LIMIT, v1};

use crate::{Error, invalid};

const FIRST_LINE: &[u8; 18] = b"rankwise backup 1\n";

pub struct BackupWriter<Out: Write>(GzEncoder<Out>);

impl<Out: Write> BackupWriter<Out> {
    pub fn new(out: Out) -> io::Result<Self> {
        let mut zipped = GzEncoder::new(out, Compression::fast());
        zipped.write_all(FIRST_LINE).map(|()| Self(zipped))
    }

    pub fn add(&mut self, records: Vec<v1::BackupRecord>) -> io::Result<()> {
        let page = v1::BackupPage { records, ..Default::default() }.encode_to_vec();
        if page.is_empty() {
            return Ok(());
        }
        self.0.write_all(&(page.len() as u32).to_be_bytes())?;
        self.0.write_all(&page)
    }

    pub fn finish(mut self) -> io::Result<Out> {
        self.0.write_all(&[0; 4])?;
        self.0.finish()
    }
}

pub struct BackupReader<File>(GzDecoder<File>);

impl<File: Read> BackupReader<File> {
    pub fn new(file: File) -> Result<Self, Error> {
        let mut unzipped = GzDecoder::new(file);
        let mut line = [0; FIRST_LINE.len()];
        match unzipped.read_exact(&mut line) {
            Ok(()) if line == *FIRST_LINE => Ok(Self(unzipped)),
            Ok(()) if line.starts_with(&FIRST_LINE[..16]) => {
                Err(invalid("the backup is from a later release"))
            }
            _ => Err(invalid("it is no file of `rankwise backup`, which is kept zipped")),
        }
    }

    /// `None` at the end, once the checksum has held.
    pub fn next_page(&mut self) -> Result<Option<Vec<v1::BackupRecord>>, Error> {
        let damaged = |cause: &dyn std::fmt::Display| {
            invalid(format!("the backup is damaged or cut short: {cause}"))
        };
        let mut length = [0; 4];
        let mut page = Vec::new();
        self.0.read_exact(&mut length).map_err(|error| damaged(&error))?;
        let length = u32::from_be_bytes(length) as usize;
        if length > RESTORE_BODY_LIMIT {
            return Err(damaged(&"a page is too long"));
        }
        // At the end, the read that finds nothing more is the one that checks the sum.
        if self
            .0
            .by_ref()
            .take(length.max(1) as u64)
            .read_to_end(&mut page)
            .map_err(|error| damaged(&error))?
            != length
        {
            return Err(damaged(&"a page is not as long as it says"));
        }
        let records =
            v1::BackupPage::decode(page.as_slice()).map_err(|error| damaged(&error))?.records;
        Ok((length > 0).then_some(records))
    }
}
