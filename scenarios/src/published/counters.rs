//! Fourteen ways to share a counter, as in Travis Downs's "A Concurrency Cost Hierarchy".

use std::cell::UnsafeCell;
use std::collections::VecDeque;
use std::hint::spin_loop;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::thread::yield_now;
use std::time::Duration;

use crossbeam_utils::CachePadded;

const BATCH: u32 = 16;
const SPINNING: Duration = Duration::from_micros(100);
const SLEEPING: Duration = Duration::from_millis(2);

/// Additions in a second, over all threads.
pub(super) fn rate(name: &str, cpus: &[usize]) -> f64 {
    let slots = &Vec::from_iter((0..64).map(|_| CachePadded::new(AtomicU64::new(0))));
    let shared = &*slots[0];
    let rate = |op: &(dyn Fn() + Sync)| super::rate(cpus, SPINNING, |_| op);
    // The stores that count the ops would take up half of the store buffer.
    let batched = |is_shared: bool| {
        let op = |counter| move || (0..BATCH).for_each(|_| add(counter));
        f64::from(BATCH)
            * super::rate(cpus, SPINNING, |own| {
                op(if is_shared { shared } else { &slots[own] })
            })
    };
    match name {
        "plain add" => batched(true),
        "tls add" => batched(false),
        "atomic add" => rate(&|| _ = shared.fetch_add(1, Relaxed)),
        "cas add" => rate(&|| _ = shared.fetch_update(SeqCst, SeqCst, |old| Some(old + 1))),
        "cas multi" => super::rate(cpus, SPINNING, |_| {
            let mut at = 0;
            move || loop {
                let old = slots[at].load(SeqCst);
                match slots[at].compare_exchange(old, old + 1, SeqCst, SeqCst) {
                    Ok(_) => break,
                    Err(_) => at = (at + 1) % slots.len(),
                }
            }
        }),
        "pure spin" => locked(cpus, SPINNING, Spin(AtomicBool::new(false), || ())),
        "pause spin" => locked(cpus, SPINNING, Spin(AtomicBool::new(false), spin_loop)),
        "yield spin" => locked(cpus, SPINNING, Spin(AtomicBool::new(false), yield_now)),
        "ticket spin" => locked(cpus, SPINNING, Ticket(Tickets::default(), || ())),
        "ticket yield" => locked(cpus, SPINNING, Ticket(Tickets::default(), yield_now)),
        "mutex add" => locked(cpus, SLEEPING / 4, CMutex::default()),
        "mutex3" => locked(cpus, SLEEPING / 4, Futex::default()),
        "ticket blocking" => locked(cpus, SLEEPING, BlockingTicket::default()),
        "queued fifo" => locked(cpus, SLEEPING, Fifo::default()),
        _ => panic!("no counter is called {name}"),
    }
}

/// It loses additions if threads run it at once.
fn add(counter: &AtomicU64) {
    counter.store(counter.load(Relaxed) + 1, Relaxed);
}

trait Lock: Sync {
    fn lock(&self);
    fn unlock(&self);
}

fn locked(cpus: &[usize], window: Duration, lock: impl Lock) -> f64 {
    let (counter, lock) = &*CachePadded::new((AtomicU64::new(0), lock));
    super::rate(cpus, window, |_| {
        || {
            lock.lock();
            add(counter);
            lock.unlock();
        }
    })
}

struct Spin<Wait>(AtomicBool, Wait);

impl<Wait: Fn() + Sync> Lock for Spin<Wait> {
    fn lock(&self) {
        loop {
            while self.0.load(Relaxed) {
                self.1();
            }
            if !self.0.swap(true, Acquire) {
                return;
            }
        }
    }

    fn unlock(&self) {
        self.0.store(false, Release);
    }
}

#[derive(Default)]
struct Tickets {
    next: AtomicU64,
    serving: AtomicU64,
}

struct Ticket<Wait>(Tickets, Wait);

impl<Wait: Fn() + Sync> Lock for Ticket<Wait> {
    fn lock(&self) {
        let ticket = self.0.next.fetch_add(1, Relaxed);
        while self.0.serving.load(Acquire) != ticket {
            self.1();
        }
    }

    fn unlock(&self) {
        self.0
            .serving
            .store(self.0.serving.load(Relaxed) + 1, Release);
    }
}

/// 0 is free, 1 is held, and 2 is held with waiters.
#[derive(Default)]
struct Futex(AtomicU32);

