//! Columns of text.

use console::{Alignment, measure_text_width, pad_str, style};

/// Cells of plain text, which each format lays out in its own way.
#[derive(serde::Serialize)]
pub struct Table {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
    /// This many columns are aligned left, and the others right.
    pub left: usize,
}

impl Table {
    pub fn new(header: &[&str], rows: impl Iterator<Item = Vec<String>>, left: usize) -> Self {
        Self { header: header.iter().map(|title| title.to_string()).collect(), rows: rows.collect(), left }
    }

    /// For a terminal. A table without rows has no lines.
    pub fn lines(&self) -> Vec<String> {
        let header: Vec<_> = self.header.iter().map(String::as_str).collect();
        if self.rows.is_empty() { Vec::new() } else { lines(&header, &self.rows, self.left) }
    }
}

/// Lines of a table, indented by two. The first `left` columns are aligned left, and the others right.
pub fn lines(header: &[&str], rows: &[Vec<String>], left: usize) -> Vec<String> {
    let header: Vec<String> = header.iter().map(|title| title.to_string()).collect();
    let all = || std::iter::once(&header).chain(rows);
    let width =
        |column: usize| all().filter_map(|row| row.get(column)).map(|cell| measure_text_width(cell)).max().unwrap_or(0);
    let widths: Vec<_> = (0..header.len()).map(width).collect();
    let line = |row: &Vec<String>| {
        let pad = |(column, cell): (usize, &String)| {
            pad_str(cell, widths[column], if column < left { Alignment::Left } else { Alignment::Right }, None)
                .into_owned()
        };
        format!("  {}", row.iter().enumerate().map(pad).collect::<Vec<_>>().join("  ").trim_end())
    };
    all().enumerate().map(|(at, row)| if at == 0 { style(line(row)).dim().to_string() } else { line(row) }).collect()
}
