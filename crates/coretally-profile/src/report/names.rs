//! Names the code in stacks. Each file's symbols are read only if it has samples.

use std::collections::BTreeMap;
use std::rc::Rc;

use coretally_model::views::{Address, Name};
use coretally_trace::{Image, SourceFrame};
use rustc_hash::{FxHashMap, FxHashSet};

use super::is_notable;
use crate::spaces::{Place, Spaces};
use crate::stacks::{Frame, Stacks};
use crate::tally::Tally;

pub(super) struct Names<'a> {
    pub(super) spaces: &'a Spaces,
    programs: &'a FxHashSet<u32>,
    images: BTreeMap<u32, Result<Image, String>>,
    frames: FxHashMap<Place, Rc<[SourceFrame]>>,
}

impl<'a> Names<'a> {
    pub(super) fn new(spaces: &'a Spaces, programs: &'a FxHashSet<u32>) -> Self {
        Self {
            spaces,
            programs,
            images: BTreeMap::new(),
            frames: FxHashMap::default(),
        }
    }

    pub(super) fn image(&mut self, module: u32) -> Option<&Image> {
        let open = || self.spaces.modules[module as usize].image();
        self.images.entry(module).or_insert_with(open).as_ref().ok()
    }

    /// The functions that run at a place, the innermost first. There is always one. If it has no
    /// symbol, it is named by its file and its address in that.
    pub(super) fn frames(&mut self, place: Place) -> Rc<[SourceFrame]> {
        if let Some(known) = self.frames.get(&place) {
            return known.clone();
        }
        let frames = self
            .image(place.module)
            .map(|image| image.frames(place.address));
        let mut frames = frames.unwrap_or_default();
        if frames.is_empty() {
            let module = &self.spaces.modules[place.module as usize];
            let range = module.function_range(place.address);
            let function = match range {
                Some(range) => format!("{}+{:#x}", module.name(), range.start),
                None => format!("(in {})", module.name()),
            };
            let linkage_name = function.clone();
            frames.push(SourceFrame {
                function,
                linkage_name,
                file: None,
                line: None,
            });
        }
        self.frames.entry(place).or_insert(frames.into()).clone()
    }

    /// The name of one of the functions at a place.
    pub(super) fn name(&self, place: Place, frame: &SourceFrame) -> Name {
        Name {
            address: Address(place.address),
            symbol: Some(frame.function.clone()),
            offset: None,
            object: Some(self.spaces.modules[place.module as usize].name()),
            file: frame.file.clone(),
            line: frame.line,
        }
    }

    /// Names an instruction by its innermost function that is not the standard library's.
    pub(super) fn instruction(&mut self, place: Place) -> Name {
        let frames = self.frames(place);
        let frame = frames.iter().find(|frame| !frame.is_standard());
        let name = self.name(place, frame.unwrap_or(&frames[frames.len() - 1]));
        let function = self.spaces.modules[place.module as usize].function_range(place.address);
        Name {
            // Without a source line, only the offset says where in the function it is.
            offset: function
                .filter(|_| name.line.is_none())
                .map(|range| place.address - range.start),
            ..name
        }
    }

    /// The innermost function of a stack that is the user's own, and the function that it called.
    pub(super) fn own_code(
        &mut self,
        stack: impl Iterator<Item = Frame>,
    ) -> Option<(Name, Option<String>)> {
        let mut callee = None;
        for frame in stack {
            let Frame::At(place) = frame else { continue };
            let path = &self.spaces.modules[place.module as usize].path;
            let is_system = !self.programs.contains(&place.module)
                && (path.is_relative()
                    || ["/usr", "/lib", "/lib64"]
                        .iter()
                        .any(|root| path.starts_with(root)));
            for frame in self.frames(place).iter() {
                if frame.is_own() && !is_system {
                    return Some((self.name(place, frame), callee));
                }
                callee = Some(frame.function.clone());
            }
        }
        None
    }

    /// Says which files with many samples lack names, and how to get them.
    pub(super) fn warnings(&mut self, stacks: &Stacks, tally: &Tally) -> Vec<String> {
        let mut lacks = BTreeMap::<String, u64>::new();
        for (&(_, stack), costs) in tally.costs.iter().filter(|(_, costs)| costs.samples > 0) {
            if let Some(lack) = self.lack(stacks.get(stack).1) {
                *lacks.entry(lack).or_default() += costs.samples;
            }
        }
        lacks.retain(|_, samples| is_notable(*samples, tally.code_samples));
        lacks.into_keys().collect()
    }

    fn lack(&mut self, frame: Frame) -> Option<String> {
        let place = match frame {
            Frame::At(place) => place,
            Frame::Unread(unread) => {
                let (path, reason) = &self.spaces.unread[unread as usize];
                let reason = reason.as_deref().unwrap_or("it is not a file");
                return Some(format!(
                    "the code in {} has no names and is not decoded: {reason}",
                    path.display()
                ));
            }
            _ => return None,
        };
        let innermost = &self.frames(place)[0];
        let has_lines = innermost.file.is_some();
        // Arm's compilers link these in for atomic operations, with no debug information.
        if innermost.function.starts_with("__aarch64_") {
            return None;
        }
        let path = &self.spaces.modules[place.module as usize].path;
        let lacking = match &self.images[&place.module] {
            Err(reason) => return Some(format!("{} has no names: {reason}", path.display())),
            _ if has_lines || path.is_relative() => return None,
            Ok(image) if image.symbol(place.address).is_none() => {
                "is stripped, so it has addresses for names"
            }
            // A system library's symbols are enough, because its sources are not the user's.
            Ok(_) if !self.programs.contains(&place.module) => return None,
            Ok(_) => {
                "has no debug information for its busy code, so that has no source lines, inlined functions or fields"
            }
        };
        Some(format!(
            "{} {lacking}; build it with CARGO_PROFILE_RELEASE_DEBUG=true or -g and don't strip \
             it, or install its debug package",
            path.display()
        ))
    }
}