impl Futex {
    fn call(&self, operation: libc::c_int, value: u32) {
        // SAFETY: the word outlives the call, and no timeout is given.
        unsafe { libc::syscall(libc::SYS_futex, self.0.as_ptr(), operation, value, 0_usize) };
    }
}

impl Lock for Futex {
    fn lock(&self) {
        let Err(found) = self.0.compare_exchange(0, 1, Acquire, Relaxed) else {
            return;
        };
        let mut is_held = found == 2 || self.0.swap(2, Acquire) != 0;
        while is_held {
            self.call(libc::FUTEX_WAIT, 2);
            is_held = self.0.swap(2, Acquire) != 0;
        }
    }

    fn unlock(&self) {
        if self.0.fetch_sub(1, Release) != 1 {
            self.0.store(0, Release);
            self.call(libc::FUTEX_WAKE, 1);
        }
    }
}

/// The C library's mutex, which the published workloads use. It must not move while it is held.
struct CMutex(UnsafeCell<libc::pthread_mutex_t>);
struct CCondition(UnsafeCell<libc::pthread_cond_t>);

// SAFETY: both are made to be shared between threads.
unsafe impl Sync for CMutex {}
// SAFETY: as above.
unsafe impl Sync for CCondition {}

impl Default for CMutex {
    fn default() -> Self {
        Self(libc::PTHREAD_MUTEX_INITIALIZER.into())
    }
}

impl Default for CCondition {
    fn default() -> Self {
        Self(libc::PTHREAD_COND_INITIALIZER.into())
    }
}

impl Lock for CMutex {
    fn lock(&self) {
        // SAFETY: it is initialised.
        unsafe { libc::pthread_mutex_lock(self.0.get()) };
    }

    fn unlock(&self) {
        // SAFETY: every caller holds it.
        unsafe { libc::pthread_mutex_unlock(self.0.get()) };
    }
}

impl CCondition {
    fn wait_until(&self, held: &CMutex, is_done: impl Fn() -> bool) {
        while !is_done() {
            // SAFETY: both are initialised, and the caller holds the mutex.
            unsafe { libc::pthread_cond_wait(self.0.get(), held.0.get()) };
        }
    }

    fn wake_all(&self) {
        // SAFETY: it is initialised.
        unsafe { libc::pthread_cond_broadcast(self.0.get()) };
    }
}

/// A ticket lock whose unlock wakes every waiter.
#[derive(Default)]
struct BlockingTicket(Tickets, CMutex, CCondition);

impl Lock for BlockingTicket {
    fn lock(&self) {
        let Self(tickets, mutex, served) = self;
        let ticket = tickets.next.fetch_add(1, Relaxed);
        if tickets.serving.load(Acquire) != ticket {
            mutex.lock();
            served.wait_until(mutex, || tickets.serving.load(Acquire) == ticket);
            mutex.unlock();
        }
    }

    fn unlock(&self) {
        let Self(tickets, mutex, served) = self;
        mutex.lock();
        let serving = tickets.serving.load(Relaxed) + 1;
        tickets.serving.store(serving, Release);
        if serving < tickets.next.load(Relaxed) {
            served.wake_all();
        }
        mutex.unlock();
    }
}

/// A lock whose unlock wakes only the first waiter, and hands the lock to it.
#[derive(Default)]
struct Fifo {
    mutex: CMutex,
    is_held: AtomicBool,
    queue: UnsafeCell<VecDeque<*const Waiter>>,
}

#[derive(Default)]
struct Waiter(AtomicBool, CCondition);

// SAFETY: the mutex guards the queue.
unsafe impl Sync for Fifo {}

impl Lock for Fifo {
    fn lock(&self) {
        self.mutex.lock();
        if self.is_held.load(Relaxed) {
            let waiter = Waiter::default();
            // SAFETY: the mutex is held.
            unsafe { (*self.queue.get()).push_back(&waiter) };
            waiter.1.wait_until(&self.mutex, || waiter.0.load(Relaxed));
        }
        self.is_held.store(true, Relaxed);
        self.mutex.unlock();
    }

    fn unlock(&self) {
        self.mutex.lock();
        // SAFETY: the mutex is held, and a waiter needs it in order to return.
        match unsafe { (*self.queue.get()).pop_front().map(|waiter| &*waiter) } {
            Some(Waiter(owns, condition)) => {
                owns.store(true, Relaxed);
                condition.wake_all();
            }
            None => self.is_held.store(false, Relaxed),
        }
        self.mutex.unlock();
    }
}
