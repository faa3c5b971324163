//! Names the data of a modelled run, which knows the allocation or stack frame that holds it.

use super::Fields;
use super::debug_info::Entry;
use super::index::Register;
use super::layout::{Field, Level};
use crate::{Names, brief_source};
use addr2line::gimli::constants::{DW_AT_linkage_name, DW_AT_name, DW_TAG_template_type_parameter};
use coretally_model::padding::{Extent, Memory, Pad};
use coretally_model::views::lines::Object;
use coretally_model::views::{Address, Name, Owner};

/// The generic types whose parameter `T` is the type that they allocate.
const CONTAINERS: [&str; 3] = [
    "alloc::boxed::Box<",
    "alloc::raw_vec::RawVec<",
    "alloc::vec::Vec<",
];

/// What lies at an address.
#[derive(Clone, Debug, Default)]
pub struct NamedData {
    /// Its field, or else the static, the stack frame or the code that made the allocation. The
    /// source line of a heap address is always that code's.
    pub name: Name,
    /// The variable or the allocation.
    pub object: Option<Object>,
    /// The alignment that the type of that demands.
    pub alignment: Option<u64>,
    /// The name of the lock that holds the address, as its own state or as data that it guards.
    pub lock: Option<String>,
    /// The code that allocated it, if it is on the heap.
    pub allocated_at: Option<Name>,
    /// The call in the user's own code that led there, if that code is in a library.
    pub allocated_by: Option<Name>,
    /// The whole value, and then each field or element on the way to the address.
    pub holders: Vec<Holder>,
}

/// A value, or a field or an element of one.
#[derive(Clone, Debug)]
pub struct Holder {
    /// Its path from the whole value.
    pub path: String,
    /// If it is a field, its name after that of its own type.
    pub as_field: Option<String>,
    /// How to find it in another run.
    pub pad: Pad,
}

