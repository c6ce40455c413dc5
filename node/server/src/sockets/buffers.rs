//! What one thread's connections take turns to use, which keeps it in the processor's cache.

use bytes::BytesMut;
use roost_store::Position;

/// Further buffers go back to the allocator, and so do larger ones.
const MAX_SPARES: usize = 64;
const MAX_SPARE_BYTES: usize = 128 << 10;

#[derive(Default)]
#[repr(align(128))]
pub struct BufferPool {
    inputs: Vec<BytesMut>,
    outputs: Vec<Vec<u8>>,
    /// The keys of connections that have read in this turn of the event loop, and not yet run.
    pub wanted: Vec<Position>,
}

impl BufferPool {
    pub fn take_input(&mut self) -> BytesMut {
        self.inputs.pop().unwrap_or_default()
    }

    pub fn take_output(&mut self) -> Vec<u8> {
        self.outputs.pop().unwrap_or_default()
    }

    /// The buffer must be empty.
    pub fn return_input(&mut self, input: BytesMut) {
        if self.inputs.len() < MAX_SPARES && input.capacity() <= MAX_SPARE_BYTES {
            self.inputs.push(input);
        }
    }

    /// The buffer must be empty.
    pub fn return_output(&mut self, output: Vec<u8>) {
        if self.outputs.len() < MAX_SPARES && output.capacity() <= MAX_SPARE_BYTES {
            self.outputs.push(output);
        }
    }
}
