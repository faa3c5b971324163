//! Builds the probe from the embedded sources, once for each toolchain, and checks that it works.

use std::fs;
use std::panic::resume_unwind;
use std::path::Path;
use std::thread;

use anyhow::{Context, Result, ensure};
use coretally_model::timing::Counts;

use super::cargo::{self, Found, Program, Target};
use super::embedded::{PROBE, Unpacked, cannot_write};
use super::launch::{Launch, Stdout};
use super::linker::{PASS_FLAGS, PASSES};
use super::setup::Settings;
use super::standard;
use crate::input::machine::load_described;
use crate::output::tell;

const LIBRARY: &str = "libcoretally_probe.so";
/// Two runs of the program with known counts differ by this many steps.
const STEPS: u64 = 1_000;

/// Builds a target so that it calls the probe.
pub(crate) fn build_with_probe(target: &Found) -> Result<Program> {
    let toolchain = cargo::toolchain()?;
    let probe = PROBE.unpack(&toolchain)?;
    let folder = probe.folder.clone();
    // Other flags need another copy of `std`, and another check.
    let state = format!("{} {PASSES} {PASS_FLAGS:?}", probe.hash);
    let stamp = folder.join("checked");
    if fs::read_to_string(&stamp).is_ok_and(|text| text == state) && folder.join(LIBRARY).exists() {
        drop(probe);
        return target.build(&folder);
    }

    let version = toolchain.lines().next().unwrap_or_default();
    tell(
        "note",
        &format!(
            "building the probe for {version} in {}; later runs reuse it",
            folder.display()
        ),
    );
    let prepare = move || {
        prepare(&probe, version)?;
        fs::write(stamp, state).with_context(|| cannot_write(&probe.folder))
    };
    let (prepared, dependencies) = thread::scope(|scope| {
        let preparing = scope.spawn(prepare);
        let dependencies = target.build_dependencies();
        (preparing.join(), dependencies)
    });
    prepared.unwrap_or_else(|panic| resume_unwind(panic))?;
    dependencies.and_then(|()| target.build(&folder))
}

fn prepare(probe: &Unpacked, version: &str) -> Result<()> {
    let (folder, package) = (&probe.folder, &probe.package);
    let (built, partial) = (cargo::build_probe(package)?, folder.join("partial"));
    // Renaming leaves the old library intact for any program that is still running.
    fs::copy(built, &partial)
        .and_then(|_| fs::rename(&partial, folder.join(LIBRARY)))
        .with_context(|| cannot_write(folder))?;
    let checked = standard::instrument(folder).and_then(|()| check(folder, package));
    checked.with_context(|| {
        format!(
            "{version} cannot be used for a modelled run; it needs Rust's own linker, rust-lld, \
             so leave out any other that cargo's configuration or RUSTFLAGS sets, or try Rust 1.95"
        )
    })
}

/// Runs a program with known counts. The instrumentation flags are internal to LLVM, and may change
/// with any release of Rust.
fn check(folder: &Path, package: &Path) -> Result<()> {
    let target = Target::of_package(&package.join("check"), None);
    let program = target.find()?.build(folder)?;
    let (machine, description) = load_described("pu:1")?;
    let count = |steps: u64, in_detail| -> Result<[u64; 5]> {
        let setup = Settings::default().setup(&machine, &description, in_detail)?;
        let launch = Launch {
            program: &program,
            arguments: &[steps.to_string().into()],
            description: &description,
        };
        let outcome = launch.run(&setup, Stdout::Dropped)?.into_result(&program)?;
        let counts: &Counts = &outcome.threads[0].counts;
        let stacks = outcome
            .routines
            .iter()
            .flat_map(|routines| &routines.stacks);
        let calls = stacks.map(|stack| stack.calls).sum();
        Ok([
            counts.loads,
            counts.stores,
            counts.atomics,
            calls,
            counts.blocks,
        ])
    };
    // Without detail, the hooks tally accesses by themselves, and no calls are kept.
    for (in_detail, calls) in [(true, STEPS), (false, 0)] {
        let (few, more) = (count(STEPS, in_detail)?, count(2 * STEPS, in_detail)?);
        let added = [0, 1, 2, 3, 4].map(|kind| more[kind].saturating_sub(few[kind]));
        // An atomic counts as a store too. The loop may be unrolled, but each step still runs at
        // least one basic block.
        let expected = [STEPS, 2 * STEPS, STEPS, calls];
        ensure!(
            added[..4] == expected && added[4] >= STEPS,
            "a program with known counts showed {added:?} loads, stores, atomics, calls and blocks, \
             where {expected:?} and at least {STEPS} are right"
        );
    }
    Ok(())
}
