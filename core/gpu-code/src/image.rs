//! Finds the metadata notes of an ELF image. The linker puts them before the code.

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader};

use crate::code_object::target_in;
use crate::metadata::Metadata;
use crate::stream::Stream;
use crate::{Error, Image};

/// For all the images of one file together. A kernel takes one or two kilobytes.
const MAX_METADATA: u64 = 64 << 20;
const NT_AMDGPU_METADATA: u32 = 32;

type Header = FileHeader64<LE>;

/// Reads the images of one file.
#[derive(Default)]
pub(crate) struct Images {
    /// The start of the current image.
    head: Vec<u8>,
    spent: u64,
}

impl Images {
    /// The image of `size` bytes that `stream` has reached.
    pub fn read(&mut self, stream: &mut Stream, size: u64) -> Result<Image, Error> {
        self.head.clear();
        let start = self.reach(stream, size_of::<Header>() as u64, size)?;
        let header = *Header::parse(start).map_err(|_| Error::Foreign)?;
        if header.e_machine(LE) != elf::EM_AMDGPU {
            return Err(Error::Foreign);
        }
        let table = u64::from(header.e_phnum(LE)) * u64::from(header.e_phentsize(LE));
        let start = self.reach(stream, header.e_phoff(LE).saturating_add(table), size)?;
        let mut segments = header.program_headers(LE, start)?.to_vec();
        segments.retain(|segment| segment.p_type(LE) == elf::PT_NOTE);

        let mut image = None;
        let mut previous_end = 0;
        for segment in segments {
            // Or a few bytes of table could have the same notes decoded thousands of times.
            if segment.p_offset(LE) < previous_end {
                return Err(Error::Overlap);
            }
            previous_end = segment.p_offset(LE).saturating_add(segment.p_filesz(LE));
            let start = self.reach(stream, previous_end, size)?;
            // An image linked from several objects has a note from each.
            for note in segment.notes(LE, start)?.into_iter().flatten() {
                let note = note?;
                if note.name() == b"AMDGPU" && note.n_type(LE).0 == NT_AMDGPU_METADATA {
                    let Metadata { target, kernels } = Metadata::parse(note.desc())?;
                    let image: &mut Image = image.get_or_insert_default();
                    image.target = target.map(|id| target_in(&id).to_owned());
                    image.kernels.extend(kernels);
                }
            }
        }
        image.ok_or(Error::NoMetadata)
    }

    /// The image up to `end` at least.
    fn reach(&mut self, stream: &mut Stream, end: u64, size: u64) -> Result<&[u8], Error> {
        if end > size {
            return Err(Error::Short);
        }
        let missing = end.saturating_sub(self.head.len() as u64);
        if missing > MAX_METADATA - self.spent {
            return Err(Error::Excessive("the size of its metadata"));
        }
        self.spent += missing;
        stream.append(missing, &mut self.head)?;
        Ok(&self.head)
    }
}
