//! What a terminal shows and which modes it is in, so that another can be brought into that state and out of it.

use std::collections::BTreeSet;
use std::mem::{swap, take};
use std::num::NonZero;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use hole_compiler::terminal::{STOPPED, Size};
use itertools::Itertools;
use vt100::capture::{BasicFormattedCaptureRange, BasicFormattedCaptureState, RowContents, basic_formatted_to_plain};

/// Reports of the focus, of the colour scheme and of the size. They are off in a new terminal.
const REPORTS: [u16; 3] = [1004, 2031, 2048];
const MOST_KEYBOARDS: usize = 16;
const MOST_CELLS_ACROSS: u16 = 1000;

pub struct Screen(vt100::Parser<Extras>);

/// What `vt100` leaves to its user.
#[derive(Default)]
struct Extras {
    reports: BTreeSet<u16>,
    /// The stack of flags of kitty's keyboard protocol.
    keyboards: Vec<u16>,
    /// xterm's `modifyOtherKeys`.
    other_keys: u16,
    answers: String,
    has_stopped: bool,
    scrolled: Option<String>,
    capture: BasicFormattedCaptureState,
}

impl Screen {
    pub fn new(size: Size) -> Self {
        Self(vt100::Parser::new_with_callbacks(cells(size.rows), cells(size.columns), 0, Extras::default()))
    }

    pub fn process(&mut self, output: &[u8]) {
        self.0.callbacks_mut().answers.clear();
        self.change(|parser| parser.process(output));
    }

    pub fn resize(&mut self, size: Size) {
        self.change(|parser| {
            erase_wide_characters_across(parser.screen_mut(), cells(size.columns).get());
            parser.set_size(cells(size.rows), cells(size.columns));
        });
    }

    /// A fault in `vt100` costs what is on the screen, and not the agent its terminal.
    fn change(&mut self, act: impl FnOnce(&mut vt100::Parser<Extras>)) {
        static HUSHED: Once = Once::new();
        HUSHED.call_once(|| {
            // An agent could otherwise fill the run log with these.
            let report = panic::take_hook();
            panic::set_hook(Box::new(move |fault| {
                if !fault.location().is_some_and(|place| place.file().contains("vt100")) {
                    report(fault);
                }
            }));
        });
        if panic::catch_unwind(AssertUnwindSafe(|| act(&mut self.0))).is_err() {
            let (old, extras) = self.0.screen_and_callbacks_mut();
            let mut new = vt100::Parser::new_with_callbacks(old.size().0, old.size().1, 0, take(extras));
            new.process(if old.alternate_screen() { b"\x1b[?1049h" } else { b"" });
            new.process(old.input_mode_formatted().as_bytes());
            self.0 = new;
        }
    }

    /// What a terminal would reply to the last output. Some programs do not start without that.
    pub fn answers(&self) -> &str {
        &self.0.callbacks().answers
    }

    /// Whether the command has stopped itself since the last call.
    pub fn take_stop(&mut self) -> bool {
        take(&mut self.0.callbacks_mut().has_stopped)
    }

    /// The text that has left at the top since the last call. None is kept before the first.
    pub(super) fn take_scrolled(&mut self) -> String {
        plain(&self.0.callbacks_mut().scrolled.replace(String::new()).unwrap_or_default())
    }

    /// The text on the screen, which continues `take_scrolled`.
    pub(super) fn text(&self) -> String {
        let (mut text, mut capture) = (String::new(), self.0.callbacks().capture.clone());
        let _ =
            self.0.screen().write_contents_formatted_basic(&mut text, BasicFormattedCaptureRange::Full(&mut capture));
        plain(&text).trim_end().to_owned()
    }

