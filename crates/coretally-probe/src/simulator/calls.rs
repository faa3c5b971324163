//! The running thread's basic blocks, calls and allocations.

use super::Simulator;
use super::thread::Frame;

impl Simulator {
    /// Handles a basic block that the hook has already counted. Returns whether the thread must
    /// pause.
    #[inline(always)]
    pub(crate) fn enter_block(&mut self, number: u32, pc: u64) -> bool {
        if let Some(profile) = &mut self.profile {
            profile.enter_block(&mut self.current.position, number, pc, self.delays.block);
        }
        if !self.grant_blocks() {
            return false;
        }
        if !self.is_skipping() {
            self.start_burst();
        }
        self.is_turn_over()
    }

    #[inline(always)]
    pub(crate) fn enter_function(&mut self, pc: u64, called_at: u64, sp: u64, bp: u64) {
        // A `longjmp` leaves functions without calling their exit hooks.
        while self
            .current
            .frames
            .last()
            .is_some_and(|frame| frame.sp <= sp)
        {
            self.leave_function();
        }
        let callers_position = self.current.position;
        self.current.pc = pc;
        self.current.frames.push(Frame {
            pc,
            called_at,
            sp,
            bp,
            callers_position,
        });
        if let Some(profile) = &mut self.profile {
            profile.call(&mut self.current.position, called_at, pc);
        }
        if let Some(padding) = &mut self.watch.padding {
            padding.entered(pc, sp);
        }
    }

    #[inline(always)]
    pub(crate) fn leave_function(&mut self) {
        if let Some(frame) = self.current.frames.pop() {
            self.current.position = frame.callers_position;
            self.current.pc = frame.called_at;
            if let Some(padding) = &mut self.watch.padding {
                padding.released(frame.sp);
            }
        }
    }

    /// Records that the code at `pc` has allocated memory.
    pub(crate) fn allocated(&mut self, address: u64, size: u64, pc: u64) {
        let mut calls = self.current.calls();
        calls.rotate_right(1);
        calls[0] = pc;
        if let Some(padding) = &mut self.watch.padding {
            padding.allocated(address, size, &calls);
        }
        self.allocations.add(address, size, calls);
        self.work(self.delays.library_call);
    }

    /// Forgets an allocation, and returns the size that was asked for.
    pub(crate) fn freed(&mut self, address: u64) -> Option<u64> {
        self.work(self.delays.library_call);
        if let Some(padding) = &mut self.watch.padding {
            padding.released(address);
        }
        self.allocations.remove(address)
    }
}
