//! `coretally calibrate`

use std::time::Duration;

use anyhow::Result;
use coretally_core::units;

use crate::calibration;
use crate::documents::calibration::Calibration;
use crate::model::host;
use crate::output::{Output, tell};

#[derive(clap::Args)]
pub(crate) struct Calibrate {
    /// The size of the data that is read from memory, such as 1GiB [default: much larger than the
    /// caches]
    #[arg(long, value_parser = units::parse_size)]
    size: Option<u64>,
    /// How long each measurement lasts, such as 50ms or 1s [default: 200ms]
    #[arg(long, value_parser = units::parse_duration)]
    duration: Option<Duration>,
}

impl Calibrate {
    pub(super) fn run(self, output: &Output) -> Result<()> {
        let output = &output.json_by_default();
        output.check_format::<Calibration>()?;
        let duration = self.duration.unwrap_or(calibration::DURATION);
        let calibration = calibration::measure(duration, self.size)?;
        // With other settings, the costs could be wrong for the models that follow.
        if self.size.is_none() && duration >= calibration::DURATION {
            host::keep(&calibration);
        }
        output.emit_with_summary(&calibration)?;
        if output.is_text_on_stdout() {
            tell(
                "note",
                "add -o FILE to save this machine, for `coretally model --machine FILE`",
            );
        }
        Ok(())
    }
}
