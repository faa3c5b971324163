//! What a thread can count about itself: time, ticks, cycles and perf events.

#[allow(unsafe_code)]
pub(crate) mod clock;
mod events;
#[allow(unsafe_code)]
pub(crate) mod instructions;
mod reading;
mod thread;
#[allow(unsafe_code)]
pub(crate) mod usage;

pub(crate) use events::{CYCLES, Events};
#[cfg(test)]
pub(crate) use reading::Raw;
pub(crate) use reading::{Count, EventReading};
pub(crate) use thread::ThreadCounters;
