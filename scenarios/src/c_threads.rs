//! The C library's locks, condition variables, barriers and semaphores.

use std::ffi::c_void;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{io, mem, ptr, thread};

use libc::{
    pthread_barrier_t, pthread_cond_t, pthread_mutex_t, pthread_rwlock_t, pthread_spinlock_t, sem_t,
};

const THREADS: u32 = 4;
const STEPS: u64 = 200;
const HOUR: i64 = 3600;

static mut MUTEX: pthread_mutex_t = libc::PTHREAD_MUTEX_INITIALIZER;
static mut RWLOCK: pthread_rwlock_t = libc::PTHREAD_RWLOCK_INITIALIZER;
static mut CONDITION: pthread_cond_t = libc::PTHREAD_COND_INITIALIZER;
static mut SPIN_LOCK: pthread_spinlock_t = 0;
// SAFETY: it is plain bytes, and is initialised before it is used.
static mut SEMAPHORE: sem_t = unsafe { mem::zeroed() };
// SAFETY: as above.
static mut BARRIER: pthread_barrier_t = unsafe { mem::zeroed() };

pub(crate) fn run(name: &str) {
    // SAFETY: each object is initialised before any thread uses it, and only its holder unlocks it.
    unsafe {
        libc::pthread_spin_init(&raw mut SPIN_LOCK, 0);
        libc::sem_init(&raw mut SEMAPHORE, 0, 1);
        libc::pthread_barrier_init(&raw mut BARRIER, ptr::null(), THREADS);
        match name {
            "count" => count(),
            "timeouts" => timeouts(),
            "exit" => {
                extern "C" fn leave(_: *mut c_void) -> *mut c_void {
                    // SAFETY: no frame of this thread has anything to drop.
                    unsafe { libc::pthread_exit(ptr::without_provenance_mut(7)) }
                }
                let (mut thread, mut result) = (0, ptr::null_mut());
                libc::pthread_create(&mut thread, ptr::null(), leave, ptr::null_mut());
                libc::pthread_join(thread, &mut result);
                println!("{}", result.addr());
            }
            "relock" => _ = [(); 2].map(|()| libc::pthread_mutex_lock(&raw mut MUTEX)),
            _ => panic!("C threads do nothing called {name:?}"),
        }
    }
}

/// Each thread calls `step` with its number and a counter. Prints what that counter comes to.
fn together(name: &str, step: impl Fn(u64, &AtomicU64) + Sync) {
    let (counter, step) = (&AtomicU64::new(0), &step);
    thread::scope(|scope| {
        for number in 0..THREADS.into() {
            scope.spawn(move || (0..STEPS).for_each(|_| step(number, counter)));
        }
    });
    println!("{name} {}", counter.load(Relaxed));
}

/// It loses counts unless the caller keeps other threads out.
fn increment(counter: &AtomicU64) {
    let old = counter.load(Relaxed);
    thread::yield_now();
    counter.store(old + 1, Relaxed);
}

unsafe fn count() {
    // SAFETY: the objects are initialised, and only its holder unlocks each.
    unsafe {
        together("mutex", |_, counter| {
            libc::pthread_mutex_lock(&raw mut MUTEX);
            increment(counter);
            libc::pthread_mutex_unlock(&raw mut MUTEX);
        });
        together("rwlock", |_, counter| {
            libc::pthread_rwlock_wrlock(&raw mut RWLOCK);
            increment(counter);
            libc::pthread_rwlock_unlock(&raw mut RWLOCK);
            libc::pthread_rwlock_rdlock(&raw mut RWLOCK);
            let before = counter.load(Relaxed);
            thread::yield_now();
            assert_eq!(counter.load(Relaxed), before);
            libc::pthread_rwlock_unlock(&raw mut RWLOCK);
        });
        together("spin lock", |_, counter| {
            libc::pthread_spin_lock(&raw mut SPIN_LOCK);
            increment(counter);
            libc::pthread_spin_unlock(&raw mut SPIN_LOCK);
        });
        together("semaphore", |_, counter| {
            libc::sem_wait(&raw mut SEMAPHORE);
            increment(counter);
            libc::sem_post(&raw mut SEMAPHORE);
        });
        together("condition", |number, counter| {
            libc::pthread_mutex_lock(&raw mut MUTEX);
            while counter.load(Relaxed) % u64::from(THREADS) != number {
                libc::pthread_cond_wait(&raw mut CONDITION, &raw mut MUTEX);
            }
            increment(counter);
            libc::pthread_mutex_unlock(&raw mut MUTEX);
            libc::pthread_cond_broadcast(&raw mut CONDITION);
        });
        together("barrier", |_, counter| {
            if libc::pthread_barrier_wait(&raw mut BARRIER) == libc::PTHREAD_BARRIER_SERIAL_THREAD {
                increment(counter);
            }
        });
    }
}

/// Prints each call's error, and the hours that it took.
unsafe fn timeouts() {
    let timed = |name: &str, clock, call: &dyn Fn(&libc::timespec) -> i32| {
        let start = Instant::now();
        // SAFETY: zeros are a valid time, and it is valid to write.
        let mut deadline = unsafe { mem::zeroed() };
        // SAFETY: as above.
        unsafe { libc::clock_gettime(clock, &mut deadline) };
        deadline.tv_sec += HOUR;
        let error = io::Error::from_raw_os_error(call(&deadline)).kind();
        let hours = start
            .elapsed()
            .div_duration_f64(Duration::from_secs(HOUR as u64));
        println!("{name}: {error:?} after {hours:.2} h");
    };
    let (date, uptime) = (libc::CLOCK_REALTIME, libc::CLOCK_MONOTONIC);
    // SAFETY: each object is initialised before it is used.
    unsafe {
        let (mutex, condition) = (&raw mut MUTEX, &raw mut CONDITION);
        libc::pthread_mutex_lock(mutex);
        timed("mutex", date, &|time| {
            libc::pthread_mutex_timedlock(mutex, time)
        });
        let wait = |time: &libc::timespec| libc::pthread_cond_timedwait(condition, mutex, time);
        timed("condition", date, &wait);
        let mut attributes = mem::zeroed();
        libc::pthread_condattr_init(&mut attributes);
        libc::pthread_condattr_setclock(&mut attributes, uptime);
        libc::pthread_cond_init(condition, &attributes);
        timed("monotonic condition", uptime, &wait);

        libc::sem_wait(&raw mut SEMAPHORE);
        timed("semaphore", date, &|time| {
            libc::sem_timedwait(&raw mut SEMAPHORE, time);
            *libc::__errno_location()
        });

        let (mut checked, mut attributes) = mem::zeroed();
        libc::pthread_mutexattr_init(&mut attributes);
        libc::pthread_mutexattr_settype(&mut attributes, libc::PTHREAD_MUTEX_ERRORCHECK);
        let checked = &raw mut checked;
        libc::pthread_mutex_init(checked, &attributes);
        libc::pthread_mutex_lock(checked);
        timed("checked mutex", date, &|_| {
            libc::pthread_mutex_lock(checked)
        });
    }
}
