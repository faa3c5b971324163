//! The four views, in two steps: an input gives plain, named data, which is then sorted, cut and
//! drawn. The two folders share only plain data, so saved data shows as fresh data does.

mod explained;
pub(crate) mod modelled;

pub(crate) mod gather;
pub(crate) mod show;

pub(crate) use explained::{Explained, FLOPS, Origin, UNDECODED};
pub(crate) use modelled::ModelledRun;
