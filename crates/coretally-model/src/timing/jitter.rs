//! Seeded noise. Without it, threads fall into lock step.

use super::Time;

#[derive(Debug)]
pub(super) struct Jitter(u64);

impl Jitter {
    pub(super) fn new(seed: u64) -> Self {
        Self(seed)
    }

    /// A random time from 75% to 125% of `cost`.
    pub(super) fn vary(&mut self, cost: Time) -> Time {
        cost.scaled(192 + self.below(129))
    }

    /// A random time that is less than `whole`.
    pub(super) fn part_of(&mut self, whole: Time) -> Time {
        whole.scaled(self.below(256))
    }

    fn below(&mut self, limit: u64) -> u64 {
        // Knuth's 64-bit linear congruential generator. Only its top bits are random enough.
        self.0 = self
            .0
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        ((self.0 >> 32) * limit) >> 32
    }
}