    /// Makes a terminal of this size show the same. What it showed moves into its history.
    pub fn painting(&self) -> String {
        let (screen, extras) = (self.0.screen(), self.0.callbacks());
        let room =
            if screen.alternate_screen() { "\x1b[?1049h".into() } else { "\n".repeat(screen.size().0.get().into()) };
        let reports = extras.reports.iter().map(|mode| format!("\x1b[?{mode}h"));
        let keyboards = extras.keyboards.iter().map(|flags| format!("\x1b[>{flags}u"));
        let other_keys = (extras.other_keys > 0).then(|| format!("\x1b[>4;{}m", extras.other_keys));
        [room, screen.state_formatted()].into_iter().chain(reports).chain(keyboards).chain(other_keys).join("")
    }

    /// Takes a terminal that shows this back to the modes of a new one.
    pub fn undoing(&self) -> String {
        let (screen, extras, fresh) = (self.0.screen(), self.0.callbacks(), vt100::Parser::default());
        let steps = [
            (!extras.keyboards.is_empty(), format!("\x1b[<{}u", extras.keyboards.len())),
            (extras.other_keys > 0, "\x1b[>4m".into()),
            (screen.alternate_screen(), "\x1b[?1049l".into()),
            (screen.hide_cursor(), "\x1b[?25h".into()),
            (screen.attributes_formatted() != fresh.screen().attributes_formatted(), "\x1b[m".into()),
            (true, fresh.screen().input_mode_diff(screen)),
        ];
        let reports = extras.reports.iter().map(|mode| format!("\x1b[?{mode}l"));
        steps.into_iter().filter_map(|(is_due, step)| is_due.then_some(step)).chain(reports).join("")
    }

    /// Moves the cursor to a new line below all that is shown, from wherever on a terminal that began.
    pub fn way_below(&self) -> String {
        let screen = self.0.screen();
        if screen.alternate_screen() {
            return String::new();
        }
        let rows = screen.rows(0, screen.size().1.get()).skip(screen.cursor_position().0.into());
        "\r\n".repeat(rows.positions(|row| !row.trim().is_empty()).last().map_or(0, |last| last + 1))
    }
}

fn cells(count: u16) -> NonZero<u16> {
    NonZero::new(count.clamp(2, MOST_CELLS_ACROSS)).unwrap_or(NonZero::<u16>::MIN)
}

/// `vt100` cannot bear to have one cut in half. The parser is a spare one, since the other may be inside an escape.
fn erase_wide_characters_across(screen: &mut vt100::Screen, edge: u16) {
    let mut spare = vt100::Parser::default();
    swap(screen, spare.screen_mut());
    for _ in ["shown", "other"] {
        let now = spare.screen();
        let cut =
            (0..now.size().0.get()).filter(|row| now.cell(*row, edge).is_some_and(|it| it.is_wide_continuation()));
        let mut steps = cut.map(|row| format!("\x1b[{};{edge}H\x1b[2X", row + 1)).join("");
        if !steps.is_empty() {
            steps += &format!("\x1b[{};{}H", now.cursor_position().0 + 1, now.cursor_position().1 + 1);
        }
        steps += if now.alternate_screen() { "\x1b[?47l" } else { "\x1b[?47h" };
        spare.process(steps.as_bytes());
    }
    swap(screen, spare.screen_mut());
}

fn plain(formatted: &str) -> String {
    basic_formatted_to_plain(formatted).collect()
}

impl vt100::Callbacks for Extras {
    fn unhandled_csi(&mut self, screen: &mut vt100::Screen, mark: Option<u8>, _: Option<u8>, all: &[&[u16]], c: char) {
        let numbers = all.iter().filter_map(|parts| parts.first().copied()).collect_vec();
        let (row, column) = screen.cursor_position();
        match (mark, numbers.as_slice(), c) {
            (None, [6], 'n') => self.answers += &format!("\x1b[{};{}R", row + 1, column + 1),
            (None, [5], 'n') => self.answers += "\x1b[0n",
            (None, [] | [0], 'c') => self.answers += "\x1b[?1;2c",
            (Some(b'?'), modes, 'h') => self.reports.extend(modes.iter().filter(|mode| REPORTS.contains(mode))),
            (Some(b'?'), modes, 'l') => self.reports.retain(|mode| !modes.contains(mode)),
            (Some(b'>'), [flags], 'u') if self.keyboards.len() < MOST_KEYBOARDS => self.keyboards.push(*flags),
            (Some(b'<'), [count], 'u') => {
                self.keyboards.truncate(self.keyboards.len().saturating_sub(usize::from(*count).max(1)))
            }
            (Some(b'>'), [4, level @ ..], 'm') => self.other_keys = level.first().copied().unwrap_or_default(),
            _ => {}
        }
    }

