use coretally::Comparison;
use coretally::internal::Page;

use crate::output::Document;

impl Document for Comparison {
    fn page(&self) -> Page {
        Comparison::page(self)
    }

    fn warnings(&self) -> &[String] {
        Comparison::warnings(self)
    }
}
