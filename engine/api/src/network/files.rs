//! The batches that the command takes as files.

use std::io::Read;

use rankwise_formats::{Text, columns};
use rankwise_proto::v1;

use crate::Error;

/// Whole numbers under the `names`, row after row.
pub fn read_numbers(file: impl Read, names: &[&str]) -> Result<Vec<u32>, Error> {
    let mut numbers = Vec::new();
    columns::read(Text::open(file)?, names, names.len(), |row| {
        row.iter()
            .try_for_each(|cell| columns::whole_number(cell).map(|number| numbers.push(number)))
    })?;
    Ok(numbers)
}

pub fn read_host_pairs(file: impl Read) -> Result<Vec<v1::HostPair>, Error> {
    let mut pairs = Vec::new();
    columns::read(Text::open(file)?, &["src", "dst"], 2, |row| {
        pairs.push(v1::HostPair { src: row[0].into(), dst: row[1].into() });
        Ok(())
    })?;
    Ok(pairs)
}

pub fn read_messages(file: impl Read) -> Result<Vec<v1::SimulatedMessage>, Error> {
    let mut messages = Vec::new();
    columns::read(Text::open(file)?, &["src", "dst", "bytes", "start_ns"], 3, |row| {
        let bytes = columns::number(row[2], "a number of bytes")?;
        let start_ns = row.get(3).map_or(Ok(0.0), |cell| columns::number(cell, "a time"))?;
        messages.push(v1::SimulatedMessage {
            src: row[0].into(),
            dst: row[1].into(),
            bytes,
            start_ns,
        });
        Ok(())
    })?;
    Ok(messages)
}
