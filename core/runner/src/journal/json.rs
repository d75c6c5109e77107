//! A value that a record holds as JSON text.

use std::marker::PhantomData;
use std::{fmt, io};

use borsh::{BorshDeserialize, BorshSerialize};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::Error;

/// On disk it is a string. It is parsed only when read, so a value that this release cannot read
/// spoils no other.
pub(crate) struct Json<T> {
    pub text: String,
    holds: PhantomData<fn() -> T>,
}

impl<T> Json<T> {
    pub fn from_text(text: String) -> Self {
        Self { text, holds: PhantomData }
    }
}

impl<T: Serialize + DeserializeOwned> Json<T> {
    pub fn of(value: &T) -> Self {
        Self::from_text(serde_json::to_string(value).unwrap_or_default())
    }

    pub fn read(&self) -> Result<T, Error> {
        serde_json::from_slice(self.text.as_bytes()).map_err(|error| {
            Error::Failed(format!(
                "the journal holds a value that this release cannot read ({error}); upgrade hrr-pipe"
            ))
        })
    }
}

// A derive would demand each of these traits of `T` too.

impl<T> Clone for Json<T> {
    fn clone(&self) -> Self {
        Self::from_text(self.text.clone())
    }
}

impl<T> PartialEq for Json<T> {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl<T> fmt::Debug for Json<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl<T> BorshSerialize for Json<T> {
    fn serialize<W: io::Write>(&self, writer: &mut W) -> io::Result<()> {
        BorshSerialize::serialize(&self.text, writer)
    }
}

impl<T> BorshDeserialize for Json<T> {
    fn deserialize_reader<R: io::Read>(reader: &mut R) -> io::Result<Self> {
        String::deserialize_reader(reader).map(Self::from_text)
    }
}
