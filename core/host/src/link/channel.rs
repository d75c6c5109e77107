//! The frames between the host and a worker. Both ends are this same program, so the format is
//! free to change.
//!
//! A frame is a one-byte length and a tag, then a four-byte length and a body. The host's tags are
//! [`CREATE`] or a stage's method. The worker's are [`OK`], [`ERROR`] or `log`.

use std::io::{self, Read, Write};

use serde::{Deserialize, Serialize};

pub const CREATE: &str = "create";
pub const OK: &str = "ok";
pub const ERROR: &str = "error";

/// The variable in which the host names the most detailed `tracing` level that it wants.
pub const LEVEL_VARIABLE: &str = "HRR_PIPE_WORKER_LOG";

const BODY_LIMIT: usize = 64 << 20;

/// The body of [`CREATE`].
#[derive(Debug, Serialize, Deserialize)]
pub struct Create {
    pub name: String,
    pub settings: String,
}

pub fn check_size(length: usize) -> io::Result<u32> {
    let fits = u32::try_from(length).ok().filter(|_| length <= BODY_LIMIT);
    fits.ok_or_else(|| {
        io::Error::new(io::ErrorKind::InvalidData, "a message is over the limit of 64 MiB")
    })
}

pub fn write(mut to: impl Write, tag: &str, body: &[u8]) -> io::Result<()> {
    let tag_length = u8::try_from(tag.len()).map_err(io::Error::other)?;
    let body_length = check_size(body.len())?.to_le_bytes();
    to.write_all(&[&[tag_length], tag.as_bytes(), &body_length].concat())?;
    to.write_all(body)
}

/// Reads a frame's body into `body`, and returns its tag.
pub fn read(mut from: impl Read, body: &mut Vec<u8>) -> io::Result<String> {
    let (mut tag_length, mut body_length) = ([0], [0; 4]);
    from.read_exact(&mut tag_length)?;
    let mut tag = vec![0; tag_length[0].into()];
    from.read_exact(&mut tag)?;
    from.read_exact(&mut body_length)?;
    body.resize(check_size(u32::from_le_bytes(body_length) as usize)? as usize, 0);
    from.read_exact(body)?;
    Ok(String::from_utf8_lossy(&tag).into_owned())
}
