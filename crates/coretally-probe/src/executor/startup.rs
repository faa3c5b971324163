//! Sets the probe up before `main` runs, and arranges for it to report when the program exits.

use std::error::Error;
use std::ffi::{c_char, c_int};
use std::{env, fs, mem, panic};

use super::exit::{FOLDER, IS_REPEATABLE, fail, load_bias, path, write_outcome};
use super::{guard, stack, watchdog};
use crate::protocol::{FOLDER_VARIABLE, SETUP_FILE, Setup};
use crate::simulator::Simulator;

/// Asks `personality` for the current flags.
const QUERY: u64 = 0xffff_ffff;

type Strings = *const *const c_char;

/// glibc gives a constructor the arguments of `main`.
#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: unsafe extern "C" fn(c_int, Strings, Strings) = start;

unsafe extern "C" fn start(_: c_int, arguments: Strings, variables: Strings) {
    let Some(folder) = env::var_os(FOLDER_VARIABLE) else {
        return;
    };
    FOLDER.get_or_init(|| folder.into());
    // SAFETY: the strings are those of `main`, and there is no other thread yet. The handlers are
    // functions of this library, which is never unloaded.
    unsafe {
        // Addresses decide which lines share a cache set, so restart without address randomisation.
        let fixed = libc::personality(QUERY) | libc::ADDR_NO_RANDOMIZE;
        if !has_fixed_addresses() && libc::personality(fixed as u64) >= 0 && has_fixed_addresses() {
            libc::execve(c"/proc/self/exe".as_ptr(), arguments, variables);
        }
        // Child programs run on the real machine, with random addresses as usual. The flag only
        // takes effect at `exec`, so clearing it does not affect this process.
        IS_REPEATABLE.get_or_init(has_fixed_addresses);
        libc::personality((fixed & !libc::ADDR_NO_RANDOMIZE) as u64);
        env::remove_var(FOLDER_VARIABLE);
        libc::pthread_atfork(None, None, Some(disable_in_child));
        libc::atexit(finish);
    }
    stack::enlarge_main();
    panic::set_hook(Box::new(|panic| fail(panic)));
    open().unwrap_or_else(|error| fail(&error));
}

fn open() -> Result<(), Box<dyn Error>> {
    let mut setup: Setup = serde_json::from_slice(&fs::read(path(SETUP_FILE))?)?;
    let bias = load_bias();
    for code in &mut setup.lock_paths {
        *code = code.start + bias..code.end + bias;
    }
    let mut sim = Simulator::new(setup)?;
    sim.start_padding(bias);
    watchdog::start()?;
    guard::open(sim);
    Ok(())
}

extern "C" fn disable_in_child() {
    mem::forget(guard::enter());
}

extern "C" fn finish() {
    if let Some(mut sim) = guard::enter() {
        write_outcome(&mut sim, None);
        mem::forget(sim);
    }
}

fn has_fixed_addresses() -> bool {
    // SAFETY: a query changes nothing.
    let flags = unsafe { libc::personality(QUERY) };
    flags >= 0 && flags & libc::ADDR_NO_RANDOMIZE != 0
}
