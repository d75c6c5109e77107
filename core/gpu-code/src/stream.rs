//! Bytes that can only be read forwards, since that is all that a decompressor offers.

use std::fs::File;
use std::io::{self, BufReader, Read};

use crate::Error;

pub(crate) enum Source {
    Plain(BufReader<File>),
    Expanded(Box<dyn Read>),
}

pub(crate) struct Stream {
    source: Source,
    position: u64,
    size: u64,
}

impl Stream {
    /// Nothing past `size` is ever asked of the source.
    pub fn new(source: Source, size: u64) -> Self {
        Self { source, position: 0, size }
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// Memory is taken as bytes arrive, so a count that lies costs none.
    pub fn append(&mut self, count: u64, bytes: &mut Vec<u8>) -> Result<(), Error> {
        self.advance(count)?;
        let read = match &mut self.source {
            Source::Plain(file) => file.take(count).read_to_end(bytes),
            Source::Expanded(stream) => stream.take(count).read_to_end(bytes),
        };
        whole(read? as u64, count)
    }

    pub fn bytes(&mut self, count: u64) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        self.append(count, &mut bytes).map(|()| bytes)
    }

    /// A little-endian number of up to 8 bytes.
    pub fn number(&mut self, width: u64) -> Result<u64, Error> {
        Ok(self.bytes(width)?.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    pub fn skip_to(&mut self, position: u64) -> Result<(), Error> {
        let count = position.checked_sub(self.position).ok_or(Error::Overlap)?;
        self.advance(count)?;
        match &mut self.source {
            Source::Plain(file) => Ok(file.seek_relative(count.cast_signed())?),
            Source::Expanded(stream) => {
                whole(io::copy(&mut stream.take(count), &mut io::sink())?, count)
            }
        }
    }

    /// What is left of the first `end` bytes.
    pub fn into_rest(self, end: u64) -> impl Read {
        let source = match self.source {
            Source::Plain(file) => Box::new(file),
            Source::Expanded(stream) => stream,
        };
        source.take(end.saturating_sub(self.position))
    }

    fn advance(&mut self, count: u64) -> Result<(), Error> {
        let end = self.position.checked_add(count).filter(|&end| end <= self.size);
        self.position = end.ok_or(Error::Short)?;
        Ok(())
    }
}

fn whole(read: u64, wanted: u64) -> Result<(), Error> {
    if read == wanted { Ok(()) } else { Err(Error::Short) }
}