    fn unhandled_osc(&mut self, _: &mut vt100::Screen, parts: &[&[u8]]) {
        self.has_stopped |= parts == [STOPPED.as_bytes()];
    }

    fn on_scroll(&mut self, row: RowContents, is_alternate: bool) {
        if let Some(scrolled) = self.scrolled.as_mut().filter(|_| !is_alternate) {
            let _ = row.write_formatted_basic(scrolled, &mut self.capture);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIZE: Size = Size { rows: 6, columns: 20 };

    fn showing(output: &str) -> Screen {
        let mut screen = Screen::new(SIZE);
        screen.process(output.as_bytes());
        screen
    }

    #[test]
    fn another_terminal_is_brought_into_its_state_and_out_again() {
        let modes = "\x1b[?1049h\x1b[?25l\x1b[?2004;1004h\x1b[?1000h\x1b[>1u\x1b[>5u\x1b[<u\x1b[>4;2m";
        let first = showing(&format!("before{modes}\x1b[3;5H\x1b[31mred"));
        let mut second = showing(&format!("prompt{}", first.painting()));
        assert_eq!(second.painting(), first.painting());
        assert!(first.painting().ends_with("\x1b[?1004h\x1b[>1u\x1b[>4;2m"));

        second.process(first.undoing().as_bytes());
        assert_eq!((second.text(), second.undoing()), ("prompt".into(), String::new()));
    }

    #[test]
    fn questions_are_answered_and_a_stop_is_noticed_once() {
        let mut screen = showing("ab\r\nc\x1b[6n\x1b[c\x1b]7770\x07");
        assert_eq!(screen.answers(), "\x1b[2;2R\x1b[?1;2c");
        assert_eq!([screen.take_stop(), screen.take_stop()], [true, false]);
    }

    #[test]
    fn a_narrower_screen_keeps_all_but_the_character_that_is_cut() {
        let mut screen = showing("abc漢\r\nkept\x1b[?1049hdef漢");
        screen.resize(Size { columns: 4, ..SIZE });
        screen.process(b"\x1b[1;4Hy\x1b[?1049l\x1b[1;4Hx");
        assert_eq!(screen.text(), "abcx\nkept");
    }

    #[test]
    fn no_output_and_no_size_breaks_it() {
        let pieces =
            "漢 é \u{301} ❤\u{fe0f} \t \r \n \x08 \x1b7 \x1b8 \x1bM \x1bc \x1b[?1049h \x1b[?1049l \x1b[?6h \x1b[?47h";
        let (pieces, mut seed) = (pieces.split(' ').collect_vec(), 1_usize);
        let mut below = |limit: usize| {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (seed >> 33) % limit
        };
        let mut screen = Screen::new(SIZE);
        for _ in 0..100_000 {
            match below(20) {
                0 => screen.resize(Size { rows: below(7) as u16, columns: below(7) as u16 }),
                1 => assert!(screen.painting().len() + screen.text().len() + screen.way_below().len() > 0),
                2..8 => {
                    let last = char::from(b"@ABCDEFGHJKLMPSTX`bdr"[below(21)]);
                    screen.process(format!("\x1b[{};{}{last}", below(9), below(9)).as_bytes())
                }
                _ => screen.process(pieces[below(pieces.len())].as_bytes()),
            }
        }
    }
}
