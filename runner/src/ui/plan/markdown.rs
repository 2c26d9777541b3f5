//! Changes as a pull request comment. A project's text only ever appears as code, where it cannot format anything.

use hole_compiler::diagnostic::escape;
use hole_compiler::review::diff::{Diff, Effect, FileChange};
use hole_compiler::review::policy::Breach;
use itertools::Itertools;

use super::{breach_words, change_words, effect_words, escape_line, origin_words};

pub fn changes(diff: &Diff) -> String {
    if diff.is_empty() {
        return String::new();
    }
    let rows = diff.changes.iter().map(|change| {
        let (sign, words) = change_words(change);
        let effect = effect_words(change.effect).1;
        let effect = if change.effect == Effect::Wider { format!("**{effect}**") } else { effect.to_owned() };
        let statement = change.statement();
        let cells = [statement.kind.about().setting, &format!("{sign} {words}"), &origin_words(statement)];
        let [setting, words, place] = cells.map(cell);
        let remarks: String = change.remarks().iter().map(|remark| format!("<br>{}", cell(remark))).collect();
        format!("| {effect} | {setting} | {words}{remarks} | {place} |\n")
    });
    format!("| Effect | Setting | Change | Where |\n|---|---|---|---|\n{}\n", rows.format(""))
}

pub fn breaches(breaches: &[Breach]) -> String {
    let rows = breaches.iter().map(|breach| {
        let ((sign, words), setting) = (breach_words(breach), breach.change.statement().kind.about().setting);
        let place = breach.change.after.as_ref().map(origin_words).unwrap_or_default();
        let remarks = breach.remarks().iter().map(|remark| cell(remark)).join("<br>");
        format!("| {} | {sign} {} | {} | {remarks} |\n", cell(setting), cell(&words), cell(&place))
    });
    format!("| Setting | The sandbox | Where | Policy |\n|---|---|---|---|\n{}\n", rows.format(""))
}

/// The text diffs, folded away.
pub fn files(files: &[FileChange]) -> String {
    if files.is_empty() {
        return String::new();
    }
    let text = files.iter().flat_map(|file| file.text.split_terminator('\n')).map(escape_line).join("\n");
    let fence = backticks(&text, 3);
    format!("<details><summary>Files</summary>\n\n{fence}diff\n{text}\n{fence}\n\n</details>\n\n")
}

pub fn code(text: &str) -> String {
    let text = escape(text);
    let quote = backticks(&text, 1);
    let space = if text.contains('`') { " " } else { "" };
    format!("{quote}{space}{text}{space}{quote}")
}

fn cell(text: &str) -> String {
    // A backslash of the text's own would cancel the one that keeps its pipe from ending the cell.
    if text.is_empty() { String::new() } else { code(text).replace("\\|", "\\ |").replace('|', "\\|") }
}

/// A run of backticks longer than any in `text`.
fn backticks(text: &str, at_least: usize) -> String {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(at_least.max(longest + 1))
}
