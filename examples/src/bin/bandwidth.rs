//! DRAM bandwidth from each chip to each node.

use coretally::{Memory, Pin, Runtime};

const TOTAL_BYTES: usize = 256 << 20;
const CHUNK: usize = 1 << 14;

fn main() -> Result<(), coretally::Error> {
    let runtime = Runtime::pinned()
        .pin(Pin::Scatter)
        .memory(Memory::Interleave);
    let report = runtime.run(|worker| {
        let data = worker.buffer(TOTAL_BYTES / worker.count() / size_of::<u64>(), 1_u64);
        let mut chunks = data.chunks(CHUNK).cycle();
        worker.measure("scan", || {
            let chunk = chunks.next().unwrap_or_default();
            worker.add_bytes(&data, size_of_val(chunk) as u64);
            chunk.iter().sum::<u64>()
        });
    })?;
    println!("{report}\n");

    let scan = report.phase("scan").expect("measured above");
    for chip in scan.chips() {
        println!(
            "chip {chip} GiB/s: {}",
            scan.chip(chip).figure("dram_gib_per_second")
        );
    }
    Ok(())
}
