//! The files from which programs learn what CPUs they have.

use std::collections::{BTreeMap, BTreeSet};

use coretally::system::Cpu;
use coretally_core::id_list;

/// The text of each file by its path, for a machine on which only these CPUs are online.
pub(super) fn cpu_files(online: &[Cpu]) -> BTreeMap<String, String> {
    let cpus = BTreeMap::from_iter(online.iter().map(|cpu| (cpu.id, cpu)));
    let entry = |cpu: &&Cpu| {
        let on_chip = Vec::from_iter(cpus.values().filter(|other| other.chip == cpu.chip));
        let cores = BTreeSet::from_iter(on_chip.iter().map(|other| other.core));
        format!(
            "processor\t: {}\nmodel name\t: modelled\nphysical id\t: {}\nsiblings\t: {}\n\
             core id\t\t: {}\ncpu cores\t: {}\n\n",
            cpu.id,
            cpu.chip,
            on_chip.len(),
            cpu.core,
            cores.len(),
        )
    };
    BTreeMap::from([
        ("/proc/cpuinfo".into(), cpus.values().map(entry).collect()),
        (
            "/sys/devices/system/cpu/online".into(),
            id_list(cpus.keys().copied()) + "\n",
        ),
    ])
}
