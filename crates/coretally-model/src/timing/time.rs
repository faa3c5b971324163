//! Virtual time.

use std::ops::{Add, AddAssign, Mul, Sub};

/// Cheap steps cost less than a cycle, so time is kept in fractions of one.
const TICKS_PER_CYCLE: u64 = 16;

/// A moment or a span of virtual time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(u64);

impl Time {
    /// No time, or the start of a run.
    pub const ZERO: Self = Self(0);
    /// The shortest span.
    pub(super) const LEAST: Self = Self(1);
    /// Later than any clock gets, and small enough to add to.
    pub const NEVER: Self = Self(u64::MAX / 4);

    /// This many cycles, up to [`Self::NEVER`].
    pub const fn from_cycles(cycles: f64) -> Self {
        let ticks = (cycles * TICKS_PER_CYCLE as f64) as u64;
        Self(if ticks < Self::NEVER.0 {
            ticks
        } else {
            Self::NEVER.0
        })
    }

    /// Its whole cycles.
    pub fn cycles(self) -> u64 {
        self.0 / TICKS_PER_CYCLE
    }

    /// This many 256ths of it.
    pub(super) fn scaled(self, share: u64) -> Self {
        Self(self.0 * share / 256)
    }

    pub(super) fn times(self, factor: f64) -> Self {
        Self((self.0 as f64 * factor) as u64)
    }
}

impl Add for Time {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl AddAssign for Time {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        self.0 += other.0;
    }
}

impl Mul<u64> for Time {
    type Output = Self;

    #[inline(always)]
    fn mul(self, times: u64) -> Self {
        Self(self.0 * times)
    }
}

/// Saturates at zero.
impl Sub for Time {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}
