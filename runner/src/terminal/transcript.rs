//! A terminal's output as plain text, which can steer no terminal.
//!
//! Lines are taken as they are printed, tabs included. From when a program first draws, which is to go back to an earlier
//! line, its text is what leaves the screen at the top, and then what is on it.

use std::collections::VecDeque;
use std::mem::take;

use super::Screen;

/// One escape can stand for 65,535 characters, so this bounds the memory that a step takes.
const STEP: usize = 256;
const LONGEST_UNSETTLED_LINE: usize = 64 << 10;

#[derive(Default)]
pub struct Transcript {
    parser: vte::Parser,
    lines: Lines,
    /// The lines that were both settled and on the screen when the drawing began.
    repeated: VecDeque<String>,
}

#[derive(Default)]
struct Lines {
    settled: String,
    open: String,
    is_at_line_start: bool,
    draws: bool,
}

impl Transcript {
    /// Shows `output` on the screen, and gives `each_step` the text that can no longer change.
    pub fn process(&mut self, screen: &mut Screen, output: &[u8], mut each_step: impl FnMut(&mut Screen, String)) {
        for step in output.chunks(STEP) {
            if !self.lines.draws {
                let had_open_line = !self.lines.open.trim().is_empty();
                self.parser.advance(&mut self.lines, step);
                if self.lines.draws {
                    self.lines = Lines { draws: true, ..Lines::default() };
                    self.repeated = screen.text().lines().map(str::to_owned).collect();
                    self.repeated.truncate(self.repeated.len().saturating_sub(had_open_line.into()));
                }
            }
            screen.process(step);
            let scrolled = screen.take_scrolled();
            if self.lines.draws {
                self.add_scrolled(&scrolled);
            }
            if self.lines.open.len() > LONGEST_UNSETTLED_LINE {
                self.lines.settled += &take(&mut self.lines.open);
            }
            each_step(screen, take(&mut self.lines.settled));
        }
    }

    fn add_scrolled(&mut self, text: &str) {
        for part in text.split_inclusive('\n') {
            self.lines.open += part;
            if part.ends_with('\n') {
                let line = take(&mut self.lines.open);
                if self.repeated.pop_front().is_none_or(|it| it.trim_end() != line.trim_end()) {
                    self.repeated.clear();
                    self.lines.settled += &format!("{}\n", line.trim_end());
                }
            }
        }
    }

    /// The text that follows, as it is now.
    pub fn unsettled(&self, screen: &Screen) -> String {
        if !self.lines.draws {
            return self.lines.open.clone();
        }
        let (text, mut repeated) = (self.lines.open.clone() + &screen.text(), self.repeated.iter());
        let new =
            text.lines().map(str::trim_end).skip_while(|line| repeated.next().is_some_and(|it| it.trim_end() == *line));
        new.flat_map(|line| [line, "\n"]).collect()
    }
}

impl vte::Perform for Lines {
    fn print(&mut self, c: char) {
        if take(&mut self.is_at_line_start) {
            self.open.clear();
        }
        self.open.extend(Some(c).filter(|c| *c == '\t' || !c.is_control()));
    }

    fn execute(&mut self, control: u8) {
        match control {
            b'\n' => self.settled += &(take(&mut self.open) + "\n"),
            b'\r' => self.is_at_line_start = true,
            b'\t' => self.print('\t'),
            0x08 => drop(self.open.pop()),
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, numbers: &vte::Params, marks: &[u8], _: bool, action: char) {
        match (marks, numbers.iter().next().unwrap_or_default(), action) {
            ([], _, 'A' | 'F' | 'H' | 'd' | 'f') | (b"?", [47 | 1049], 'h') => self.draws = true,
            ([], [0 | 1], 'G') => self.is_at_line_start = true,
            ([], _, 'C' | 'G') => self.print(' '),
            ([], _, 'K') if self.is_at_line_start => self.open.clear(),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use hole_compiler::terminal::Size;

    use super::*;

    fn text_of(writes: &[&[u8]]) -> String {
        let (mut screen, mut transcript) = (Screen::new(Size { rows: 4, columns: 10 }), Transcript::default());
        let mut text = String::new();
        writes.iter().for_each(|output| transcript.process(&mut screen, output, |_, settled| text += &settled));
        text + &transcript.unsettled(&screen)
    }

    #[test]
    fn lines_come_as_they_were_printed_and_nothing_that_steers_a_terminal() {
        let cases: [(&[&[u8]], &str); 5] = [
            (&[b"a\tb  \r\n\r\nlonger than the screen\r\nopen"], "a\tb  \n\nlonger than the screen\nopen"),
            (&[b"\x1b[1;3", b"1mr\xc3", b"\xa9d\x1b[m\r", b"\n"], "réd\n"),
            (&[b"10%\r100%\r\nspin\r\x1b[Kx\x08y\r\n"], "100%\ny\n"),
            (&[b"\x1b]52;c;aGk=\x07\x1b]0;title\x1b\\\x1bPq\x1b\\\x07\x0c\x00\x7f\xc2\x9bok"], "ok"),
            (&[b"\xffok"], "\u{fffd}ok"),
        ];
        cases.iter().for_each(|(writes, expected)| assert_eq!(text_of(writes), *expected));
    }

    #[test]
    fn what_is_drawn_comes_once_and_as_it_was_left() {
        let before: &[u8] = b"1\r\n2\r\n3\r\n4\r\n5\r\nwait\r\n";
        assert_eq!(text_of(&[before, b"\x1b[A\x1b[Kdone"]), "1\n2\n3\n4\n5\nwait\ndone\n");
        let more = b"\x1b[A\x1b[Kdone\r\nlonger than the screen\r\n7\r\n8\r\n9\r\n10";
        assert_eq!(text_of(&[before, more]), "1\n2\n3\n4\n5\nwait\ndone\nlonger than the screen\n7\n8\n9\n10\n");
        assert_eq!(text_of(&[b"shell\r\nopen", b"\x1b[?1049h\x1b[2;3Hold\x1b[2;3Hnew"]), "shell\n\n  new\n");
        assert_eq!(text_of(&[b"shell\r\nopen", b"\x1b[?1049hfull\x1b[?1049l end"]), "shell\nopen end\n");
    }
}
