//! `cugate top`: what the arbiter is doing, live.

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use cugate_core::status::{GpuStatus, State};
use cugate_core::{Nanos, text, units};
use cugate_ipc::control;
use cugate_ipc::message::Status;
use cugate_ipc::runtime::Runtime;
use ratatui::Frame;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};
use ratatui::layout::{Constraint, Layout};
use ratatui::style::{Color, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{Paragraph, Wrap};

use crate::view::{self, COLUMNS, Row};

const LOG_LINES: usize = 5;
const NAME: usize = 1;
const NAME_WIDTH: usize = 24;
const GAP: usize = 2;
const SHORTEST_INTERVAL: Duration = Duration::from_millis(50);

/// Watch the GPUs, their policies and their jobs
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  cugate top --interval 200ms\n\nKeys: q quits; the arrows, Page Up and Page Down scroll"
)]
pub struct Args {
    /// The time between updates
    #[arg(long, value_parser = units::duration, default_value = "1s")]
    interval: Nanos,
}

/// What the arbiter said, or why it said nothing.
type Answer = Result<Status, String>;

enum Input {
    Answer(Box<Answer>),
    Terminal(io::Result<Event>),
}

pub fn run(args: Args) -> Result<ExitCode> {
    ensure!(io::stdout().is_terminal(), "`cugate top` needs a terminal; use `cugate status` in a pipe or a script");
    let runtime = Runtime::from_environment();
    let mut terminal = ratatui::try_init()?;
    let (keys, inputs) = mpsc::channel();
    let answers = keys.clone();
    // Keys and statuses each have a thread, so that the keys work while a stopped arbiter keeps us waiting.
    thread::spawn(move || while keys.send(Input::Terminal(event::read())).is_ok() {});
    thread::spawn(move || {
        while answers.send(Input::Answer(control::status(&runtime).map_err(|error| error.to_string()).into())).is_ok() {
            thread::sleep(Duration::from_nanos(args.interval).max(SHORTEST_INTERVAL));
        }
    });

    let mut screen = Screen { answer: Err("asking the arbiter".into()), scroll: 0 };
    let mut show = || loop {
        let page = terminal.draw(|frame| screen.draw(frame))?.area.height / 2;
        match inputs.recv()? {
            Input::Answer(answer) => screen.answer = *answer,
            Input::Terminal(event) => {
                let Event::Key(key) = event? else { continue };
                screen.scroll = match key.code {
                    KeyCode::Char('q' | 'Q') | KeyCode::Esc => return Ok(ExitCode::SUCCESS),
                    KeyCode::Char('c') if key.modifiers == KeyModifiers::CONTROL => return Ok(ExitCode::SUCCESS),
                    KeyCode::Up | KeyCode::Char('k') => screen.scroll.saturating_sub(1),
                    KeyCode::Down | KeyCode::Char('j') => screen.scroll.saturating_add(1),
                    KeyCode::PageUp => screen.scroll.saturating_sub(page),
                    KeyCode::PageDown => screen.scroll.saturating_add(page),
                    _ => screen.scroll,
                };
            }
        }
    };
    let result = show();
    ratatui::restore();
    result
}

struct Screen {
    answer: Answer,
    scroll: u16,
}

impl Screen {
    fn draw(&mut self, frame: &mut Frame) {
        let [body, footer] = Layout::vertical([Constraint::Fill(1), Constraint::Length(1)]).areas(frame.area());
        frame.render_widget(Line::from("q quit  ↑↓ scroll").dim(), footer);
        let paragraph = match &self.answer {
            Err(why) => Paragraph::new(text::line(why)).wrap(Wrap { trim: false }),
            Ok(status) => {
                let mut lines = vec![Line::from(view::arbiter(status))];
                lines.extend(status.gpus.iter().flat_map(|gpu| gpu_lines(gpu, body.width.into())));
                let hidden = lines.len().saturating_sub(body.height.into());
                self.scroll = self.scroll.min(hidden.try_into().unwrap_or(u16::MAX));
                Paragraph::new(lines).scroll((self.scroll, 0))
            }
        };
        frame.render_widget(paragraph, body);
    }
}

