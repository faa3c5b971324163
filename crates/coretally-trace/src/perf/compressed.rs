//! Unpacks what `perf record -z` writes: one zstd frame that is never ended, cut into records
//! with no regard for its blocks or for the records inside.

use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

/// Real samples shrink by tens. A smaller input than `LEAST_INPUT` counts as that.
pub(super) const MAX_EXPANSION: u64 = 1024;
const LEAST_INPUT: u64 = 64 << 10;

const MAX_FRAME_HEADER_SIZE: usize = 18;
const BLOCK_HEADER_SIZE: usize = 3;
const REPEATED_BYTE_BLOCK: u32 = 1;
/// An empty last block. The decoder holds back a window of output until it has seen one.
const LAST_BLOCK: [u8; BLOCK_HEADER_SIZE] = [1, 0, 0];

/// The methods give `None` for damaged data.
#[derive(Default)]
pub(super) struct Unpacker {
    decoder: Option<FrameDecoder>,
    packed: Vec<u8>,
    /// The output so far. The caller takes from it what it has used.
    pub(super) plain: Vec<u8>,
    bytes_in: u64,
    bytes_out: u64,
}

impl Unpacker {
    pub(super) fn push(&mut self, bytes: &[u8]) {
        self.packed.extend_from_slice(bytes);
        self.bytes_in += bytes.len() as u64;
    }

    pub(super) fn expands_too_far(&self) -> bool {
        self.bytes_out / MAX_EXPANSION > self.bytes_in.max(LEAST_INPUT)
    }

    /// Ends the frame, and says whether no block was left half.
    pub(super) fn end(&mut self) -> bool {
        let whole = self.packed.is_empty();
        self.packed = LAST_BLOCK.into();
        whole
    }

    /// Unpacks one block, which bounds the output, and says whether there was a whole one.
    pub(super) fn next_block(&mut self) -> Option<bool> {
        let mut packed = &self.packed[..];
        let decoder = match &mut self.decoder {
            Some(decoder) => decoder,
            None if packed.len() < MAX_FRAME_HEADER_SIZE => return Some(false),
            None => {
                let mut decoder = FrameDecoder::new();
                decoder.init(&mut packed).ok()?;
                self.decoder.insert(decoder)
            }
        };
        let whole = block_size(packed).is_some_and(|size| size <= packed.len());
        if whole {
            let one = BlockDecodingStrategy::UptoBlocks(1);
            let finished = decoder.decode_blocks(&mut packed, one).ok()?;
            let output = decoder.collect().unwrap_or_default();
            self.bytes_out += output.len() as u64;
            self.plain.extend(output);
            if finished {
                self.decoder = None;
            }
        }
        let used = self.packed.len() - packed.len();
        self.packed.drain(..used);
        Some(whole)
    }
}

fn block_size(packed: &[u8]) -> Option<usize> {
    let &[a, b, c] = packed.first_chunk()?;
    let header = u32::from_le_bytes([a, b, c, 0]);
    let is_repeated = header >> 1 & 3 == REPEATED_BYTE_BLOCK;
    Some(BLOCK_HEADER_SIZE + if is_repeated { 1 } else { header as usize >> 3 })
}
