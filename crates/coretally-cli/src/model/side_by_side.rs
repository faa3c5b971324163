//! Runs independent jobs on all of this machine's CPUs.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;

use anyhow::Result;

/// A modelled run can take most of a gigabyte, so a large machine does not get one on every CPU.
const MAX_JOBS: usize = 8;

/// Calls `work` for each item, and returns the results in the items' order, or the first error.
///
/// Copies of a program may want the same port or file. So after a failure, the items that have no
/// result yet are run one at a time.
pub(crate) fn side_by_side<T: Sync, R: Send>(
    items: &[T],
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let (next, has_failed) = (AtomicUsize::new(0), AtomicBool::new(false));
    let run_one = || {
        (!has_failed.load(Relaxed)).then_some(())?;
        let position = next.fetch_add(1, Relaxed);
        let result = work(items.get(position)?);
        has_failed.fetch_or(result.is_err(), Relaxed);
        Some((position, result))
    };
    let cpus = thread::available_parallelism().map_or(1, usize::from);
    let mut results: BTreeMap<_, _> = thread::scope(|scope| {
        let start = |_| scope.spawn(|| Vec::from_iter(std::iter::from_fn(run_one)));
        let threads = Vec::from_iter((0..cpus.min(MAX_JOBS).min(items.len())).map(start));
        let joined = threads.into_iter().map(|thread| thread.join());
        joined
            .flat_map(|results| results.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    });
    let result = |(position, item)| match results.remove(&position) {
        Some(Ok(result)) => Ok(result),
        _ => work(item),
    };
    items.iter().enumerate().map(result).collect()
}

#[cfg(test)]
mod tests {
    use anyhow::ensure;

    use super::*;

    #[test]
    fn results_and_errors_come_in_the_order_of_the_items() {
        let items = Vec::from_iter(0..1_000);
        assert_eq!(side_by_side(&items, |&item| Ok(item)).unwrap(), items);
        let failing = side_by_side(&items, |&item| {
            ensure!(item < 700, "{item}");
            Ok(())
        });
        assert_eq!(failing.unwrap_err().to_string(), "700");
    }

    #[test]
    fn items_that_cannot_run_together_run_in_turn() {
        let port = std::sync::Mutex::new(());
        let listen = |&item: &u32| {
            let _held = port.try_lock().map_err(|_| anyhow::anyhow!("in use"))?;
            thread::sleep(std::time::Duration::from_millis(5));
            Ok(item)
        };
        assert_eq!(side_by_side(&[1, 2, 3], listen).unwrap(), [1, 2, 3]);
    }
}
