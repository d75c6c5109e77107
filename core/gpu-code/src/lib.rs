//! AMD GPU code, and the names of its kernels.
//!
//! A file of code is an AMDGPU ELF image, or an offload bundle of several, perhaps compressed.
//! [`read`] streams it, and only as far as each image's metadata, so a large library costs little
//! memory. The [`CodeObject`] says which targets it was built for, and what its kernels take and use.
//!
//! The metadata has no types: [`parameter_types`] takes those from a kernel's mangled name.
//! [`demangle`] makes a name readable, and a [`LoggedName`] finds the symbol that a log means,
//! whichever demangler printed it.

mod bundle;
mod code_object;
mod error;
mod filter;
mod image;
mod metadata;
mod names;
mod signature;
mod spelling;
mod stream;

pub use bundle::read;
pub use code_object::{CodeObject, Format, Image};
pub use error::Error;
pub use filter::KernelFilter;
pub use metadata::{Access, KernelInfo, Parameter, ValueKind};
pub use names::{demangle, shortened};
pub use signature::parameter_types;
pub use spelling::{LoggedName, function_of, instance_of};
