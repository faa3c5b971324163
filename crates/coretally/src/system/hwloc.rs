//! Reads a [`Machine`] from hwloc: this one, an XML file's, or a synthetic one.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use coretally_core::{Cache, CacheKind, ChipId, Cpu, CpuId, Error, Machine, Node, NodeId};
use hwlocality::Topology;
use hwlocality::object::TopologyObject;
use hwlocality::object::attributes::{CacheAssociativity, ObjectAttributes};
use hwlocality::object::types::{CacheType, ObjectType};
use hwlocality::topology::builder::{BuildFlags, TopologyBuilder, TypeFilter};
use hwlocality::topology::export::xml::XMLExportFlags;

use super::kernel;
use crate::Result;

/// Linux itself stops at 8,192 CPUs.
const MAX_SYNTHETIC_CPUS: u64 = 16_384;
/// A larger index would waste memory: hwloc's sets have a bit for every number up to their largest.
const MAX_SYNTHETIC_INDEX: u64 = 65_535;

/// This machine's topology. Discovery takes long on a large machine, so it happens once.
pub(super) fn this_topology() -> Result<&'static Topology> {
    static TOPOLOGY: OnceLock<Result<Topology, String>> = OnceLock::new();
    let topology = TOPOLOGY.get_or_init(|| load(Topology::builder()));
    topology.as_ref().map_err(|cause| {
        Error::system(format!(
            "hwloc cannot read this machine ({cause}); is /sys mounted?"
        ))
    })
}

/// Returns this machine's topology, restricted to the CPUs and nodes that the calling thread may
/// use.
///
/// # Errors
///
/// If hwloc can't read the machine, or if its environment variables make it describe another one.
pub fn this_machine() -> Result<Machine> {
    let topology = this_topology()?;
    if !topology.is_this_system() {
        return Err(Error::setting(
            "hwloc describes another machine, so nothing could be pinned; \
                 unset HWLOC_XMLFILE, HWLOC_SYNTHETIC and HWLOC_FSROOT",
        ));
    }
    // hwloc's allowed sets don't reflect `taskset` or `numactl --membind`, so ask the kernel too.
    let (cpus, nodes) = (kernel::affinity().ok(), kernel::bound_nodes());
    Ok(describe(topology).confined(
        |cpu| cpus.as_ref().is_none_or(|cpus| cpus.contains(&cpu)),
        |node| nodes.as_ref().is_none_or(|nodes| nodes.contains(&node)),
    ))
}

