//! Three columns: a label, what it is about, and who asked for it.

use std::fmt::Write;

use anstyle::Style;
use hole_compiler::diagnostic::escape;

use super::{DIM, YELLOW};

/// Where lists wrap. A longer item keeps its line whole, since nothing under review may be cut off.
const TEXT_WIDTH: usize = 64;

pub(super) struct Row {
    pub style: Style,
    pub label: String,
    pub items: Vec<String>,
    /// Already safe to print.
    pub source: String,
    /// Each gets a line below.
    pub remarks: Vec<String>,
}

pub(super) struct Table {
    label_width: usize,
    text_width: usize,
}

impl Table {
    /// Columns wide enough for all of `rows`, so that several sections line up.
    pub fn fitting<'a>(rows: impl IntoIterator<Item = &'a Row>) -> Self {
        let mut table = Table { label_width: 0, text_width: 0 };
        for row in rows {
            table.label_width = table.label_width.max(width(&row.label));
            let first = wrap(&row.items).into_iter().next().filter(|_| !row.source.is_empty());
            let first = first.map(|line| width(&line)).filter(|width| *width <= TEXT_WIDTH + 1);
            table.text_width = table.text_width.max(first.unwrap_or(0));
        }
        table
    }

    pub fn write(&self, out: &mut String, rows: &[Row]) {
        let Table { label_width, text_width } = *self;
        for Row { style, label, items, source, remarks } in rows {
            let mut lines = wrap(items).into_iter();
            let first = lines.next().unwrap_or_default();
            let _ = write!(out, "  {style}{label:label_width$}{style:#}  ");
            let _ = match source.as_str() {
                "" => writeln!(out, "{first}"),
                source => writeln!(out, "{first:text_width$}  {DIM}{}{DIM:#}", source),
            };
            for line in lines {
                let _ = writeln!(out, "  {:label_width$}  {line}", "");
            }
            for remark in remarks {
                let _ = writeln!(out, "  {:label_width$}  {YELLOW}{}{YELLOW:#}", "", escape(remark));
            }
        }
    }
}

fn width(text: &str) -> usize {
    text.chars().count()
}

fn wrap(items: &[String]) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for item in items.iter().map(|item| escape(item)) {
        match lines.last_mut() {
            Some(line) if width(line) + 2 + width(&item) <= TEXT_WIDTH => line.extend([", ", &item]),
            Some(line) => {
                line.push(',');
                lines.push(item.to_string());
            }
            None => lines.push(item.to_string()),
        }
    }
    lines
}