impl Fields<'_> {
    /// The [name](NamedData::name) of an address.
    pub fn name(&self, address: Address, owner: Option<&Owner>, names: &mut Names) -> Name {
        self.describe(address, owner, names).name
    }

    /// All that is known of an address.
    pub fn describe(
        &self,
        address: Address,
        owner: Option<&Owner>,
        names: &mut Names,
    ) -> NamedData {
        let mut data = match owner {
            Some(Owner::Heap {
                address: start,
                size,
                calls,
            }) => {
                let object = Object {
                    address: Address(*start),
                    size: *size,
                };
                self.on_heap(address.0, object, calls, names)
            }
            Some(&Owner::Stack { pc, sp, bp, .. }) => self.on_stack(address.0, pc, [sp, bp], names),
            None => self.in_a_static(address.0).unwrap_or_else(|| NamedData {
                name: names.name(None, address),
                ..NamedData::default()
            }),
        };
        data.name.address = address;
        data
    }

    fn on_heap(&self, at: u64, object: Object, calls: &[u64], names: &mut Names) -> NamedData {
        let (kind, inner_calls) = self.allocation(calls, object.size);
        let place = names.name(
            None,
            Address(inner_calls.last().copied().unwrap_or_default()),
        );
        let caller = names.own_code(calls.iter().copied());
        let offset = at - object.address.0;
        let field = kind.and_then(|kind| {
            self.layouts()
                .field_in_allocation(kind, object.size, offset)
        });
        let field = field.unwrap_or_else(|| {
            let maker = caller.as_ref().unwrap_or(&place);
            let maker = maker
                .location()
                .map_or(maker.to_string(), |path| brief_source(&path));
            let extent = Extent {
                size: object.size,
                ..Extent::default()
            };
            Field {
                levels: vec![Level {
                    steps: 0,
                    as_field: None,
                    extent,
                }],
                ..Field::whole(format!("(heap, from {maker})"), offset)
            }
        });
        let linked = inner_calls
            .iter()
            .map(|call| call.wrapping_sub(self.load_bias));
        NamedData {
            object: Some(object),
            alignment: kind.and_then(|kind| self.layouts().alignment(kind)),
            allocated_by: caller.filter(|caller| caller.location() != place.location()),
            allocated_at: Some(place.clone()),
            ..named(field, place, Some((Memory::Heap(linked.collect()), 0)))
        }
    }

    /// Finds the address among the variables in scope, preferring one of the user's own types.
    fn on_stack(&self, at: u64, pc: u64, [sp, bp]: [u64; 2], names: &mut Names) -> NamedData {
        let linked = |address: u64| address.wrapping_sub(self.load_bias);
        let locals = self.index.locals.get(&linked(pc)).into_iter().flatten();
        let found = locals.filter_map(|local| {
            let base = match local.register {
                Register::Sp => sp,
                Register::Bp => bp,
            };
            let start = base.wrapping_add_signed(local.offset);
            let field = self
                .layouts()
                .field_in_variable(local.entry, at.checked_sub(start)?)?;
            Some((field, local.entry, start))
        });
        let place = names.name(None, Address(pc));
        let Some((field, variable, start)) = found.max_by_key(|(field, ..)| field.has_user_type)
        else {
            let function = place.symbol.as_deref().unwrap_or("a function");
            return named(
                Field::whole(format!("(stack of {function})"), at - sp),
                place,
                None,
            );
        };
        let function = names.function_at(pc);
        let memory = function.map(|code| Memory::Stack(linked(code.start)..linked(code.end)));
        self.in_variable(
            variable,
            start,
            named(field, place, memory.zip(start.checked_sub(sp))),
        )
    }

    fn in_a_static(&self, at: u64) -> Option<NamedData> {
        let linked = at.wrapping_sub(self.load_bias);
        let (&start, &variable) = self.index.statics.range(..=linked).next_back()?;
        let field = self.layouts().field_in_variable(variable, linked - start)?;
        let data = named(field, Name::default(), Some((Memory::Static(start), 0)));
        Some(self.in_variable(variable, start.wrapping_add(self.load_bias), data))
    }

    fn in_variable(&self, variable: Entry, start: u64, data: NamedData) -> NamedData {
        let kind = self.info.type_of(variable);
        let size = kind.and_then(|kind| self.layouts().size(kind));
        NamedData {
            object: size.map(|size| Object {
                address: Address(start),
                size,
            }),
            alignment: kind.and_then(|kind| self.layouts().alignment(kind)),
            ..data
        }
    }

    /// The type that this call stack allocates, and its calls up to the first from outside the
    /// allocator.
    fn allocation<'c>(&self, calls: &'c [u64], size: u64) -> (Option<Entry>, &'c [u64]) {
        let mut element = None;
        for (depth, call) in calls.iter().enumerate() {
            let functions = self.index.functions.get(&call.wrapping_sub(self.load_bias));
            for &function in functions.into_iter().flatten().rev() {
                let name = self
                    .info
                    .text(function, DW_AT_linkage_name)
                    .unwrap_or_default();
                let name = addr2line::demangle_auto(name.into(), None);
                let name = name.trim_start_matches('<');
                if CONTAINERS.iter().any(|start| name.starts_with(start)) {
                    let fits = |&t: &Entry| {
                        self.layouts()
                            .size(t)
                            .is_some_and(|s| size.is_multiple_of(s))
                    };
                    element = element.or_else(|| self.parameter(function).filter(fits));
                } else if !(name.is_empty() || name.contains("alloc") || name.starts_with("core::"))
                {
                    return (element, &calls[..=depth]);
                }
            }
        }
        (element, calls)
    }

    fn parameter(&self, function: Entry) -> Option<Entry> {
        let mut parameters = self
            .info
            .origins(function)
            .flat_map(|entry| self.info.children(entry, DW_TAG_template_type_parameter));
        let t = parameters.find(|&entry| self.info.text(entry, DW_AT_name) == Some("T"))?;
        self.info.type_of(t)
    }
}

/// `memory` is what holds the field's whole value, with the offset of that value in it.
fn named(field: Field, place: Name, memory: Option<(Memory, u64)>) -> NamedData {
    let root = field.path.len() - field.steps.len();
    let holder = |mut level: Level| {
        let (memory, start) = memory.clone()?;
        level.extent.offset += start;
        Some(Holder {
            path: field.path[..root + level.steps].into(),
            as_field: level.as_field,
            pad: Pad {
                memory,
                extent: level.extent,
            },
        })
    };
    NamedData {
        holders: field.levels.into_iter().filter_map(holder).collect(),
        lock: field.lock,
        name: Name {
            symbol: Some(field.path),
            offset: Some(field.offset),
            ..place
        },
        ..NamedData::default()
    }
}
