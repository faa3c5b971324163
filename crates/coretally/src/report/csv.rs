//! Tables as CSV.

use std::borrow::Cow;

use super::page::{Table, printable};

impl Table {
    /// The table as CSV, in which no cell is a formula to a spreadsheet.
    pub fn to_csv(&self) -> String {
        let mut writer = csv::Writer::from_writer(Vec::new());
        for row in [&self.header].into_iter().chain(&self.rows) {
            let cells = (0..self.header.len()).map(|at| row.get(at).map_or("", String::as_str));
            // Rows of one length can always be written to memory.
            let _ = writer.write_record(cells.map(|cell| inert(cell).into_owned()));
        }
        String::from_utf8_lossy(&writer.into_inner().unwrap_or_default()).into_owned()
    }
}

/// A spreadsheet takes a cell that starts with an apostrophe as text.
fn inert(cell: &str) -> Cow<'_, str> {
    let cell = printable(cell);
    let is_number = cell.parse().is_ok_and(f64::is_finite);
    match cell.trim_start().starts_with(['=', '+', '-', '@']) && !is_number {
        true => format!("'{cell}").into(),
        false => cell,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formulas_become_text_and_numbers_stay_numbers() {
        let mut table = Table::new(["=a", "b", "c"]);
        table.row(["-1.5", "-1+1", " @sum(a,b)"]);
        table.row(["\t=1", "+inf"]);
        assert_eq!(
            table.to_csv(),
            "'=a,b,c\n-1.5,'-1+1,\"' @sum(a,b)\"\n\\t=1,'+inf,\n"
        );
    }
}
