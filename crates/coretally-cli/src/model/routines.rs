//! Turns the probe's stacks of addresses into stacks of functions, with those that were inlined.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use anyhow::Result;
use coretally_model::views::routines::{INLINED, RoutinesReport, Stack};
use coretally_model::views::{Address, Name};
use coretally_trace::{Image, SourceFrame, routines_among};

use super::cargo::Program;

struct Builder<'a> {
    image: &'a Image,
    load_bias: u64,
    object: Option<String>,
    /// The entry of each function that has code of its own, by its mangled name.
    entries: HashMap<&'a str, u64>,
    /// The routines at each address, the outermost first.
    known: HashMap<Address, Vec<Address>>,
    functions: BTreeMap<Address, Name>,
    children: HashMap<(Option<usize>, Option<Address>), usize>,
    stacks: Vec<Stack>,
}

/// `raw` is as `Profile::routines` describes it.
pub(super) fn name(
    raw: &RoutinesReport,
    program: &Program,
    load_bias: u64,
) -> Result<RoutinesReport> {
    let image = &Image::open(&program.path, &program.path)?;
    // Link-time optimisation adds a suffix to some names, which the debug information lacks.
    let entries = image.functions().map(|(name, code)| {
        (
            name.split_once(".llvm.").map_or(name, |(name, _)| name),
            code.start,
        )
    });
    let mut builder = Builder {
        image,
        load_bias,
        object: program
            .path
            .file_name()
            .map(|name| name.to_string_lossy().into()),
        entries: entries.collect(),
        known: HashMap::new(),
        functions: BTreeMap::new(),
        children: HashMap::new(),
        stacks: Vec::new(),
    };
    // For each raw stack, the one that it became, and whether it is a function's own entry.
    let mut built = Vec::<(usize, bool)>::new();
    for stack in &raw.stacks {
        let parent = stack.parent.map(|parent| built[parent]);
        let in_function = parent.filter(|&(_, is_function)| is_function);
        let mut routines = match stack.function {
            Some(address) => Vec::from_iter(builder.routines_at(address).into_iter().map(Some)),
            None => vec![None],
        };
        match in_function {
            // Code in another function, such as one in C, goes beneath the function that called it.
            Some((at, _)) if routines.first() == Some(&builder.stacks[at].function) => {
                _ = routines.remove(0)
            }
            Some(_) => {}
            // A function with no symbol keeps its address.
            None => routines.resize(1, stack.function),
        }
        let start = parent.map(|(at, _)| at);
        let at = routines.into_iter().fold(start, |parent, function| {
            Some(builder.child(parent, function, stack))
        });
        let at = at.unwrap_or_default();
        builder.stacks[at].add(stack);
        built.push((at, in_function.is_none() && stack.function.is_some()));
    }
    Ok(RoutinesReport {
        stacks: builder.stacks,
        functions: builder.functions.into_values().collect(),
    })
}

impl Builder<'_> {
    fn routines_at(&mut self, address: Address) -> Vec<Address> {
        if !self.known.contains_key(&address) {
            let routines = self.look_up(address.0.wrapping_sub(self.load_bias));
            self.known.insert(address, routines.unwrap_or_default());
        }
        self.known[&address].clone()
    }

    fn look_up(&mut self, linked: u64) -> Option<Vec<Address>> {
        let (_, code) = self.image.symbol(linked)?;
        let frames = self.image.frames(linked);
        let routines = routines_among(&frames).enumerate().map(|(depth, frame)| {
            let entry = match depth {
                0 => Some(code.start),
                _ => self.entries.get(&*frame.linkage_name).copied(),
            };
            self.function(frame, entry)
        });
        Some(routines.collect())
    }

    fn function(&mut self, frame: &SourceFrame, entry: Option<u64>) -> Address {
        let hash = || BuildHasherDefault::<DefaultHasher>::new().hash_one(&frame.linkage_name);
        let address = Address(entry.map_or_else(
            || INLINED.start + hash() % (INLINED.end - INLINED.start),
            |entry| entry + self.load_bias,
        ));
        let name = self.functions.entry(address).or_insert_with(|| Name {
            symbol: Some(frame.function.clone()),
            object: self.object.clone(),
            file: frame.file.clone(),
            ..address.into()
        });
        // The first of its lines that ran is the nearest to its definition.
        let line = frame.line.filter(|_| frame.file == name.file);
        name.line = name.line.into_iter().chain(line).min();
        address
    }

    fn child(&mut self, parent: Option<usize>, function: Option<Address>, like: &Stack) -> usize {
        *self.children.entry((parent, function)).or_insert_with(|| {
            self.stacks
                .push(Stack::empty(parent, function, like.misses.len()));
            self.stacks.len() - 1
        })
    }
}
