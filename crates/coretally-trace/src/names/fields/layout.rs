//! From a type and an offset to a path such as `Turnstile.gates[2].entered`.
//!
//! The path leaves out the fields of the standard library's types, so it ends at an atomic, and
//! goes through an `Arc` or a `Mutex` to what that holds.

use super::Fields;
use super::debug_info::Entry;
use addr2line::gimli::constants as dw;

/// Types are nested no deeper than this.
const MAX_DEPTH: usize = 64;
const POINTER_BYTES: u64 = 8;

pub(super) struct Field {
    pub(super) path: String,
    /// How far into that field the byte is.
    pub(super) offset: u64,
    /// Whether the path starts at a type that is not the standard library's.
    pub(super) has_own_type: bool,
}

impl Field {
    pub(super) fn whole(path: String, offset: u64) -> Self {
        Self {
            path,
            offset,
            has_own_type: false,
        }
    }
}

impl Fields<'_> {
    pub(super) fn field_in_variable(&self, variable: Entry, offset: u64) -> Option<Field> {
        let name = self.info.text(variable, dw::DW_AT_name)?;
        let kind = self.info.type_of(variable)?;
        (offset < self.size(kind)?).then(|| self.descend(name, String::new(), kind, offset))
    }

    /// In a block of this size that holds one or more of a type.
    pub(super) fn field_in_block(&self, kind: Entry, size: u64, offset: u64) -> Option<Field> {
        let each = self.size(kind)?;
        let index = match each < size {
            true => format!("[{}]", offset / each),
            false => String::new(),
        };
        let name = short(self.info.text(kind, dw::DW_AT_name).unwrap_or("array"));
        Some(self.descend(&name, index, kind, offset % each))
    }

    /// Its bytes, unless it has none.
    pub(super) fn size(&self, kind: Entry) -> Option<u64> {
        let (mut kind, mut count) = (kind, 1_u64);
        for _ in 0..MAX_DEPTH {
            let each = match self.info.tag(kind)? {
                dw::DW_TAG_array_type => {
                    let range = *self.info.children(kind, dw::DW_TAG_subrange_type).first()?;
                    count = count.checked_mul(self.info.number(range, dw::DW_AT_count)?)?;
                    kind = self.info.type_of(kind)?;
                    continue;
                }
                dw::DW_TAG_pointer_type => POINTER_BYTES,
                _ => self.info.number(kind, dw::DW_AT_byte_size)?,
            };
            return count.checked_mul(each).filter(|&size| size > 0);
        }
        None
    }

    /// The path starts with the first type that is the program's own, or else with `holder`.
    fn descend(&self, holder: &str, mut steps: String, mut kind: Entry, mut offset: u64) -> Field {
        let (mut own_type, mut named_offset) = (None, offset);
        for _ in 0..MAX_DEPTH {
            let Some((step, inner, start)) = self.part_at(kind, offset) else {
                break;
            };
            offset -= start;
            if !self.index.standard.contains(&kind) {
                own_type = own_type.or_else(|| self.info.text(kind, dw::DW_AT_name));
                steps += &step;
                named_offset = offset;
            }
            kind = inner;
        }
        Field {
            path: own_type.map_or(holder.into(), short) + &steps,
            offset: named_offset,
            has_own_type: own_type.is_some(),
        }
    }

    /// The element or member that holds a byte: the step to it, its type and its start.
    fn part_at(&self, kind: Entry, offset: u64) -> Option<(String, Entry, u64)> {
        if self.info.tag(kind)? == dw::DW_TAG_array_type {
            let element = self.info.type_of(kind)?;
            let each = self.size(element)?;
            return Some((
                format!("[{}]", offset / each),
                element,
                offset / each * each,
            ));
        }
        let members = self.info.children(kind, dw::DW_TAG_member);
        members.into_iter().find_map(|member| {
            let start = (self.info.number(member, dw::DW_AT_data_member_location)).unwrap_or(0);
            let inner = self.info.type_of(member)?;
            let name = self.info.text(member, dw::DW_AT_name)?;
            // A tuple's fields are `__0`, `__1` and so on.
            let name = name.strip_prefix("__").unwrap_or(name);
            (offset.checked_sub(start)? < self.size(inner)?)
                .then(|| (format!(".{name}"), inner, start))
        })
    }
}

/// A type's name without the paths of its parameters: `Arc<Turnstile>`.
fn short(name: &str) -> String {
    let words = name.split_inclusive(|c: char| "<>,()[]&; ".contains(c));
    (words.map(|word| word.rsplit("::").next().unwrap_or(word))).collect()
}