/// Returns this whole machine's topology as hwloc's XML, which [`machine_from_xml`] reads. The
/// host's name and its serial numbers are left out.
///
/// # Errors
///
/// If hwloc can't read the machine, or can't write it as XML.
pub fn this_machine_as_xml() -> Result<String> {
    let xml = this_topology()?.export_xml(XMLExportFlags::empty());
    let xml = xml.map_err(|cause| Error::system(format!("hwloc cannot write XML ({cause})")))?;
    let is_kept = |line: &&str| {
        !line.trim_start().starts_with("<info ") || line.contains(r#"name="CPUModel""#)
    };
    Ok(xml
        .lines()
        .filter(is_kept)
        .flat_map(|line| [line.trim(), "\n"])
        .collect())
}

/// This machine with the CPUs and nodes that only other processes may use.
#[cfg(feature = "process")]
pub(crate) fn whole_machine() -> Result<Machine> {
    this_topology().map(describe_all)
}

/// Reads a machine from hwloc's XML, as `lstopo machine.xml` writes it.
///
/// # Errors
///
/// If the text is not a complete topology, or is in hwloc's XML format 3.
pub fn machine_from_xml(xml: &str) -> Result<Machine> {
    if xml.contains(r#"<topology version="3"#) {
        return Err(Error::setting(
            "it is in hwloc's XML format 3, which hwloc 2 cannot read; \
                 export it with `lstopo --export-xml-flags v2`",
        ));
    }
    let builder = Topology::builder().from_xml(xml).ok();
    let topology = builder.filter(|_| xml.contains("</topology>")).map(load);
    match topology {
        Some(Ok(topology)) => Ok(describe(&topology)),
        _ => Err(Error::setting(
            "it is not a whole hwloc topology; write one with `lstopo machine.xml`",
        )),
    }
}

/// Makes a machine from one of hwloc's synthetic descriptions, such as `pack:2 numa:2 core:4 pu:2`.
/// That example has 2 chips, 2 nodes on each chip, 4 cores on each node and 2 CPUs on each core.
///
/// # Errors
///
/// If the description is malformed, or the machine is too large.
pub fn machine_from_synthetic(description: &str) -> Result<Machine> {
    if synthetic_cpus(description) > MAX_SYNTHETIC_CPUS {
        return Err(Error::setting(format!(
            "it has more than {MAX_SYNTHETIC_CPUS} CPUs, which is the limit"
        )));
    }
    if synthetic_indexes(description).any(|index| index > MAX_SYNTHETIC_INDEX) {
        return Err(Error::setting(format!(
            "it has an index above {MAX_SYNTHETIC_INDEX}, which is the limit"
        )));
    }
    let words: Vec<_> = description.split_whitespace().collect();
    let builder = Topology::builder().from_synthetic(&words.join(" "));
    match builder.map(load) {
        Ok(Ok(topology)) => Ok(describe(&topology)),
        _ => Err(Error::setting(
            "it is not an hwloc synthetic description, such as \"pack:2 numa:2 core:4 pu:2\"",
        )),
    }
}

/// Multiplies the counts in a synthetic description. Numbers in brackets are attributes, not
/// counts.
fn synthetic_cpus(description: &str) -> u64 {
    let mut depth = 0_i64;
    let outside_brackets = description.chars().map(|c| {
        depth += i64::from(matches!(c, '(' | '[')) - i64::from(matches!(c, ')' | ']'));
        if depth == 0 && c.is_alphanumeric() {
            c
        } else {
            ' '
        }
    });
    let text: String = outside_brackets.collect();
    text.split_whitespace()
        .filter(|word| word.starts_with(|c: char| c.is_ascii_digit()))
        .map(leading_count)
        .fold(1, u64::saturating_mul)
}

/// The number that a word starts with. hwloc also reads hexadecimal.
fn leading_count(word: &str) -> u64 {
    let word = word.to_ascii_lowercase();
    let (digits, radix) = word.strip_prefix("0x").map_or((&*word, 10), |d| (d, 16));
    let digits = digits.chars().map_while(|c| c.to_digit(radix));
    digits.fold(0_u64, |count, digit| {
        let shifted = count.saturating_mul(radix.into());
        shifted.saturating_add(digit.into())
    })
}

/// The numbers in a synthetic description's `indexes=` attributes.
fn synthetic_indexes(description: &str) -> impl Iterator<Item = u64> {
    let attributes = description.split(|c: char| c.is_whitespace() || "()".contains(c));
    attributes
        .filter_map(|attribute| attribute.strip_prefix("indexes="))
        .flat_map(|list| list.split(|c: char| !c.is_ascii_digit()))
        .filter(|number| !number.is_empty())
        .map(|number| number.parse().unwrap_or(u64::MAX))
}

fn load(builder: TopologyBuilder) -> Result<Topology, String> {
    // Without the disallowed objects, a node that has no memory would be hidden.
    let flags = BuildFlags::INCLUDE_DISALLOWED | BuildFlags::DONT_CHANGE_BINDING;
    let builder = builder.with_flags(flags).map_err(|e| e.to_string())?;
    let builder = builder.with_cpu_icache_type_filter(TypeFilter::KeepAll);
    builder.and_then(|b| b.build()).map_err(|e| e.to_string())
}

fn describe(topology: &Topology) -> Machine {
    let (cpus, nodes) = (topology.allowed_cpuset(), topology.allowed_nodeset());
    describe_all(topology).confined(|cpu| cpus.is_set(cpu.0), |node| nodes.is_set(node.0))
}

fn describe_all(topology: &Topology) -> Machine {
    let kinds = core_kinds(topology);
    // Number the last-level caches here. hwloc numbers each level separately, and on hybrid chips
    // the last level differs between cores.
    let mut llcs = BTreeMap::new();
    let cpus: Vec<_> = topology
        .objects_with_type(ObjectType::PU)
        .map(|pu| Cpu {
            id: CpuId(os_number(pu)),
            core: ancestor(pu, ObjectType::Core).unwrap_or(pu).logical_index(),
            chip: ChipId(ancestor(pu, ObjectType::Package).map_or(0, os_number)),
            node: NodeId(own_node(pu).map_or_else(|| missing_node(topology, pu), os_number)),
            llc: last_cache(pu).map(|cache| {
                let next = llcs.len();
                *llcs.entry(cache.global_persistent_index()).or_insert(next)
            }),
            kind: kinds.get(&os_number(pu)).cloned(),
        })
        .collect();

    let mut nodes: Vec<_> = topology
        .objects_with_type(ObjectType::NUMANode)
        .map(|node| {
            let (id, bytes) = (NodeId(os_number(node)), node.total_memory());
            // If no node has a known size, assume that all have memory.
            let sizes_unknown = topology.root_object().total_memory() == 0;
            Node {
                id,
                bytes: (!sizes_unknown).then_some(bytes),
                has_memory: bytes > 0 || sizes_unknown,
                has_cpus: cpus.iter().any(|cpu| cpu.node == id),
            }
        })
        .collect();
    nodes.sort_by_key(|node| node.id);

    let mut caches: Vec<_> = topology.normal_objects().filter_map(cache).collect();
    caches.sort_by_key(|cache| (cache.level, cache.kind));
    let mut models = topology.normal_objects().filter_map(|o| o.info("CPUModel"));
    Machine {
        model: models
            .next()
            .map(|name| name.to_string_lossy().trim().into()),
        cpus,
        nodes,
        caches,
        distances: distances(topology),
        withheld_cpus: Vec::new(),
        withheld_nodes: Vec::new(),
    }
}

fn os_number(object: &TopologyObject) -> usize {
    object.os_index().unwrap_or(object.logical_index())
}

fn ancestor(object: &TopologyObject, kind: ObjectType) -> Option<&TopologyObject> {
    object.first_ancestor_with_type(kind)
}

fn last_cache(pu: &TopologyObject) -> Option<&TopologyObject> {
    let caches = pu.ancestors();
    caches
        .filter(|object| object.object_type().is_cpu_data_cache())
        .last()
}

/// hwloc attaches HBM and CXL nodes next to a CPU's own node. The kernel gives those higher
/// numbers, so the lowest is the CPU's own.
fn own_node(pu: &TopologyObject) -> Option<&TopologyObject> {
    pu.ancestors().find_map(|object| {
        let nodes = object.memory_children();
        nodes.min_by_key(|node| os_number(node))
    })
}

/// Picks a node number for a CPU whose node is offline or missing from the topology. This is
/// Linux's own number if hwloc has kept it, and is never that of a listed node.
fn missing_node(topology: &Topology, pu: &TopologyObject) -> usize {
    let present = topology.nodeset();
    let kept = pu.complete_nodeset();
    let kept = kept.iter().flat_map(|nodes| nodes.iter_set());
    let mut candidates = kept.map(usize::from).chain(0..);
    candidates.find(|&id| !present.is_set(id)).unwrap_or(0)
}

fn cache(object: &TopologyObject) -> Option<Cache> {
    let ObjectAttributes::Cache(cache) = object.attributes()? else {
        return None;
    };
    Some(Cache {
        level: cache.depth(),
        kind: match cache.cache_type() {
            CacheType::Data => CacheKind::Data,
            CacheType::Instruction => CacheKind::Instruction,
            _ => CacheKind::Unified,
        },
        bytes: cache.size().map(Into::into),
        line_bytes: cache.line_size().map(Into::into),
        ways: match cache.associativity() {
            CacheAssociativity::Ways(ways) => Some(ways.into()),
            _ => None,
        },
        cpus: object
            .cpuset()?
            .iter_set()
            .map(|cpu| CpuId(cpu.into()))
            .collect(),
    })
}

/// Each CPU's kind of core, on a machine that has several. hwloc lists the slowest first.
fn core_kinds(topology: &Topology) -> BTreeMap<usize, String> {
    let kinds: Vec<_> = topology.cpu_kinds().into_iter().flatten().collect();
    let mut names = BTreeMap::new();
    for (rank, kind) in kinds.iter().enumerate() {
        let name = match (kinds.len(), kind.efficiency.map(|_| rank)) {
            (1, _) => continue,
            (2, Some(0)) => "efficiency".to_owned(),
            (2, Some(_)) => "performance".to_owned(),
            _ => format!("kind {rank}"),
        };
        names.extend(kind.cpuset.iter_set().map(|cpu| (cpu.into(), name.clone())));
    }
    names
}

fn distances(topology: &Topology) -> BTreeMap<NodeId, BTreeMap<NodeId, u64>> {
    use hwlocality::object::distance::DistancesKind;
    let latencies = topology.distances_with_type(None, ObjectType::NUMANode);
    let latencies = latencies.unwrap_or_default();
    let mut rows: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
    let matrix = latencies
        .iter()
        .find(|m| m.kind().contains(DistancesKind::MEANS_LATENCY));
    for (pair, distance) in matrix.into_iter().flat_map(|m| m.object_distances()) {
        if let (Some(from), Some(to)) = pair {
            let row = rows.entry(NodeId(os_number(from))).or_default();
            row.insert(NodeId(os_number(to)), distance);
        }
    }
    rows
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chip_is_not_a_node() {
        let machine = machine_from_synthetic("Pack:2  numa:2 l3:1 core:3 pu:2").unwrap();
        assert_eq!(
            machine.summary(),
            "Machine: 2 chips, 4 nodes, 12 cores, 24 CPUs"
        );
        let cpu = machine.cpu(CpuId(19)).unwrap();
        let place = (cpu.core, cpu.chip, cpu.node, cpu.llc);
        assert_eq!(place, (9, ChipId(1), NodeId(3), Some(3)));
    }

    fn object_on(nodes: u8, kind: &str, cpus: u8, more: &str, inside: &str) -> String {
        let sets = format!(r#"cpuset="{cpus:#x}" complete_cpuset="{cpus:#x}""#);
        let nodes = format!(r#"nodeset="{nodes:#x}" complete_nodeset="{nodes:#x}""#);
        format!("<object type=\"{kind}\" {sets} {nodes} {more}>\n{inside}</object>\n")
    }

    #[test]
    fn a_cpu_whose_node_is_missing_is_on_no_other() {
        let index = |id: u8| format!(r#"os_index="{id}""#);
        let chip = |id: u8, nodes: u8, node: &str| {
            let pu = object_on(nodes, "PU", 1 << id, &index(id), "");
            object_on(
                nodes,
                "Package",
                1 << id,
                &index(id),
                &format!("{node}{pu}"),
            )
        };
        let chips = chip(0, 1, &object_on(1, "NUMANode", 1, &index(0), "")) + &chip(1, 0, "");
        let root = object_on(1, "Machine", 3, &index(0), &chips);
        let xml = format!("<topology version=\"2.0\">\n{root}</topology>");
        let machine = machine_from_xml(&xml).unwrap();

        let nodes = machine.cpus.iter().map(|cpu| machine.node_of(cpu));
        assert!(nodes.eq([Some(NodeId(0)), None]));
        let on = |pin: &str| machine.pinned_cpus(&pin.parse().unwrap(), None);
        assert_eq!(on("node0").unwrap(), machine.cpus[..1]);
        assert!(on("node1").is_err());
        assert_eq!(machine.nearest_memory(&machine.cpus[1]), Some(NodeId(0)));
    }

    #[test]
    fn a_name_with_digits_is_not_taken_for_a_huge_description() {
        let error = machine_from_synthetic("epyc-7r13").unwrap_err();
        assert!(error.to_string().contains("not an hwloc"), "{error}");
    }

    #[test]
    fn last_caches_of_different_levels_are_told_apart() {
        let object =
            |kind: &str, cpus, more: &str, inside: &str| object_on(1, kind, cpus, more, inside);
        let l2 = |cpu: u8| {
            let pu = object("PU", 1 << cpu, &format!(r#"os_index="{cpu}""#), "");
            object("L2Cache", 1 << cpu, r#"depth="2""#, &pu)
        };
        let inside = [
            object("NUMANode", 7, r#"os_index="0""#, ""),
            l2(0),
            object("L3Cache", 6, r#"depth="3""#, &(l2(1) + &l2(2))),
        ];
        let root = object("Machine", 7, r#"os_index="0""#, &inside.concat());
        let xml = format!("<topology version=\"2.0\">\n{root}</topology>");
        let cpus = machine_from_xml(&xml).unwrap().cpus;
        assert!(cpus.iter().map(|cpu| cpu.llc).eq([0, 1, 1].map(Some)));
    }

    #[test]
    fn a_machine_without_packages_or_cores_has_one_chip() {
        let machine = machine_from_synthetic("pu:4").unwrap();
        assert_eq!((machine.chips().len(), machine.core_count()), (1, 4));
    }

    #[test]
    fn refuses_a_huge_description_before_building_it() {
        assert_eq!(
            synthetic_cpus("pack:2 [numa(memory=9GB)] l3:3(size=8) 4"),
            24
        );
        assert!(machine_from_synthetic("[numa(memory=9000000)] pu:2(indexes=0,65535)").is_ok());
        let far_apart = "pu:2(indexes=0,4000000000)";
        for huge in ["pack:9999 core:9999 pu:2", "pu:0xffffff", far_apart] {
            let error = machine_from_synthetic(huge).unwrap_err();
            assert!(error.to_string().contains("limit"), "{error}");
        }
    }
}
