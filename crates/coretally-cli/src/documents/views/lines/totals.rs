//! The totals of false and true sharing, in a timer's samples or in a model's reloads.

use coretally_core::units::{count, counted};
use coretally_model::views::lines::{Group, LinesReport, Reloads, TimerSamples};

use crate::documents::views::cells::share_of;

/// With fewer samples of threads that ran together, finding nothing proves nothing.
const ENOUGH_SAMPLES: u64 = 200;
/// A group is minor if it has less than one in this many of all samples, or of the reloads of its
/// kind.
const MINOR_BELOW_ONE_IN: u64 = 100;

#[derive(Clone, Copy)]
pub(crate) enum Totals {
    Samples(TimerSamples),
    Reloads {
        all: Reloads,
        start_up_transfers: u64,
        /// The most that a thread waited for transfers, as a share of the busiest thread's cycles.
        waiting: Option<f64>,
    },
}

impl From<TimerSamples> for Totals {
    fn from(samples: TimerSamples) -> Self {
        Self::Samples(samples)
    }
}

impl Totals {
    /// `None` for a recording, in which only some lines are judged.
    pub(super) fn of(report: &LinesReport) -> Option<Self> {
        let summary = &report.summary;
        let modelled = summary
            .start_up_transfers
            .map(|start_up_transfers| Self::Reloads {
                all: report.reloads(),
                start_up_transfers,
                waiting: None,
            });
        summary.samples.map(Self::Samples).or(modelled)
    }

    pub(super) fn stands_out(self, group: &Group) -> bool {
        match self {
            Self::Samples(samples) => group.contention() > samples.all / MINOR_BELOW_ONE_IN,
            Self::Reloads {
                all,
                start_up_transfers: least,
                ..
            } => {
                let is_major = |own: u64, all: u64| own >= least.max(all / MINOR_BELOW_ONE_IN);
                group.transfers() >= least
                    && (is_major(group.false_sharing, all.false_sharing)
                        || is_major(group.contention(), all.true_sharing))
            }
        }
    }

    /// A number of samples or reloads.
    pub(super) fn amount(self, number: u64) -> String {
        match self {
            Self::Samples(samples) => share_of(number, samples.all),
            Self::Reloads { .. } => counted(number as usize, "reload"),
        }
    }

    pub(super) fn sentence(self, stands_out: bool) -> String {
        match self {
            Self::Samples(samples) => of_samples(samples),
            Self::Reloads { all, waiting, .. } => format!(
                "False sharing: {}. True sharing: {}. {}",
                self.amount(all.false_sharing),
                self.amount(all.true_sharing),
                match stands_out {
                    true => format!(
                        "A CPU reloads a cache line after another CPU has written to it.{}",
                        waiting.map(cost).unwrap_or_default()
                    ),
                    false => "None stands out from what starting the threads causes.".into(),
                }
            ),
        }
    }
}

fn cost(waiting: f64) -> String {
    let percent = 100.0 * waiting;
    if percent < 1.0 {
        " No thread waited for such lines for even 1% of the time, so padding would gain little."
            .into()
    } else {
        format!(" One thread waited for such lines for {percent:.0}% of the time.")
    }
}

fn of_samples(samples: TimerSamples) -> String {
    let TimerSamples {
        all,
        concurrent,
        undecided,
        true_sharing,
        false_sharing,
    } = samples;
    let found = true_sharing.saturating_add(false_sharing);
    if concurrent < ENOUGH_SAMPLES && found <= all / MINOR_BELOW_ONE_IN {
        return format!(
            "Too short to tell: {} of {} samples were taken while two threads of a process ran at \
             once, in code that can be decoded, and it takes {ENOUGH_SAMPLES}. Run it for longer, with several threads and a \
             free CPU for each.",
            count(concurrent),
            count(all)
        );
    }
    let is_doubtful = concurrent < ENOUGH_SAMPLES || undecided > all / MINOR_BELOW_ONE_IN;
    let share = |samples| match samples {
        0 if is_doubtful => "too short to tell".into(),
        0 => "none seen".into(),
        _ => share_of(samples, all),
    };
    let mut text = format!(
        "False sharing: {}. True sharing: {}.",
        share(false_sharing),
        share(true_sharing)
    );
    if concurrent < all / 2 {
        text += &format!(
            " Only {} could be judged, so the real shares may be much larger. Judging a sample \
             takes another thread that is running, and code that can be decoded.",
            share_of(concurrent, all)
        );
    }
    text
}
