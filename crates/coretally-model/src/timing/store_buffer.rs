//! A core's store buffer, which lets it go on while its stores wait for a contended line.

use super::Time;

/// How long after a store a load of the same address still finds it in the pipeline.
const FORWARDS_FOR: Time = Time::from_cycles(50.0);

#[derive(Clone, Debug, Default)]
pub(super) struct StoreBuffer {
    /// When the last line that it waits for arrives.
    pub(super) drained_at: Time,
    /// The thread's count of stores when the buffer was last empty. Stores leave it in order, so
    /// each store since then is in it, whatever its line.
    stores_before: u64,
    /// The address and time of the latest store to a contended line.
    latest: Option<(u64, Time)>,
}

impl StoreBuffer {
    pub(super) fn is_full(&self, now: Time, stores: u64, capacity: u64) -> bool {
        now < self.drained_at && stores - self.stores_before >= capacity
    }

    /// Adds a store whose line arrives at `arrival`. `stores` is the thread's count before it.
    pub(super) fn push(&mut self, address: u64, now: Time, stores: u64, arrival: Time) {
        if now >= self.drained_at {
            self.stores_before = stores;
        }
        self.drained_at = self.drained_at.max(arrival);
        self.latest = Some((address, now));
    }

    /// Whether a load can take its value from here, and so needs no copy of the line.
    pub(super) fn forwards(&self, address: u64, now: Time) -> bool {
        self.latest.is_some_and(|(stored, at)| {
            stored == address && now < self.drained_at.max(at + FORWARDS_FOR)
        })
    }
}
