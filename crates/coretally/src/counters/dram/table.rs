//! All that is known of particular CPUs. Within a method, the first row that fits is used.
//!
//! To add a row, add its machine to `counters/tests/machines.rs` and its line to
//! `docs/hardware.md`.

use super::DramMethod::{Controllers, Fills, Northbridge};
use super::row::Flow::{Both, Local, Read, Remote, Write};
use super::row::Models::{Amd, Any, Intel};
use super::row::Recipes::{ByNode, Channels, Lines, Sized};
use super::row::Row;

const INTEL_SERVERS: &str = "arch/x86/events/intel/uncore_snbep.c";
const INTEL_CLIENTS: &str = "arch/x86/events/intel/uncore_snb.c";
const EVENT_LISTS: &str = "tools/perf/pmu-events/arch/x86";

const PER_CHIP: &str = "Nodes within a chip are not told apart.";
const WITH_GRAPHICS: &str = "The built-in graphics' traffic is included.";
const LOADS_ONLY: &str = "Only retired loads count, so a prefetched scan is far too low.";
const CORE_READS: &str = "Lines that are prefetched into L3 are missed.";
const L1_FILLS: &str = "Lines that are prefetched into L2 are missed.";

pub(crate) static TABLE: &[Row] = &[
    Row {
        name: "Intel Xeon 6",
        method: Controllers,
        models: Any,
        pmu: "uncore_imc",
        events: Lines(&[
            (Read, "cas_count_read_sch0"),
            (Read, "cas_count_read_sch1"),
            (Write, "cas_count_write_sch0"),
            (Write, "cas_count_write_sch1"),
        ]),
        source: INTEL_SERVERS,
        caveat: PER_CHIP,
    },
    // Before the next row, whose aliases would see only one of the two sub-channels.
    Row {
        name: "Intel Xeon 6, without aliases",
        method: Controllers,
        models: Intel(&[0xad, 0xae, 0xaf, 0xb6, 0xdd]),
        pmu: "uncore_imc",
        events: Lines(&[
            (Read, "event=0x05,umask=0xcf"),
            (Read, "event=0x06,umask=0xcf"),
            (Write, "event=0x05,umask=0xf0"),
            (Write, "event=0x06,umask=0xf0"),
        ]),
        source: INTEL_SERVERS,
        caveat: PER_CHIP,
    },
    Row {
        name: "Intel Xeon, Sandy Bridge to Emerald Rapids",
        method: Controllers,
        models: Any,
        pmu: "uncore_imc",
        events: Lines(&[(Read, "cas_count_read"), (Write, "cas_count_write")]),
        source: INTEL_SERVERS,
        caveat: PER_CHIP,
    },
    Row {
        name: "Intel Sapphire and Emerald Rapids, without aliases",
        method: Controllers,
        models: Intel(&[0x8f, 0xcf]),
        pmu: "uncore_imc",
        events: Lines(&[
            (Read, "event=0x05,umask=0xcf"),
            (Write, "event=0x05,umask=0xf0"),
        ]),
        source: INTEL_SERVERS,
        caveat: PER_CHIP,
    },
    Row {
        name: "Intel Ice Lake Xeon and Snow Ridge, free-running",
        method: Controllers,
        models: Intel(&[0x6a, 0x6c, 0x86]),
        pmu: "uncore_imc_free_running",
        events: Lines(&[(Read, "read"), (Write, "write")]),
        source: INTEL_SERVERS,
        caveat: PER_CHIP,
    },
    Row {
        name: "Intel Core, Sandy Bridge to Rocket Lake",
        method: Controllers,
        models: Any,
        pmu: "uncore_imc",
        events: Lines(&[(Read, "data_reads"), (Write, "data_writes")]),
        source: INTEL_CLIENTS,
        caveat: WITH_GRAPHICS,
    },
    Row {
        name: "Intel Core, Tiger Lake and later",
        method: Controllers,
        models: Any,
        pmu: "uncore_imc_free_running",
        events: Lines(&[(Read, "data_read"), (Write, "data_write")]),
        source: INTEL_CLIENTS,
        caveat: WITH_GRAPHICS,
    },
    Row {
        name: "AMD Zen 4 and 5",
        method: Controllers,
        models: Any,
        pmu: "amd_umc",
        events: Lines(&[
            (Read, "event=0x0a,rdwrmask=1"),
            (Write, "event=0x0a,rdwrmask=2"),
        ]),
        source: EVENT_LISTS,
        caveat: PER_CHIP,
    },
    Row {
        name: "AMD Zen 5, data fabric",
        method: Controllers,
        models: Amd(&[(0x1a, 0x00..=0x1f)]),
        pmu: "amd_df",
        events: Channels {
            first_event: 0x1f,
            channels: 12,
            masks: &[(Read, 0xffe), (Write, 0xfff)],
        },
        source: EVENT_LISTS,
        caveat: "24 events take turns on the fabric's counters.",
    },
    Row {
        name: "AMD Zen 4, data fabric",
        method: Controllers,
        models: Amd(&[(0x19, 0x10..=0x1f), (0x19, 0xa0..=0xaf)]),
        pmu: "amd_df",
        events: Channels {
            first_event: 0x1f,
            channels: 12,
            masks: &[(Read, 0x7fe), (Write, 0x7ff), (Read, 0xbfe), (Write, 0xbff)],
        },
        source: EVENT_LISTS,
        caveat: "48 events take turns on the fabric's counters.",
    },
    Row {
        name: "AMD Zen 1 to 3",
        method: Controllers,
        models: Amd(&[(0x17, 0..=0xff), (0x19, 0..=0x0f), (0x19, 0x20..=0x5f)]),
        pmu: "amd_df",
        events: Channels {
            first_event: 0x07,
            channels: 8,
            masks: &[(Both, 0x38)],
        },
        source: EVENT_LISTS,
        caveat: "It is approximate, above all on desktops: 8 channels take turns on 4 counters.",
    },
    Row {
        name: "Arm CMN-700 with HN-S nodes (Graviton 4)",
        method: Controllers,
        models: Any,
        pmu: "arm_cmn",
        events: Lines(&[(Both, "hns_mc_reqs_local_all")]),
        source: "drivers/perf/arm-cmn.c",
        caveat: "Retries and traffic between chips make it too high.",
    },
    Row {
        name: "Arm CMN (Graviton 2 and 3)",
        method: Controllers,
        models: Any,
        pmu: "arm_cmn",
        events: Lines(&[(Both, "hnf_mc_reqs")]),
        source: "drivers/perf/arm-cmn.c",
        caveat: "Retries make it too high near saturation.",
    },
    Row {
        name: "NVIDIA Grace",
        method: Controllers,
        models: Any,
        pmu: "nvidia_scf_pmu",
        events: Sized(&[
            (Read, "cmem_rd_data", 32),
            (Write, "cmem_wr_total_bytes", 1),
        ]),
        source: "drivers/perf/arm_cspmu/nvidia_cspmu.c",
        caveat: "A GPU's own memory is not counted.",
    },
    Row {
        name: "Alibaba Yitian",
        method: Controllers,
        models: Any,
        pmu: "ali_drw",
        events: Lines(&[(Read, "hif_rd"), (Write, "hif_wr"), (Write, "hif_rmw")]),
        source: "Documentation/admin-guide/perf/alibaba_pmu.rst",
        caveat: PER_CHIP,
    },
    Row {
        name: "AMD family 10h",
        method: Northbridge,
        models: Amd(&[(0x10, 0..=0xff)]),
        pmu: "cpu",
        events: ByNode { event: 0x1e0 },
        source: "LIKWID's list of K10 events",
        caveat: "A request is taken to be 64 bytes, and a chip is watched for one worker's window.",
    },
    Row {
        name: "Intel Ivy Bridge Xeon",
        method: Fills,
        models: Intel(&[0x3e]),
        pmu: "cpu",
        events: Lines(&[
            (Local, "event=0xd3,umask=0x03"),
            (Remote, "event=0xd3,umask=0x0c"),
        ]),
        source: EVENT_LISTS,
        caveat: LOADS_ONLY,
    },
    Row {
        name: "Intel Haswell and Broadwell Xeon",
        method: Fills,
        models: Intel(&[0x3f, 0x4f]),
        pmu: "cpu",
        events: Lines(&[
            (Local, "event=0xd3,umask=0x01"),
            (Remote, "event=0xd3,umask=0x04"),
        ]),
        source: EVENT_LISTS,
        caveat: LOADS_ONLY,
    },
    Row {
        name: "Intel Skylake and Cascade Lake Xeon, Sierra Forest",
        method: Fills,
        models: Intel(&[0x55, 0xaf]),
        pmu: "cpu",
        events: Lines(&[
            (Local, "event=0xd3,umask=0x01"),
            (Remote, "event=0xd3,umask=0x02"),
        ]),
        source: EVENT_LISTS,
        caveat: LOADS_ONLY,
    },
    Row {
        name: "Intel Ice Lake Xeon",
        method: Fills,
        models: Intel(&[0x6a, 0x6c]),
        pmu: "cpu",
        events: Lines(&[
            (Local, "event=0xb7,umask=0x01,config1=0x104000477"),
            (Remote, "event=0xb7,umask=0x01,config1=0x730000477"),
        ]),
        source: EVENT_LISTS,
        caveat: CORE_READS,
    },
    Row {
        name: "Intel Sapphire, Emerald and Granite Rapids",
        method: Fills,
        models: Intel(&[0x8f, 0xcf, 0xad, 0xae]),
        pmu: "cpu",
        events: Lines(&[
            (Local, "event=0x2a,umask=0x01,config1=0x104004477"),
            (Remote, "event=0x2a,umask=0x01,config1=0x730004477"),
        ]),
        source: EVENT_LISTS,
        caveat: CORE_READS,
    },
    Row {
        name: "AMD Zen 2",
        method: Fills,
        models: Amd(&[(0x17, 0x30..=0x4f), (0x17, 0x60..=0xff)]),
        pmu: "cpu",
        events: Lines(&[
            (Local, "event=0x43,umask=0x08"),
            (Remote, "event=0x43,umask=0x40"),
        ]),
        source: EVENT_LISTS,
        caveat: "Only demand fills count, so a prefetched scan is far too low.",
    },
    Row {
        name: "AMD Zen 3 and 4",
        method: Fills,
        models: Amd(&[(0x19, 0..=0xff)]),
        pmu: "cpu",
        events: Lines(&[
            (Local, "event=0x44,umask=0x08"),
            (Remote, "event=0x44,umask=0x40"),
        ]),
        source: EVENT_LISTS,
        caveat: L1_FILLS,
    },
    Row {
        name: "AMD Zen 5",
        method: Fills,
        models: Amd(&[
            (0x1a, 0x00..=0x2f),
            (0x1a, 0x40..=0x4f),
            (0x1a, 0x60..=0x7f),
            (0x1a, 0xd0..=0xd7),
        ]),
        pmu: "cpu",
        events: Lines(&[
            (Local, "event=0x165,umask=0x08"),
            (Remote, "event=0x165,umask=0x40"),
        ]),
        source: EVENT_LISTS,
        caveat: "Reads of devices' memory are included.",
    },
];
