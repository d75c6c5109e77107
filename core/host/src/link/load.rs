//! Opens a plugin library. Only a worker does this, because opening runs the library's code.

use std::fs::File;
use std::path::Path;

use abi_stable::library::{AbiHeaderRef, ROOT_MODULE_LOADER_NAME_WITH_NUL};
use hrr_pipe_abi::{PluginRef, VERSION, VERSION_SYMBOL};
use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, ReadCache};

const REBUILD: &str = "rebuild it against hrr-pipe-sdk";

/// The library's root module, or one line that says why not.
///
/// `RootModule::load_from_file` would not do: it caches the first library for every later path.
#[allow(unsafe_code, reason = "loading foreign code; the worker contains what goes wrong")]
pub fn open(path: &Path) -> Result<PluginRef, String> {
    check_whole(path)?;
    // SAFETY: this runs the library's constructors. It comes from a configured plugin directory,
    // and is trusted as any installed program is.
    let library = unsafe { Library::open(Some(path), RTLD_NOW | RTLD_LOCAL) }.map_err(|error| {
        let cause = std::error::Error::source(&error).map_or(error.to_string(), |e| e.to_string());
        format!("cannot be loaded: {cause}; rebuild it for this system")
    })?;
    // The plugin's code must stay mapped for as long as anything that it returned.
    let library: &Library = Box::leak(Box::new(library));

    // SAFETY: the SDK exports this name as a `static u32`, and a symbol is its address.
    let version = unsafe { library.get::<*const u32>(VERSION_SYMBOL.as_bytes()).map(|at| **at) };
    let version = version.map_err(|_| {
        "is a library but no hrr-pipe plugin; move it out of the plugin directory".to_owned()
    })?;
    if version != VERSION {
        return Err(format!(
            "has plugin ABI {version}, and this hrr-pipe has ABI {VERSION}; {REBUILD}"
        ));
    }

    // SAFETY: abi_stable exports its header under this name, and `upgrade` checks its version
    // before anything else is read. `init_root_module` then checks the layout of every type.
    let header =
        unsafe { library.get::<AbiHeaderRef>(ROOT_MODULE_LOADER_NAME_WITH_NUL.as_bytes()) };
    let header = *header.map_err(|_| format!("has no root module; {REBUILD}"))?;
    header.upgrade().and_then(|header| header.init_root_module()).map_err(|error| {
        tracing::debug!("{error}");
        format!("was built against an altered hrr-pipe-abi; {REBUILD}")
    })
}

/// The loader maps a cut-off library without complaint, and then dies of SIGBUS.
fn check_whole(path: &Path) -> Result<(), String> {
    let opened = File::open(path).and_then(|file| Ok((file.metadata()?.len(), file)));
    let (size, file) = opened.map_err(|error| format!("cannot be read: {error}"))?;
    let data = &ReadCache::new(file);
    let not_elf = |_| "is not a 64-bit shared library; replace or remove it".to_owned();
    let header = FileHeader64::<Endianness>::parse(data).map_err(not_elf)?;
    let endian = header.endian().map_err(not_elf)?;
    let fits = |segment: &_| {
        let (offset, length) = ProgramHeader::file_range(segment, endian);
        offset.checked_add(length).is_some_and(|end| end <= size)
    };
    let whole = header.program_headers(endian, data).is_ok_and(|all| all.iter().all(fits));
    if whole { Ok(()) } else { Err(format!("is cut off at {size} bytes; copy it again")) }
}
