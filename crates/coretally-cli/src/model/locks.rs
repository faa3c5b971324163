//! Finds the functions in which a program waits for locks, and names the locks that it waited for.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use anyhow::Result;
use coretally_model::views::lines::path;
use coretally_model::views::{Address, Name, Owner};
use coretally_probe::protocol::{LockSite, LockWaits, Outcome};
use coretally_trace::{Fields, Image, Names, brief_source};

use super::cargo::Program;
use super::naming::names;
use crate::documents::model::Lock;

/// The methods that a `Mutex` or an `RwLock` calls when it is taken: `std`'s, and then those of
/// `parking_lot`, which other crates have copied.
const SLOW_PATHS: [&str; 9] = [
    "lock_contended",
    "read_contended",
    "write_contended",
    "lock_slow",
    "lock_exclusive_slow",
    "lock_shared_slow",
    "lock_upgradable_slow",
    "upgrade_slow",
    "wait_for_readers",
];
/// No locks are listed if their waits come to less than one part in this many of the time that
/// threads ran. Starting threads causes some, and naming them takes a while.
const NEGLIGIBLE_BELOW_ONE_IN: u64 = 1_000;
/// Nor is a lock that each thread waited for at most once, unless that took longer than this.
const BRIEF_BELOW_ONE_IN: u64 = 100;
/// The module whose lock `std` takes when a thread starts or ends.
const THREAD_LIST: &str = "::stack_overflow::thread_info::";

/// The code of the slow paths, in order of address.
pub(crate) fn slow_paths(program: &Program) -> Result<Vec<Range<u64>>> {
    let image = Image::open(&program.path, &program.path)?;
    let may_be = |mangled: &str| SLOW_PATHS.iter().any(|method| mangled.contains(method));
    let candidates = image.functions().filter(|(mangled, _)| may_be(mangled));
    let named = candidates.filter_map(|(_, code)| image.symbol(code.start));
    Ok(Vec::from_iter(
        named
            .filter(|(name, _)| is_slow_path(name))
            .map(|(_, code)| code),
    ))
}

fn is_slow_path(function: &str) -> bool {
    function.rsplit_once("::").is_some_and(|(kind, method)| {
        let kind = kind.trim_end_matches('>');
        SLOW_PATHS.contains(&method) && (kind.ends_with("Mutex") || kind.ends_with("RwLock"))
    })
}

#[derive(Default)]
struct Group {
    addresses: BTreeSet<u64>,
    cycles_by_caller: BTreeMap<Option<String>, u64>,
    waits: LockWaits,
}

/// The locks by name, with the longest waits first.
pub(crate) fn list(outcome: &Outcome, program: &Program) -> Result<Vec<Lock>> {
    let waited: u64 = outcome.locks.iter().map(|(_, waits)| waits.cycles).sum();
    let ran: u64 = outcome.threads.iter().map(|thread| thread.cycles).sum();
    if waited <= ran / NEGLIGIBLE_BELOW_ONE_IN {
        return Ok(Vec::new());
    }
    let mut names = names(outcome, program);
    let owner = |site: &LockSite| outcome.owners.get(&site.owner?);
    let owners = outcome.locks.iter().filter_map(|(site, _)| owner(site));
    let mut groups = BTreeMap::<_, Group>::new();
    Fields::with(&program.path, outcome.load_bias, owners, |fields| {
        for (site, waits) in &outcome.locks {
            let caller = caller(site, &mut names);
            if caller.as_deref().is_some_and(is_in_library) {
                continue;
            }
            let key = name(site, owner(site), caller.as_deref(), fields, &mut names);
            let group = groups.entry(key).or_default();
            group.addresses.insert(site.address);
            *group.cycles_by_caller.entry(caller).or_default() += waits.cycles;
            group.waits.add(waits);
        }
    })?;
    let mut locks = Vec::from_iter(groups.into_iter().map(|((name, allocated_at), group)| {
        let callers = group.cycles_by_caller.into_iter();
        Lock {
            name,
            instances: group.addresses.len(),
            allocated_at,
            caller: callers
                .max_by_key(|&(_, cycles)| cycles)
                .and_then(|(caller, _)| caller),
            waits: group.waits,
        }
    }));
    // Each thread takes a lock of `std`'s as it starts.
    let threads = outcome.threads.len() as u64;
    locks.retain(|lock| lock.waits.waits > threads || lock.waits.cycles > ran / BRIEF_BELOW_ONE_IN);
    locks.sort_by_key(|lock| Reverse(lock.waits.cycles));
    Ok(locks)
}

/// The runtime's own locks are taken between phases, and are not the program's.
fn is_in_library(source: &str) -> bool {
    let registry = concat!("/coretally-", env!("CARGO_PKG_VERSION"), "/src/");
    source.contains("/coretally/src/") || source.contains(registry)
}

/// The innermost source line of the user's own, or else that of the slow path's caller.
fn caller(site: &LockSite, names: &mut Names) -> Option<String> {
    let own = names.own_code(site.calls.iter().copied());
    let nearest = || Some(names.name(None, Address(*site.calls.get(1)?)));
    own.or_else(nearest)?.location()
}

/// A lock's name, and where it was allocated.
fn name(
    site: &LockSite,
    owner: Option<&Owner>,
    caller: Option<&str>,
    fields: &Fields,
    names: &mut Names,
) -> (String, Option<String>) {
    if site.calls.is_empty() {
        return ("(other locks)".into(), None);
    }
    let data = fields.describe(Address(site.address), owner, names);
    let allocated_at = data
        .allocated_by
        .or(data.allocated_at)
        .as_ref()
        .and_then(Name::location);
    // Data of an unknown type has only a description, in brackets.
    let typed = data
        .lock
        .or(data.name.symbol)
        .filter(|name| !name.starts_with('('));
    let variable = names
        .name(None, Address(site.address))
        .symbol
        .filter(|_| owner.is_none());
    let name = match (typed, variable, caller) {
        (_, Some(variable), _) if variable.contains(THREAD_LIST) => {
            "(starting and ending threads)".into()
        }
        // A static that is nothing but a lock says more by its own name than by its type's.
        (Some(typed), Some(variable), _) if path::steps(&typed).len() == 1 => {
            match variable.rsplit_once("::") {
                Some((module, name)) if !module.starts_with("std::") => name.into(),
                _ => variable,
            }
        }
        (Some(name), ..) | (_, Some(name), _) => path::general(&name),
        (.., Some(caller)) => format!("(locked at {})", brief_source(caller)),
        _ => Address(site.address).to_string(),
    };
    (name, allocated_at)
}

#[cfg(test)]
mod tests {
    use super::is_slow_path;

    #[test]
    fn only_a_locks_own_slow_path_counts() {
        for (function, counts) in [
            (
                "<std::sys::sync::mutex::futex::Mutex>::lock_contended",
                true,
            ),
            (
                "std::sys::sync::rwlock::futex::RwLock::read_contended",
                true,
            ),
            ("dashmap::lock::RawRwLock::lock_shared_slow", true),
            ("parking_lot::raw_mutex::RawMutex::unlock_slow", false),
            ("parking_lot_core::word_lock::WordLock::lock_slow", false),
        ] {
            assert_eq!(is_slow_path(function), counts, "{function}");
        }
    }
}
