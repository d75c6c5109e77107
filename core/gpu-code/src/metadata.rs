//! The MessagePack note in which the compiler describes its kernels.

use std::fmt;
use std::marker::PhantomData;

use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use crate::Error;

/// Real notes are five deep.
const MAX_DEPTH: usize = 16;

#[derive(Deserialize)]
pub(crate) struct Metadata {
    #[serde(rename = "amdhsa.target")]
    pub target: Option<String>,
    #[serde(rename = "amdhsa.kernels", deserialize_with = "maps")]
    pub kernels: Vec<KernelInfo>,
}

impl Metadata {
    pub fn parse(note: &[u8]) -> Result<Self, Error> {
        let mut reader = rmp_serde::Deserializer::from_read_ref(note);
        reader.set_max_depth(MAX_DEPTH);
        Ok(Self::deserialize(&mut reader)?)
    }
}

/// A kernel, as compiled for one target.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct KernelInfo {
    /// Mangled, as a launch records it.
    #[serde(rename(deserialize = ".name"))]
    pub symbol: String,
    /// As a launch records them: in order, without those that the compiler adds.
    #[serde(rename(deserialize = ".args"), default, deserialize_with = "declared")]
    pub parameters: Vec<Parameter>,
    /// Vector registers of each work-item.
    #[serde(rename(deserialize = ".vgpr_count"))]
    pub vgprs: u32,
    /// Scalar registers of each wavefront.
    #[serde(rename(deserialize = ".sgpr_count"))]
    pub sgprs: u32,
    /// Private memory of each work-item, as far as the compiler can tell.
    #[serde(rename(deserialize = ".private_segment_fixed_size"))]
    pub scratch_bytes: u32,
    /// Whether it needs more than that, through recursion or indirect calls.
    #[serde(rename(deserialize = ".uses_dynamic_stack"), default)]
    pub dynamic_stack: bool,
    /// Static shared memory of each block.
    #[serde(rename(deserialize = ".group_segment_fixed_size"))]
    pub shared_bytes: u32,
    /// The most work-items that a block may have.
    #[serde(rename(deserialize = ".max_flat_workgroup_size"))]
    pub max_block: u32,
}

/// What a kernel takes in one position.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Parameter {
    /// Among the kernel's argument bytes.
    #[serde(rename(deserialize = ".offset"))]
    pub offset: u32,
    /// In bytes.
    #[serde(rename(deserialize = ".size"))]
    pub size: u32,
    /// How it is passed.
    #[serde(rename(deserialize = ".value_kind"), deserialize_with = "value_kind")]
    pub kind: ValueKind,
    /// What the kernel does through it. Stated only for `__restrict__` pointers.
    #[serde(rename(deserialize = ".actual_access"))]
    pub access: Option<Access>,
    /// Usually left out of HIP code.
    #[serde(rename(deserialize = ".name"))]
    pub name: Option<Box<str>>,
}

/// How an argument is passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ValueKind {
    /// A pointer to device memory.
    GlobalBuffer,
    /// A scalar or a struct.
    ByValue,
    /// Added by the compiler.
    Hidden,
    /// An image, sampler, pipe, queue or pointer to shared memory.
    Other,
}

/// What a kernel does through a pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "the names say it")]
pub enum Access {
    ReadOnly,
    WriteOnly,
    ReadWrite,
}

impl Access {
    /// As the metadata and the finding spell it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::ReadOnly => "read_only",
            Self::WriteOnly => "write_only",
            Self::ReadWrite => "read_write",
        }
    }
}

fn value_kind<'de, D: Deserializer<'de>>(from: D) -> Result<ValueKind, D::Error> {
    Ok(match <&str>::deserialize(from)? {
        "global_buffer" => ValueKind::GlobalBuffer,
        "by_value" => ValueKind::ByValue,
        kind if kind.starts_with("hidden_") => ValueKind::Hidden,
        _ => ValueKind::Other,
    })
}

fn declared<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Parameter>, D::Error> {
    let mut parameters: Vec<Parameter> = maps(from)?;
    parameters.retain(|parameter| parameter.kind != ValueKind::Hidden);
    parameters.shrink_to_fit();
    Ok(parameters)
}

/// A list of structs, each with its keys spelled out. Serde would also fill one from a bare array,
/// and then a note could take ten times its size in memory.
fn maps<'de, D: Deserializer<'de>, T: Deserialize<'de>>(from: D) -> Result<Vec<T>, D::Error> {
    Ok(Vec::<Keyed<T>>::deserialize(from)?.into_iter().map(|keyed| keyed.0).collect())
}

struct Keyed<T>(T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Keyed<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(OnlyMap(PhantomData)).map(Self)
    }
}

struct OnlyMap<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for OnlyMap<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
        T::deserialize(MapAccessDeserializer::new(map))
    }
}
