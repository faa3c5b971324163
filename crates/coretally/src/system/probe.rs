//! Calls the probe that `coretally model` links into a program, for what system calls can't tell.
//! In any other build [`Model::current`] is a constant `None`, so this code is optimised away.

use std::ffi::{CStr, c_void};
use std::mem::transmute_copy;
use std::sync::LazyLock;
use std::time::Duration;

use coretally_core::probe::{MakeJson, ReadWords, Register};

/// `coretally model` sets this variable for its own builds.
const IS_BUILT_FOR_IT: bool = option_env!("CORETALLY_BUILD_FOR_MODEL").is_some();

/// The probe's functions.
pub(crate) struct Model {
    ghz: extern "C" fn() -> f64,
    phase_ns: extern "C" fn() -> u64,
    read: ReadWords,
    overlap: extern "C" fn(bool) -> bool,
    clean: extern "C" fn(),
    keep: unsafe extern "C" fn(MakeJson, *mut c_void),
    /// The probe of an older `coretally` command has neither of these.
    read_others: Option<ReadWords>,
    exclude: Option<extern "C" fn(bool) -> bool>,
    /// Nor does it keep phases apart.
    parts: Option<Parts>,
}

struct Parts {
    arm: Register,
    round: extern "C" fn(u64, bool),
    phase: Register,
    window: extern "C" fn(u64),
    ops: extern "C" fn(u64, u64),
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
            let parts = || {
                Some(Parts {
                    arm: function(c"coretally_v1_arm")?,
                    round: function(c"coretally_v1_round")?,
                    phase: function(c"coretally_v1_phase")?,
                    window: function(c"coretally_v1_window")?,
                    ops: function(c"coretally_v1_ops")?,
                })
            };
            Self {
                ghz: function(c"coretally_v1_ghz")?,
                phase_ns: function(c"coretally_v1_phase_ns")?,
                read: function(c"coretally_v1_read")?,
                overlap: function(c"coretally_v1_overlap")?,
                clean: function(c"coretally_v1_clean")?,
                keep: function(c"coretally_v1_keep")?,
                read_others: function(c"coretally_v1_read_others"),
                exclude: function(c"coretally_v1_exclude"),
                parts: parts(),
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

    /// Marks all dirty cache lines as clean, at no cost.
    pub(crate) fn clean_caches(&self) {
        (self.clean)();
    }

    /// Passes a document to the probe for `--save`. Building the JSON is not modelled or counted.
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

    /// Fills `words` with the calling thread's row, as far as it fits. Returns the row's length.
    pub(crate) fn read(&self, words: &mut [u64]) -> usize {
        // SAFETY: it writes no more words than it is told of.
        unsafe { (self.read)(words.as_mut_ptr(), words.len()) }
    }

    /// Like `read`, but with a row for each CPU, summed over the threads that are not excluded.
    /// `None` if the probe is too old for that.
    pub(crate) fn read_others(&self, words: &mut [u64]) -> Option<usize> {
        // SAFETY: it writes no more words than it is told of.
        Some(unsafe { self.read_others?(words.as_mut_ptr(), words.len()) })
    }

    /// Keeps the calling thread out of `read_others`, or lets it back in. Tells whether it was out.
    pub(crate) fn exclude(&self, is_excluded: bool) -> bool {
        self.exclude.is_some_and(|exclude| exclude(is_excluded))
    }

    /// Registers an arm of a comparison, and returns its number.
    pub(crate) fn add_arm(&self, name: &str) -> u64 {
        // SAFETY: it reads that many bytes.
        let add = |parts: &Parts| unsafe { (parts.arm)(name.as_ptr(), name.len()) };
        self.parts.as_ref().map_or(0, add)
    }

    /// Calls `run`, whose phases are one round of this arm. An untimed round counts as set-up.
    pub(crate) fn round<R>(&self, arm: u64, is_timed: bool, run: impl FnOnce() -> R) -> R {
        struct End<'a>(&'a Parts);
        impl Drop for End<'_> {
            fn drop(&mut self) {
                (self.0.round)(0, false);
            }
        }

        let _end = self.parts.as_ref().map(|parts| {
            (parts.round)(arm, is_timed);
            End(parts)
        });
        run()
    }

    /// Registers a phase that is about to start, and returns its number.
    pub(crate) fn add_phase(&self, name: &str) -> u64 {
        // SAFETY: it reads that many bytes.
        let add = |parts: &Parts| unsafe { (parts.phase)(name.as_ptr(), name.len()) };
        self.parts.as_ref().map_or(0, add)
    }

    pub(crate) fn add_ops(&self, phase: u64, ops: u64) {
        self.parts.iter().for_each(|parts| (parts.ops)(phase, ops));
    }

    /// Counts what the calling thread does from now on towards this phase. 0 is set-up.
    pub(crate) fn set_phase(&self, phase: u64) {
        self.parts.iter().for_each(|parts| (parts.window)(phase));
    }
}
