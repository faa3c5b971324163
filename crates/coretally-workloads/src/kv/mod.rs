//! A key-value store on crossbeam-skiplist: loaded, then read, then updated.

#[allow(unsafe_code)]
mod values;

use std::cmp::Ordering;

use anyhow::ensure;
use coretally::system::is_modelled;
use coretally::{Counter, Error, Heap, Report, Stats};
use crossbeam_skiplist::base::SkipList;

use self::values::{Slots, Value, ValueCell};
use super::Job;

pub(super) const PHASES: [&str; 3] = ["load", "get", "update"];
/// A key's node and value, with the allocator's own overhead, take about this much.
const BYTES_PER_KEY: usize = 128;
/// A modelled machine runs the other phases for only about this many ops. So `load` measures only
/// as many inserts there, and the earlier ones are set-up.
const MODELLED_INSERTS: usize = 8_192;

#[derive(Stats)]
struct Kv {
    /// The keys that were compared during searches.
    probes: Counter,
}

#[derive(PartialEq, Eq)]
struct Key(u64);

impl Key {
    /// Multiplying by an odd number gives each number its own key, in scattered order.
    fn numbered(number: usize) -> Self {
        Self((number as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15))
    }
}

impl Ord for Key {
    fn cmp(&self, other: &Self) -> Ordering {
        Kv::with(|stats| stats.probes.add(1));
        self.0.cmp(&other.0)
    }
}

impl PartialOrd for Key {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

pub(super) fn run(job: &Job) -> Result<Report, Error> {
    let map = SkipList::<Key, ValueCell>::new(crossbeam_epoch::default_collector().clone());
    job.run(|worker| {
        let own_keys = job.pieces(worker, BYTES_PER_KEY);
        let all_keys = own_keys * worker.count();
        worker.set_label("keys", all_keys);
        let mut random = fastrand::Rng::with_seed(worker.index() as u64);
        let mut wrong = 0_u64;

        job.stage(worker, "load");
        let insert = |number| {
            let key = Key::numbered(worker.index() * own_keys + number);
            let guard = &crossbeam_epoch::pin();
            let value = ValueCell::new(Value::of(key.0));
            map.insert(key, value, guard).release(guard);
            Heap::with(|heap| heap.keys_added.add(1));
        };
        let unmeasured = match is_modelled() {
            true => own_keys.saturating_sub(MODELLED_INSERTS.div_ceil(worker.count())),
            false => 0,
        };
        (0..unmeasured).for_each(insert);
        worker.measure_once("load", || {
            for number in unmeasured..own_keys {
                insert(number);
                worker.add_ops(1);
            }
        });

        job.stage(worker, "get");
        worker.measure("get", || {
            let (key, guard) = (
                Key::numbered(random.usize(..all_keys)),
                &crossbeam_epoch::pin(),
            );
            let value = map.get(&key, guard).map(|entry| entry.value().read(guard));
            wrong += u64::from(value != Some(Value::of(key.0)));
        });

        job.stage(worker, "update");
        let mut slots = Slots::new();
        worker.measure("update", || {
            let (key, guard) = (
                Key::numbered(random.usize(..all_keys)),
                &crossbeam_epoch::pin(),
            );
            let entry = map.get(&key, guard);
            let old = entry.map(|entry| entry.value().replace(Value::of(key.0), &mut slots, guard));
            wrong += u64::from(old != Some(Value::of(key.0)));
        });
        ensure!(
            wrong == 0,
            "{wrong} keys were missing or had another key's value"
        );
        Ok(())
    })
}
