//! The modelled machine that `coretally model` runs a program on, as far as system calls don't
//! show it. In any other build [`Model::current`] is a constant `None`, and none of this is left.

use std::ffi::{CStr, c_void};
use std::mem::transmute_copy;
use std::sync::LazyLock;
use std::time::Duration;

use super::reading::{EventReading, Raw};
use crate::figure::Source;
use crate::machine::NodeId;

/// `coretally model` sets this variable for its own builds.
const IS_BUILT_FOR_IT: bool = option_env!("CORETALLY_BUILD_FOR_MODEL").is_some();

pub(crate) const TRANSFERS: [&str; 2] = ["local-transfers", "remote-transfers"];
const L1_MISSES: &str = "l1-misses";

/// The names of each word that the probe reads. The first word is the clock. After these come a
/// node's number and its bytes, for each node.
const WORDS: [&[&str]; 11] = [
    &[],
    &["cycles", "cpu-cycles", "ref-cycles"],
    &["L1-dcache-loads"],
    &["L1-dcache-stores"],
    &[L1_MISSES],
    &["cache-references"],
    &["cache-misses"],
    &[TRANSFERS[0]],
    &[TRANSFERS[1]],
    &["page-faults", "faults", "minor-faults"],
    &["context-switches", "cs"],
];

type MakeJson = unsafe extern "C" fn(*mut c_void, &mut usize) -> *const u8;

/// The probe's functions.
pub(crate) struct Model {
    ghz: extern "C" fn() -> f64,
    phase_ns: extern "C" fn() -> u64,
    read: unsafe extern "C" fn(*mut u64, usize) -> usize,
    overlap: extern "C" fn(bool) -> bool,
    clean: extern "C" fn(),
    keep: unsafe extern "C" fn(MakeJson, *mut c_void),
}

/// Whether this process runs on a modelled machine.
#[inline(always)]
pub fn is_modelled() -> bool {
    Model::current().is_some()
}

impl Model {
    #[inline(always)]
    pub(crate) fn current() -> Option<&'static Self> {
        static FOUND: LazyLock<Option<Model>> = LazyLock::new(Model::find);
        IS_BUILT_FOR_IT.then(|| FOUND.as_ref()).flatten()
    }

    fn find() -> Option<Self> {
        unsafe fn function<F>(name: &CStr) -> Option<F> {
            // SAFETY: the name is a string, and the caller knows the function's type.
            unsafe {
                let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
                (!address.is_null()).then(|| transmute_copy(&address))
            }
        }
        // SAFETY: the probe never changes the type of a function that has one of these names.
        let model = unsafe {
            Self {
                ghz: function(c"coretally_v1_ghz")?,
                phase_ns: function(c"coretally_v1_phase_ns")?,
                read: function(c"coretally_v1_read")?,
                overlap: function(c"coretally_v1_overlap")?,
                clean: function(c"coretally_v1_clean")?,
                keep: function(c"coretally_v1_keep")?,
            }
        };
        (model.ghz() > 0.0).then_some(model)
    }

    pub(crate) fn ghz(&self) -> f64 {
        (self.ghz)()
    }

    /// The calling thread's clock, in cycles.
    pub(crate) fn ticks(&self) -> u64 {
        let mut clock = [0];
        self.read(&mut clock);
        clock[0]
    }

    /// The longest that each of this many workers may run for.
    pub(crate) fn longest_phase(&self, workers: usize) -> Duration {
        Duration::from_nanos(((self.phase_ns)() / workers as u64).max(1))
    }

    /// Makes loads overlap fully or not at all, and tells whether they did before.
    pub(crate) fn set_overlap(&self, fully: bool) -> bool {
        (self.overlap)(fully)
    }

    /// Takes all dirty lines as written back, at no cost.
    pub(crate) fn clean_caches(&self) {
        (self.clean)();
    }

    /// Hands a document over for `--save`. It is written outside the model, and counts for nothing.
    pub(crate) fn keep(&self, json: &dyn Fn() -> String) {
        type Job<'a> = (&'a dyn Fn() -> String, String);
        unsafe extern "C" fn make(job: *mut c_void, length: &mut usize) -> *const u8 {
            // SAFETY: the probe passes on the pointer that it was given.
            let (json, text) = unsafe { &mut *job.cast::<Job>() };
            *text = json();
            *length = text.len();
            text.as_ptr()
        }
        let mut job: Job = (json, String::new());
        // SAFETY: the job, and so its text, outlives the call.
        unsafe { (self.keep)(make, (&raw mut job).cast()) };
    }

    /// Fills as many words as there are, and counts those that the probe has.
    fn read(&self, words: &mut [u64]) -> usize {
        // SAFETY: it writes no more words than it is told of.
        unsafe { (self.read)(words.as_mut_ptr(), words.len()) }
    }
}

/// What every modelled run counts, beside the events that it names.
pub(super) fn own_events() -> impl Iterator<Item = String> {
    let names = [L1_MISSES].into_iter().chain(TRANSFERS);
    names.filter(|_| is_modelled()).map(String::from)
}

/// The calling thread's modelled counts at both ends of a window.
pub(crate) struct ModelledCounters {
    model: &'static Model,
    events: Vec<String>,
    ends: [Vec<u64>; 2],
}

impl ModelledCounters {
    pub(crate) fn open(events: &super::Events) -> Option<Self> {
        let model = Model::current()?;
        Some(Self {
            model,
            events: events.names(),
            ends: [(); 2].map(|()| vec![0; model.read(&mut []).max(WORDS.len())]),
        })
    }

    /// Reads the start, 0, or the end, 1. Does not allocate.
    pub(crate) fn read(&mut self, end: usize) {
        self.model.read(&mut self.ends[end]);
    }

    pub(crate) fn readings(&self) -> Vec<EventReading> {
        let raw = |end: usize, word: usize| Raw {
            value: self.ends[end][word],
            ..Raw::default()
        };
        let reading = |name: &String| match WORDS.iter().position(|n| n.contains(&&**name)) {
            Some(word) => EventReading::Counted {
                source: Source::Modelled,
                user_only: false,
                start: raw(0, word),
                end: raw(1, word),
            },
            None if name == "instructions" => EventReading::Unavailable(
                "modelled code is instrumented, so its instructions are not those that ship".into(),
            ),
            None => EventReading::Unavailable("the model does not count it".into()),
        };
        self.events.iter().map(reading).collect()
    }

    /// The bytes that the thread read from each node, or pushed out of the caches to it.
    pub(crate) fn traffic(&self) -> Vec<(NodeId, u64)> {
        let [start, end] = self
            .ends
            .each_ref()
            .map(|w| w[WORDS.len()..].chunks_exact(2));
        let cell = |(start, end): (&[u64], &[u64])| (NodeId(end[0] as usize), end[1] - start[1]);
        start.zip(end).map(cell).collect()
    }
}
