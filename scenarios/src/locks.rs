//! Locks that are held for known times, beside threads that wait for other reasons.

use std::sync::{Arc, Condvar, Mutex, RwLock, mpsc};
use std::thread;
use std::time::Duration;

#[derive(Default)]
struct Bank {
    ledger: Mutex<u64>,
    rates: RwLock<u64>,
    vault: parking_lot::Mutex<u64>,
    unused: Mutex<u64>,
}

static AUDIT: parking_lot::RwLock<u64> = parking_lot::RwLock::new(0);

/// Holds a lock for this many seconds, while another thread calls `take`.
fn hold<Guard>(guard: Guard, seconds: u64, take: impl FnOnce() + Send) {
    thread::scope(|scope| {
        scope.spawn(take);
        thread::sleep(Duration::from_secs(seconds));
        drop(guard);
    });
}

pub(crate) fn run() {
    let (_sender, receiver) = mpsc::channel::<()>();
    let idle = [
        thread::spawn(move || _ = receiver.recv_timeout(Duration::from_secs(9))),
        thread::spawn(|| {
            let (mutex, never) = (Mutex::new(()), Condvar::new());
            drop(never.wait_timeout(mutex.lock().unwrap(), Duration::from_secs(9)));
        }),
    ];
    let bank = Arc::new(Bank::default());
    hold(bank.ledger.lock(), 4, || *bank.ledger.lock().unwrap() += 1);
    hold(bank.rates.read(), 3, || *bank.rates.write().unwrap() += 1);
    hold(bank.vault.lock(), 2, || *bank.vault.lock() += 1);
    hold(AUDIT.write(), 1, || assert_eq!(*AUDIT.read(), 0));
    *bank.unused.lock().unwrap() += 1;
    idle.into_iter().for_each(|thread| thread.join().unwrap());
}