fn gpu_lines(gpu: &GpuStatus, width: usize) -> Vec<Line<'static>> {
    let policy = &gpu.policy;
    let health = if policy.ejected { Color::Red } else { Color::Reset };
    let mut lines = vec![Line::default(), Line::from(view::device(gpu)).bold()];
    lines.extend(view::policy(policy).into_iter().map(|line| Line::from(line).fg(health)));
    lines.extend(policy.last_fault.iter().map(|fault| Line::from(format!("fault     {}", text::line(fault))).red()));
    lines.extend(table(&view::rows(gpu), width));
    lines.extend(view::tenants(gpu).chain(view::swapping(gpu)).map(Line::from));
    let log = &policy.log[policy.log.len().saturating_sub(LOG_LINES)..];
    lines.extend(log.iter().map(|line| Line::from(format!("log       {}", text::line(line))).dim()));
    lines
}

/// The most important columns that fit.
fn table(rows: &[Row], width: usize) -> Vec<Line<'static>> {
    let needed = |at: usize| rows.iter().map(|row| width_of(&row.cells[at])).fold(COLUMNS[at].title.len(), usize::max);
    let mut widths: Vec<_> = (0..COLUMNS.len()).map(needed).collect();
    widths[NAME] = widths[NAME].min(NAME_WIDTH).min(width / 3);
    let mut shown: Vec<_> = (0..COLUMNS.len()).collect();
    shown.sort_by_key(|&at| COLUMNS[at].rank);
    while shown.iter().map(|&at| widths[at] + GAP).sum::<usize>() > width + GAP {
        shown.pop();
    }
    shown.sort();

    let line = |cells: [&str; COLUMNS.len()]| {
        let fitted: Vec<_> = shown.iter().map(|&at| fit(cells[at], widths[at], COLUMNS[at].numeric)).collect();
        Line::from(fitted.join(&" ".repeat(GAP)))
    };
    let colour = |state| match state {
        State::Idle => Color::Reset,
        State::Running => Color::Green,
        State::Waiting => Color::Yellow,
        State::Exempt => Color::Red,
    };
    let mut lines = vec![line(COLUMNS.map(|column| column.title)).reversed()];
    lines.extend(rows.iter().map(|row| line(row.cells.each_ref().map(String::as_str)).fg(colour(row.state))));
    lines
}

fn width_of(text: &str) -> usize {
    Line::from(text).width()
}

/// Cuts or pads the text to exactly this many cells of the terminal.
fn fit(text: &str, width: usize, right: bool) -> String {
    let mut text = text::clip(text, 4 * (width + 1)).to_string();
    if width_of(&text) > width {
        while text.pop().is_some() && width_of(&text) >= width {}
        text.push('…');
    }
    let padding = " ".repeat(width.saturating_sub(width_of(&text)));
    if right { padding + &text } else { text + &padding }
}

#[cfg(test)]
mod tests {
    use ratatui::Terminal;
    use ratatui::backend::TestBackend;

    use super::*;

    fn drawn(width: u16, height: u16, scroll: u16) -> String {
        let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
        terminal.draw(|frame| Screen { answer: Ok(view::example()), scroll }.draw(frame)).unwrap();
        terminal.backend().to_string()
    }

    #[test]
    fn a_narrow_terminal_keeps_name_share_and_state() {
        assert!(COLUMNS.iter().all(|column| drawn(160, 24, 0).contains(column.title)));
        assert!(drawn(400, 24, 0).contains("3.0 GiB off it"));
        let narrow = drawn(30, 24, 0);
        assert!(["train", "50.0%", "running"].iter().all(|part| narrow.contains(part)), "{narrow}");
        assert!(!narrow.contains("WEIGHT") && !narrow.contains('\x1b'), "{narrow}");
    }

    #[test]
    fn any_size_scrolls_to_the_last_line_and_no_further() {
        for (width, height) in [(1, 0), (1, 1), (2, 3), (40, 2), (40, 5), (200, 60)] {
            assert_eq!(drawn(width, height, u16::MAX).contains("the latest line"), width >= 40);
        }
    }
}
