//! Takes a WebAssembly binary apart into sections, which can be copied without being decoded.

use wasm_encoder::{Module, RawSection};
use wasmparser::{BinaryReader, FromReader, SectionLimited};

/// Returns the sections of a module or a component, without those of what it nests.
pub fn sections(wasm: &[u8]) -> Option<Vec<RawSection<'_>>> {
    let mut reader = BinaryReader::new(wasm.get(Module::HEADER.len()..)?, 0);
    let mut sections = Vec::new();
    while !reader.eof() {
        let id = reader.read_u8().ok()?;
        let length = reader.read_var_u32().ok()?;
        sections.push(RawSection { id, data: reader.read_bytes(length as usize).ok()? });
    }
    Some(sections)
}

pub fn contents<'a>(sections: &[RawSection<'a>], id: impl Into<u8>) -> impl Iterator<Item = &'a [u8]> {
    let id = id.into();
    sections.iter().filter(move |section| section.id == id).map(|section| section.data)
}

/// Returns each item of a section, with its bytes.
pub fn items<'a, T: FromReader<'a>>(section: &'a [u8]) -> Option<Vec<(T, &'a [u8])>> {
    let mut reader = SectionLimited::<T>::new(BinaryReader::new(section, 0)).ok()?.into_iter();
    let mut items = Vec::new();
    let mut start = reader.original_position();
    while let Some(item) = reader.next() {
        let end = reader.original_position();
        items.push((item.ok()?, &section[start..end]));
        start = end;
    }
    Some(items)
}
