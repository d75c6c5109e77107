//! Writes to stderr on a thread of its own. A paused terminal or a full pipe then holds up nothing
//! that watches a time bound or a signal.

use std::collections::VecDeque;
use std::io::{self, IsTerminal, Write};
use std::sync::{Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use hrr_pipe_supervise::interrupt;
use indicatif::{ProgressBar, ProgressStyle};

/// How long a caller waits for its output, so that it stays in order with stdout's.
const PATIENCE: Duration = Duration::from_millis(500);
/// How long [`flush`] waits for a pipe that nobody reads. A terminal has someone to resume it.
const PIPE_PATIENCE: Duration = Duration::from_secs(5);
const REDRAW: Duration = Duration::from_millis(100);
/// Beyond so many unwritten bytes, the oldest lines are dropped.
const BACKLOG: usize = 16 << 20;

/// A progress bar, which is shown only on a terminal.
#[derive(Clone, Default)]
pub struct Bar {
    /// As indicatif takes it.
    pub template: &'static str,
    pub done: u64,
    pub total: u64,
    pub message: String,
}

struct Queue {
    lines: VecDeque<String>,
    bytes: usize,
    bar: Option<Bar>,
    /// There is output that is not written yet.
    is_busy: bool,
    /// A caller has given up waiting for it, so others do not wait either.
    is_stuck: bool,
}

static QUEUE: Mutex<Queue> = Mutex::new(Queue {
    lines: VecDeque::new(),
    bytes: 0,
    bar: None,
    is_busy: false,
    is_stuck: false,
});
static CHANGED: Condvar = Condvar::new();

fn queue() -> MutexGuard<'static, Queue> {
    QUEUE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Writes a line, above the bar if there is one.
pub fn write(line: String) {
    if !has_writer() {
        return drop(io::stderr().write_all(line.as_bytes()));
    }
    let mut queue = queue();
    queue.bytes += line.len();
    queue.lines.push_back(line);
    while queue.bytes > BACKLOG {
        queue.bytes -= queue.lines.pop_front().map_or(queue.bytes, |oldest| oldest.len());
    }
    hand_over(queue);
}

/// Shows or moves the bar, or with none removes it.
pub fn show_bar(bar: Option<Bar>) {
    static IS_SHOWN: OnceLock<bool> = OnceLock::new();
    if *IS_SHOWN.get_or_init(|| io::stderr().is_terminal() && has_writer()) {
        let mut queue = queue();
        let comes_or_goes = queue.bar.is_some() != bar.is_some();
        queue.bar = bar;
        if comes_or_goes {
            hand_over(queue);
        }
    }
}

/// Waits until all is written, or a signal has arrived.
pub fn flush() {
    let (start, mut queue) = (Instant::now(), queue());
    let may_wait = || start.elapsed() < PIPE_PATIENCE || io::stderr().is_terminal();
    while queue.is_busy && interrupt::pending().is_none() && may_wait() {
        queue = CHANGED.wait_timeout(queue, REDRAW).unwrap_or_else(PoisonError::into_inner).0;
    }
}

fn hand_over(mut queue: MutexGuard<'_, Queue>) {
    queue.is_busy = true;
    CHANGED.notify_all();
    let waited = CHANGED.wait_timeout_while(queue, PATIENCE, |it| it.is_busy && !it.is_stuck);
    let (mut queue, _) = waited.unwrap_or_else(PoisonError::into_inner);
    queue.is_stuck = queue.is_busy;
}

fn has_writer() -> bool {
    static STARTED: OnceLock<bool> = OnceLock::new();
    *STARTED.get_or_init(|| std::thread::Builder::new().stack_size(256 << 10).spawn(serve).is_ok())
}

fn serve() {
    let (mut drawn, mut queue) = (None, queue());
    loop {
        let (lines, bar) = (String::from_iter(queue.lines.drain(..)), queue.bar.clone());
        queue.bytes = 0;
        drop(queue);
        draw(&mut drawn, &lines, bar);

        queue = self::queue();
        if queue.lines.is_empty() && queue.bar.is_some() == drawn.is_some() {
            queue.is_busy = false;
            queue.is_stuck = false;
            CHANGED.notify_all();
            let idle = if drawn.is_some() { REDRAW } else { Duration::MAX };
            let waited = CHANGED.wait_timeout_while(queue, idle, |it| !it.is_busy);
            queue = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
    }
}

fn draw(drawn: &mut Option<ProgressBar>, lines: &str, bar: Option<Bar>) {
    // With stderr closed, there is nobody to tell of that.
    let write = || drop(io::stderr().write_all(lines.as_bytes()));
    let Some(Bar { template, done, total, message }) = bar else {
        drawn.take().inspect(|old| old.finish_and_clear());
        return write();
    };
    let drawn = drawn.get_or_insert_with(|| {
        let style = ProgressStyle::with_template(template);
        ProgressBar::new(total).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
    });
    if !lines.is_empty() {
        drawn.suspend(write);
    }
    drawn.set_length(total);
    drawn.set_position(done);
    drawn.set_message(message);
}
