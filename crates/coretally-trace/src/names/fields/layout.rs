//! Turns a type and an offset into a path such as `Turnstile.gates[2].entered`.
//!
//! The path leaves out the fields of the standard library's types. It therefore ends at an atomic,
//! and passes through an `Arc` or a `Mutex` to the value inside. Only an `Arc`'s counts are named.

use super::debug_info::{DebugInfo, Entry};
use addr2line::gimli::constants as dw;
use coretally_model::padding::Extent;
use rustc_hash::FxHashSet;

/// The deepest nesting of types that is followed.
const MAX_DEPTH: usize = 64;
const POINTER_BYTES: u64 = 8;
/// The type that an `Arc` allocates. It holds the two reference counts, and the value as `data`.
const ARC: &str = "ArcInner<";

pub(super) struct Field {
    pub(super) path: String,
    /// The offset of the byte within that field.
    pub(super) offset: u64,
    /// Whether the path starts at a type that is not the standard library's.
    pub(super) has_user_type: bool,
    /// The part of the path that follows the type or the variable.
    pub(super) steps: String,
    /// The path of the outermost lock that holds the byte.
    pub(super) lock: Option<String>,
    /// The whole value, and then what each step leads to.
    pub(super) levels: Vec<Level>,
}

/// A value, or a field or an element of one, that holds the byte.
pub(super) struct Level {
    /// The length of the steps that lead to it.
    pub(super) steps: usize,
    /// If it is a field, its name after that of its own type.
    pub(super) as_field: Option<String>,
    /// Its bytes in the whole value.
    pub(super) extent: Extent,
}

impl Field {
    pub(super) fn whole(path: String, offset: u64) -> Self {
        Self {
            path,
            offset,
            has_user_type: false,
            steps: String::new(),
            lock: None,
            levels: Vec::new(),
        }
    }
}

/// The memory layouts of a program's types.
pub(super) struct Layouts<'a, 'p> {
    pub(super) info: &'a DebugInfo<'p>,
    /// The types that belong to the standard library.
    pub(super) standard: &'a FxHashSet<Entry>,
}

impl Layouts<'_, '_> {
    pub(super) fn field_in_variable(&self, variable: Entry, offset: u64) -> Option<Field> {
        let name = self.info.text(variable, dw::DW_AT_name)?;
        let kind = self.info.type_of(variable)?;
        (offset < self.size(kind)?).then(|| self.descend(name, String::new(), kind, offset))
    }

    /// The field at `offset` in a heap allocation of `size` bytes that holds values of type `kind`.
    pub(super) fn field_in_allocation(&self, kind: Entry, size: u64, offset: u64) -> Option<Field> {
        let each = self.size(kind)?;
        let index = match each < size {
            true => format!("[{}]", offset / each),
            false => String::new(),
        };
        let name = short(self.info.text(kind, dw::DW_AT_name).unwrap_or("array"));
        let mut field = self.descend(&name, index, kind, offset % each);
        if each < size {
            // Other allocations by the same code may have more elements.
            for level in &mut field.levels {
                level.extent.arrays.insert(0, (each, u64::MAX));
            }
        }
        Some(field)
    }

    /// The alignment of a type in bytes, if the debug information gives it.
    pub(super) fn alignment(&self, kind: Entry) -> Option<u64> {
        let is_array = |&kind: &Entry| self.info.tag(kind) == Some(dw::DW_TAG_array_type);
        let element = |kind: &Entry| self.info.type_of(*kind).filter(|_| is_array(kind));
        let kind = std::iter::successors(Some(kind), element)
            .take(MAX_DEPTH)
            .last()?;
        // Numbers and pointers are aligned to their size.
        self.info
            .number(kind, dw::DW_AT_alignment)
            .or_else(|| self.size(kind))
    }

