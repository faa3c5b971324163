//! How much memory is left, on a node and in the process's control group.

use std::fs;
use std::path::Path;

use super::NodeId;

/// A node's memory that is not in use.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct NodeRoom {
    pub(crate) free: u64,
    /// The free bytes plus the caches that the kernel would drop.
    pub(crate) available: u64,
}

/// The bytes that could be had on a node now, within the control group's limit.
pub fn available_bytes(node: NodeId) -> Option<u64> {
    let on_node = on_node(node).map(|room| room.available);
    on_node.into_iter().chain(in_control_group()).min()
}

pub(crate) fn on_node(node: NodeId) -> Option<NodeRoom> {
    let meminfo = fs::read_to_string(format!("/sys/devices/system/node/node{node}/meminfo"));
    // A kernel without NUMA has no node folders; hwloc then shows one node 0.
    let has_numa = || Path::new("/sys/devices/system/node").exists();
    match meminfo {
        Ok(meminfo) => node_room(&meminfo),
        Err(_) if has_numa() => None,
        Err(_) => node_room(&fs::read_to_string("/proc/meminfo").ok()?),
    }
}

fn node_room(meminfo: &str) -> Option<NodeRoom> {
    let bytes = |key| Some(value_after(meminfo, key)? * 1024);
    let free = bytes("MemFree:")?;
    let caches = ["Active(file):", "Inactive(file):", "SReclaimable:"];
    Some(NodeRoom {
        free,
        available: free + caches.into_iter().filter_map(bytes).sum::<u64>(),
    })
}

/// The bytes left under the tightest cgroup v2 limit on this process, if it has one.
pub(crate) fn in_control_group() -> Option<u64> {
    let groups = fs::read_to_string("/proc/self/cgroup").ok()?;
    let group = groups.lines().find_map(|line| line.strip_prefix("0::/"))?;
    let left_in = |group: &Path| {
        let read = |file| fs::read_to_string(Path::new("/sys/fs/cgroup").join(group).join(file));
        let limit: u64 = read("memory.max").ok()?.trim().parse().ok()?;
        let used = value_after(&read("memory.stat").ok()?, "anon")?;
        Some(limit.saturating_sub(used))
    };
    Path::new(group).ancestors().filter_map(left_in).min()
}

fn value_after(text: &str, key: &str) -> Option<u64> {
    let mut words = text.split_whitespace().skip_while(|&word| word != key);
    words.nth(1)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn file_caches_count_as_available() {
        let meminfo = "Node 8 MemTotal: 900 kB\nNode 8 MemFree: 100 kB\n\
                       Node 8 Active(anon): 500 kB\nNode 8 Inactive(file): 20 kB\n";
        let room = node_room(meminfo).unwrap();
        assert_eq!((room.free, room.available), (100 << 10, 120 << 10));
    }
}
