//! Events that the kernel counts for every thread, with no privilege and no descriptor.

/// An event that `getrusage` reports.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Usage {
    PageFaults,
    MinorFaults,
    MajorFaults,
    ContextSwitches,
}

impl Usage {
    /// The calling thread's count so far.
    pub(crate) fn read(self) -> u64 {
        // SAFETY: zeroes are a valid `rusage`, and the call writes nothing else.
        let usage = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
            usage
        };
        (match self {
            Self::PageFaults => usage.ru_minflt + usage.ru_majflt,
            Self::MinorFaults => usage.ru_minflt,
            Self::MajorFaults => usage.ru_majflt,
            Self::ContextSwitches => usage.ru_nvcsw + usage.ru_nivcsw,
        }) as u64
    }
}
