//! A launch's arguments as C++ expressions, each of exactly the recorded size.

use std::collections::BTreeMap;

use hrr_pipe_analysis::explain::NEAR_NULL;
use hrr_pipe_archive::{Argument, ArgumentKind, Fields};

use super::buffers::Buffers;
use super::source::{Helper, Source};

const UNRECORDED: &str = "a pointer into no recorded allocation, which is null here as in a replay";

pub(super) fn expression(
    argument: Argument<'_>,
    type_name: Option<&str>,
    buffers: &mut Buffers,
    source: &mut Source,
) -> String {
    let bytes = argument.bytes;
    if let (ArgumentKind::Pointer, Some(address)) = (argument.kind, bytes.u64_at(0)) {
        return buffers.pointer(address).unwrap_or_else(|| match address {
            1..NEAR_NULL => format!("(char*){address:#x}"),
            _ => {
                source.not_expressed.extend((address != 0).then(|| UNRECORDED.to_owned()));
                "nullptr".to_owned()
            }
        });
    }
    let mut pointers = embedded_pointers(argument, buffers);
    if let Some(pointer) = pointers.get(&0).filter(|_| bytes.len() == 8) {
        return pointer.clone();
    }
    if let Some(scalar) = scalar(bytes, type_name.unwrap_or_default()) {
        return scalar;
    }
    source.helpers.insert(Helper::Struct);
    let (mut text, mut at) = (format!("Struct<{}>()", bytes.len().max(1)), 0);
    while at < bytes.len() {
        let room = pointers.keys().next().map_or(bytes.len(), |&next| next) - at;
        let (size, value) = match pointers.remove(&at) {
            Some(pointer) => (8, Some(pointer)),
            None => {
                let field = &bytes[at..at + if room >= 4 { 4 } else { 1 }];
                (field.len(), scalar(field, "").filter(|_| field.iter().any(|&byte| byte != 0)))
            }
        };
        text.extend(value.map(|value| format!(".set({at}, {value})")));
        at += size;
    }
    text
}

/// By offset, with none overlapping. Capture flags no dangling pointer, so all words are tried.
fn embedded_pointers(argument: Argument<'_>, buffers: &mut Buffers) -> BTreeMap<usize, String> {
    let aligned = (0..).step_by(4).map_while(|at| Some((at, argument.bytes.u64_at(at)?)));
    // As in playback, a small low half is taken for an integer beside another.
    let likely = aligned.filter(|&(_, word)| word as u32 >= 0x10000);
    let mut pointers = BTreeMap::new();
    for (at, address) in argument.pointers().chain(likely) {
        if pointers.range(at.saturating_sub(7)..at + 8).next().is_none() {
            pointers.extend(buffers.pointer(address).map(|pointer| (at, pointer)));
        }
    }
    pointers
}

/// `None` if no scalar has that size.
fn scalar(bytes: &[u8], type_name: &str) -> Option<String> {
    let bits = [1, 2, 4, 8].contains(&bytes.len()).then_some(8 * bytes.len())?;
    let value = bytes.iter().rfold(0, |sum, &byte| sum << 8 | u64::from(byte));
    let signed = (value << (64 - bits)) as i64 >> (64 - bits);
    let (single, double) = (f32::from_bits(value as u32), f64::from_bits(value));
    // The most negative number has no literal.
    let has_literal = value != 1 << (bits - 1);
    Some(match (type_name, bits) {
        ("float", 32) if single.is_finite() => format!("{single:?}f"),
        ("double", 64) if double.is_finite() => format!("{double:?}"),
        ("bool", 8) if value <= 1 => (value == 1).to_string(),
        ("int", 32) if has_literal => signed.to_string(),
        ("signed char" | "short" | "long" | "long long", _) if has_literal => {
            format!("int{bits}_t({signed})")
        }
        _ if value < 1 << 24 => format!("uint{bits}_t({value})"),
        _ => format!("uint{bits}_t({value:#x})"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scalar_keeps_its_size_and_every_bit() {
        let spelt = |bytes: &[u8], name| scalar(bytes, name).unwrap();
        assert_eq!(spelt(&1e-7_f32.to_le_bytes(), "float"), "1e-7f");
        assert_eq!(spelt(&f32::INFINITY.to_le_bytes(), "float"), "uint32_t(0x7f800000)");
        assert_eq!(spelt(&(-3_i32).to_le_bytes(), "int"), "-3");
        assert_eq!(spelt(&i32::MIN.to_le_bytes(), "int"), "uint32_t(0x80000000)");
        assert_eq!(spelt(&(-3_i64).to_le_bytes(), "long"), "int64_t(-3)");
        assert_eq!(spelt(&[7; 1], "int"), "uint8_t(7)");
        assert_eq!(scalar(&[0; 3], ""), None);
    }
}
