//! The user of `ask`: their questions, their approval of a script, and their Ctrl-C.

use std::cell::{Cell, OnceCell};
use std::io::{self, BufRead, IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use hrr_pipe_assistant::chat::{Approval, User};
use hrr_pipe_supervise::interrupt::{self, SIGINT};

use crate::console;
use crate::exit::Error;

const TIME_TO_APPROVE: Duration = Duration::from_secs(300);
/// Typing must pause for this long before a script's prompt appears.
const QUIET: Duration = Duration::from_millis(250);

/// Whoever is at stdin and stderr.
pub struct TerminalUser {
    /// They can both see a prompt and answer it.
    pub is_interactive: bool,
    pressed_interrupt: Arc<AtomicBool>,
    /// Read on a thread, so that a wait for a line can end.
    lines: OnceCell<Receiver<String>>,
    /// A prompt went unanswered, and a late yes must not become the next question.
    left_waiting: Cell<bool>,
}

impl TerminalUser {
    pub fn new() -> Result<Self, Error> {
        let pressed_interrupt = interrupt::ctrl_c_flag()
            .map_err(|error| Error::failed(format!("cannot handle signals: {error}")))?;
        let is_interactive = console::can_ask() && io::stderr().is_terminal();
        Ok(Self {
            is_interactive,
            pressed_interrupt,
            lines: OnceCell::new(),
            left_waiting: false.into(),
        })
    }

    fn lines(&self) -> &Receiver<String> {
        self.lines.get_or_init(|| {
            let (sender, lines) = mpsc::channel();
            let read = move || {
                let mut lines = io::stdin().lock().split(b'\n').map_while(Result::ok);
                lines.try_for_each(|it| sender.send(String::from_utf8_lossy(&it).trim().to_owned()))
            };
            // With no thread, stdin reads as ended.
            let _ = std::thread::Builder::new().spawn(read);
            lines
        })
    }

    /// Shows `prompt`, and returns the lines that follow it.
    fn prompt(&self, prompt: &str) -> &Receiver<String> {
        let lines = self.lines();
        if self.left_waiting.take() {
            lines.try_iter().for_each(drop);
        }
        if self.is_interactive {
            crate::stderr::flush();
            let _ = write!(io::stderr(), "{prompt}");
        }
        lines
    }

    pub fn next_question(&self) -> Option<String> {
        let lines = std::iter::from_fn(|| self.prompt("\nAsk (Ctrl-D ends): ").recv().ok());
        lines.into_iter().find(|line| !line.is_empty())
    }

    /// In a conversation at a terminal, Ctrl-C drops only the question. Any other signal ends it.
    pub fn check_signal(&self, in_conversation: bool) -> Result<(), Error> {
        let pressed = self.pressed_interrupt.swap(false, SeqCst);
        if interrupt::pending() != Some(SIGINT) || !(in_conversation && self.is_interactive) {
            return Ok(hrr_pipe_runner::check_interrupt()?);
        }
        interrupt::dismiss_ctrl_c();
        if pressed {
            console::say("hrr-pipe: cancelled; the endpoint may still finish the request");
        }
        Ok(())
    }
}

impl User for TerminalUser {
    fn tell(&self, line: &str) {
        console::say(&format!("hrr-pipe: {line}"));
    }

    fn approve(&self, script: &str) -> Approval {
        console::say("The model wants to run this read-only SQL:");
        script.split('\n').for_each(|line| console::say(&format!("> {line}")));
        // What was typed before the script was shown is no answer to it.
        while self.lines().recv_timeout(QUIET).is_ok() {}
        let (lines, start) = (self.prompt("Run it? [y/N] "), Instant::now());
        while start.elapsed() < TIME_TO_APPROVE && !self.cancelled() {
            match lines.recv_timeout(Duration::from_millis(50)).map(|it| it.to_lowercase()) {
                Ok(word) if word == "y" || word == "yes" => {
                    self.tell("running the script; Ctrl-C cancels");
                    return Approval::Yes;
                }
                Ok(_) => return Approval::No,
                Err(RecvTimeoutError::Disconnected) => break,
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
        self.left_waiting.set(true);
        console::say("");
        Approval::Silence
    }

    fn cancelled(&self) -> bool {
        self.pressed_interrupt.load(SeqCst) || interrupt::pending().is_some_and(|it| it != SIGINT)
    }
}
