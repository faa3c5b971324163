//! Threads are created, named, joined and detached.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::Mutex;

use libc::{cpu_set_t, pthread_attr_t, pthread_t};

use super::destructors::{self, lock};
use super::libc_calls::{error_of, get_affinity};
use super::{affinity, kernel, locks};
use crate::executor::fiber::{Create, Fiber, Join, Routine};
use crate::executor::raw::{real, thread_pointer};
use crate::executor::{Guard, enter};
use crate::scheduler::{Pause, Tid};

declared_as_in_libc! {
    pthread_create, pthread_detach, pthread_exit, pthread_getaffinity_np, pthread_join,
    pthread_setaffinity_np, pthread_setname_np
}

/// The threads that have not been reaped, by handle. A handle is also the key that joiners wait for.
static THREADS: Mutex<BTreeMap<pthread_t, Thread>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Copy)]
struct Thread {
    id: Tid,
    fiber: &'static Fiber,
    routine: Routine,
    argument: usize,
    /// What it returned.
    result: Option<usize>,
    is_detached: bool,
}

fn find(handle: pthread_t) -> Option<Thread> {
    lock(&THREADS).get(&handle).copied()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    handle: *mut pthread_t,
    attributes: *const pthread_attr_t,
    routine: Routine,
    argument: *mut c_void,
) -> c_int {
    let Some(mut sim) = enter() else {
        // SAFETY: the arguments are the caller's own.
        return unsafe {
            real!(c"pthread_create" as Create)(handle, attributes, routine, argument)
        };
    };
    locks::enter_kernel(&mut sim);
    reap(|thread| thread.is_detached);
    // SAFETY: the program vouches for the attributes.
    let fiber = match unsafe { Fiber::new(attributes, begin) } {
        Ok(fiber) => fiber,
        Err(error) => return error,
    };
    let thread = Thread {
        id: sim.spawn(fiber),
        fiber,
        routine,
        argument: argument as usize,
        result: None,
        is_detached: false,
    };
    lock(&THREADS).insert(fiber.handle(), thread);
    // SAFETY: the program vouches for the pointer.
    unsafe { handle.write(fiber.handle()) };
    0
}

extern "C" fn begin() -> ! {
    // SAFETY: this is the fiber's first step.
    drop(unsafe { Guard::inherited() });
    let thread = find(thread_pointer()).expect("a fiber is listed before it runs");
    end(
        thread,
        (thread.routine)(thread.argument as *mut c_void) as usize,
    )
}

/// libc's would end the executor. This one does not unwind, so clean-up handlers don't run.
#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_exit(result: *mut c_void) -> ! {
    type Exit = unsafe extern "C" fn(*mut c_void) -> !;
    match enter().and_then(|_| find(thread_pointer())) {
        Some(thread) => end(thread, result as usize),
        // SAFETY: the argument is the caller's own.
        None => unsafe { real!(c"pthread_exit" as Exit)(result) },
    }
}

fn end(thread: Thread, result: usize) -> ! {
    destructors::run(thread.id);

    let mut sim = enter().expect("a fiber is let in while it runs");
    let handle = thread.fiber.handle();
    sim.await_turn();
    lock(&THREADS)
        .entry(handle)
        .and_modify(|thread| thread.result = Some(result));
    sim.wake(handle, usize::MAX);
    sim.pause(Pause::Exit);
    unreachable!("a thread that has ended gets no turn")
}

/// Frees the stacks of the wanted threads that have ended.
fn reap(is_wanted: impl Fn(&Thread) -> bool) {
    let is_due = |_: &_, thread: &mut Thread| thread.result.is_some() && is_wanted(thread);
    let due: Vec<_> = lock(&THREADS).extract_if(.., is_due).collect();
    // SAFETY: each has ended, and only a joinable thread can be joined or detached.
    due.iter()
        .for_each(|(_, thread)| unsafe { thread.fiber.reap() });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_join(handle: pthread_t, result: *mut *mut c_void) -> c_int {
    let Some((mut sim, thread)) = enter().zip(find(handle)) else {
        // SAFETY: the arguments are the caller's own.
        return unsafe { real!(c"pthread_join" as Join)(handle, result) };
    };
    sim.await_turn();
    let value = loop {
        match find(handle).and_then(|thread| thread.result) {
            Some(value) => break value,
            None => sim.wait(handle, "pthread_join", None),
        };
    };
    reap(|other| other.id == thread.id);
    if !result.is_null() {
        // SAFETY: the program vouches for the pointer.
        unsafe { result.write(value as *mut c_void) };
    }
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_detach(handle: pthread_t) -> c_int {
    if let Some(thread) = lock(&THREADS).get_mut(&handle) {
        thread.is_detached = true;
        return 0;
    }
    // SAFETY: the argument is the caller's own.
    unsafe { real!(c"pthread_detach" as unsafe extern "C" fn(pthread_t) -> c_int)(handle) }
}

/// The name goes into messages only.
#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_setname_np(handle: pthread_t, name: *const c_char) -> c_int {
    if let Some((mut sim, thread)) = enter().zip(find(handle)) {
        // SAFETY: the program vouches for the name.
        let name = unsafe { CStr::from_ptr(name) };
        sim.thread_mut(thread.id).name = Some(name.to_string_lossy().into());
    }
    0
}

/// A thread's id for the affinity calls. A handle that is not listed is the main thread's.
fn os_number(handle: pthread_t) -> i64 {
    match handle == thread_pointer() {
        true => 0,
        false => affinity::os_number(find(handle).map_or(Tid(0), |thread| thread.id)),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_setaffinity_np(
    handle: pthread_t,
    bytes: usize,
    mask: *const cpu_set_t,
) -> c_int {
    let arguments = [os_number(handle) as u64, bytes as u64, mask as u64, 0, 0, 0];
    // SAFETY: the program vouches for the mask and its length.
    error_of(unsafe { kernel::call(libc::SYS_sched_setaffinity, arguments) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_getaffinity_np(
    handle: pthread_t,
    bytes: usize,
    mask: *mut cpu_set_t,
) -> c_int {
    // SAFETY: the program vouches for the mask and its length.
    error_of(unsafe { get_affinity(os_number(handle) as c_int, bytes, mask) }.into())
}
