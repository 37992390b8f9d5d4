//! Tables for a terminal.

use comfy_table::{CellAlignment, Table, presets};
use cugate_core::text;

/// Columns for whose index `is_figure` holds are aligned to the right. Every cell is made safe to print.
pub fn render(
    header: &[&str],
    is_figure: impl Fn(usize) -> bool,
    rows: impl IntoIterator<Item: IntoIterator<Item = String>>,
) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).add_row_if(|_, _| !header.is_empty(), header);
    table.add_rows(rows.into_iter().map(|row| row.into_iter().map(|cell| text::line(&cell))));
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        column.set_cell_alignment(if is_figure(index) { CellAlignment::Right } else { CellAlignment::Left });
    }
    table.trim_fmt()
}