    /// The size of a type in bytes. `None` if it is zero or unknown.
    pub(super) fn size(&self, kind: Entry) -> Option<u64> {
        let (mut kind, mut count) = (kind, 1_u64);
        for _ in 0..MAX_DEPTH {
            kind = self.plain(kind);
            let each = match self.info.tag(kind)? {
                dw::DW_TAG_array_type => {
                    for range in self.info.children(kind, dw::DW_TAG_subrange_type) {
                        let last = || self.info.number(range, dw::DW_AT_upper_bound);
                        let length = self.info.number(range, dw::DW_AT_count);
                        count = count.checked_mul(length.or_else(|| last()?.checked_add(1))?)?;
                    }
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

    /// The type that a pointer at this offset of a value points to.
    pub(super) fn pointee(&self, mut kind: Entry, mut offset: u64) -> Option<Entry> {
        for _ in 0..MAX_DEPTH {
            kind = self.plain(kind);
            if let dw::DW_TAG_pointer_type | dw::DW_TAG_reference_type = self.info.tag(kind)? {
                return self.info.type_of(kind).filter(|_| offset == 0);
            }
            let (_, inner, start) = self.part_at(kind, offset)?;
            (kind, offset) = (inner, offset - start);
        }
        None
    }

    /// Whether a value of this type is an array or has one as a field.
    pub(super) fn has_array(&self, kind: Entry) -> bool {
        let members = self.info.children(self.plain(kind), dw::DW_TAG_member);
        let mut kinds = members
            .into_iter()
            .filter_map(|member| self.info.type_of(member))
            .chain([kind]);
        kinds.any(|kind| self.info.tag(self.plain(kind)) == Some(dw::DW_TAG_array_type))
    }

    /// A type without C's typedefs and qualifiers.
    fn plain(&self, kind: Entry) -> Entry {
        let inner = |&kind: &Entry| match self.info.tag(kind)? {
            dw::DW_TAG_typedef
            | dw::DW_TAG_const_type
            | dw::DW_TAG_volatile_type
            | dw::DW_TAG_restrict_type
            | dw::DW_TAG_atomic_type => self.info.type_of(kind),
            _ => None,
        };
        let chain = std::iter::successors(Some(kind), inner).take(MAX_DEPTH);
        chain.last().unwrap_or(kind)
    }

    /// Follows `offset` down through nested types. The path starts with the first type that is not
    /// the standard library's, or with `holder` if there is none.
    pub(super) fn descend(
        &self,
        holder: &str,
        mut steps: String,
        mut kind: Entry,
        mut offset: u64,
    ) -> Field {
        let (mut user_type, mut named_offset, mut lock) = (None, offset, None);
        let root = |user_type: Option<&str>| user_type.map_or(holder.into(), short);
        let mut extent = Extent {
            size: self.size(kind).unwrap_or(0),
            ..Extent::default()
        };
        let mut levels = vec![Level {
            steps: steps.len(),
            as_field: None,
            extent: extent.clone(),
        }];
        for _ in 0..MAX_DEPTH {
            if self.info.text(kind, dw::DW_AT_name).is_some_and(is_opaque) {
                break;
            }
            let Some((step, inner, start)) = self.part_at(self.plain(kind), offset) else {
                break;
            };
            offset -= start;
            let (name, size) = (
                self.info.text(kind, dw::DW_AT_name),
                self.size(inner).unwrap_or(1),
            );
            match step.starts_with('[') {
                true => extent.arrays.push((size, extent.size / size)),
                false => extent.offset = extent.offset.saturating_add(start),
            }
            extent.size = size;
            let is_own = !self.standard.contains(&kind);
            user_type = user_type.or(name.filter(|_| is_own));
            if lock.is_none() && name.is_some_and(is_lock) {
                lock = Some(root(user_type) + &steps);
            }
            if is_own || (name.is_some_and(|name| name.starts_with(ARC)) && step != ".data") {
                steps += &step;
                named_offset = offset;
                levels.push(Level {
                    steps: steps.len(),
                    as_field: name.map(|name| short(name) + &step),
                    extent: extent.clone(),
                });
            }
            kind = inner;
        }
        Field {
            path: root(user_type) + &steps,
            offset: named_offset,
            has_user_type: user_type.is_some(),
            steps,
            lock,
            levels,
        }
    }

    /// The element or member that contains a byte: its part of the path, its type and its offset.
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
            let start = self
                .info
                .number(member, dw::DW_AT_data_member_location)
                .unwrap_or(0);
            let inner = self.info.type_of(member)?;
            let name = self.info.text(member, dw::DW_AT_name)?;
            // A tuple's fields are `__0`, `__1` and so on.
            let name = name.strip_prefix("__").unwrap_or(name);
            (offset.checked_sub(start)? < self.size(inner)?)
                .then(|| (format!(".{name}"), inner, start))
        })
    }
}

/// Removes the module paths from a type's name, leaving for example `Arc<Turnstile>`.
pub(super) fn short(name: &str) -> String {
    let words = name.split_inclusive(|c: char| "<>,()[]&; ".contains(c));
    words
        .map(|word| word.rsplit("::").next().unwrap_or(word))
        .collect::<String>()
        .replace(ARC, "Arc<")
}

/// Whether a type is one of the C library's locks or the like, whose fields are its own affair.
fn is_opaque(name: &str) -> bool {
    name.starts_with("pthread_") || name == "sem_t"
}

/// Whether a type is named like a lock that holds its data, such as `Mutex<T>` or `RwLock<R, T>`.
fn is_lock(name: &str) -> bool {
    name.split_once('<').is_some_and(|(name, _)| {
        (name.ends_with("Mutex") || name.ends_with("Lock"))
            && !["OnceLock", "LazyLock"].contains(&name)
    })
}
