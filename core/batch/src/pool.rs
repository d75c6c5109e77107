//! Works through a list on every core, and on every free GPU.
//!
//! There is a thread for each core, and one more for each replay under way, since a replay leaves
//! its thread idle. So while a GPU is free some thread is there to take it, and nobody needs to
//! know how many GPUs there are. The replayer bounds the replays: a thread that finds no GPU waits.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;

use crossbeam_channel::Sender;
use hrr_pipe_runner::{Error, Observer, Session, check_interrupt};

use crate::progress::Progress;

enum Event<R> {
    Blocked(String),
    Replaying(bool),
    Finished(usize, R),
    ThreadEnded(Result<(), Error>),
}

/// What a thread tells the pool. A run's other messages are shown only with `-v`.
struct PoolObserver<R>(Sender<Event<R>>);

impl<R> Observer for PoolObserver<R> {
    fn status(&self, line: &str) {
        tracing::info!("{line}");
    }

    fn blocked(&self, line: &str) {
        let _ = self.0.send(Event::Blocked(line.to_owned()));
    }

    fn replay_began(&self) {
        let _ = self.0.send(Event::Replaying(true));
    }

    fn replay_ended(&self) {
        let _ = self.0.send(Event::Replaying(false));
    }
}

/// Calls `work` on each item. Each thread loads `session` again. After the first error no item is
/// begun, and those under way are finished. The results are in the order of the items.
pub(crate) fn map<T: Sync, R: Send>(
    items: &[T],
    session: &Session,
    work: impl Fn(&mut Session, &T, &dyn Observer) -> Result<R, Error> + Sync,
    observer: &dyn Observer,
    progress: &mut dyn Progress,
) -> Result<Vec<R>, Error> {
    progress.began(items.len());
    let load = session.loader();
    let mut results: Vec<Option<R>> = items.iter().map(|_| None).collect();
    let (next, cores) =
        (AtomicUsize::new(0), thread::available_parallelism().map_or(1, usize::from));
    let (sender, events) = crossbeam_channel::unbounded();
    let serve = |observer: &PoolObserver<R>| {
        let mut session = load()?;
        loop {
            check_interrupt()?;
            let position = next.fetch_add(1, SeqCst);
            let Some(item) = items.get(position) else { return Ok(()) };
            let result = work(&mut session, item, observer)?;
            let _ = observer.0.send(Event::Finished(position, result));
        }
    };
    let thread = || {
        let observer = PoolObserver(sender.clone());
        // The pool must hear of a thread's end even if it is a panic.
        let ended = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| serve(&observer)));
        let panicked = |_| Err(Error::Failed("a thread of the batch panicked; report this".into()));
        let _ = sender.send(Event::ThreadEnded(ended.unwrap_or_else(panicked)));
    };

    let (mut threads, mut replays, mut outcome) = (0, 0, Ok(()));
    let mut told = String::new();
    thread::scope(|scope| {
        loop {
            while threads < (cores + replays).min(items.len()) && next.load(SeqCst) < items.len() {
                match thread::Builder::new().spawn_scoped(scope, thread) {
                    Ok(_) => threads += 1,
                    Err(_) if threads > 0 => break,
                    Err(error) => {
                        return outcome =
                            Err(Error::Failed(format!("cannot start a thread: {error}")));
                    }
                }
            }
            match (threads > 0).then(|| events.recv().ok()).flatten() {
                None => return,
                // Every job that comes next meets the same holders.
                Some(Event::Blocked(line)) => {
                    if line != told {
                        observer.status(&line);
                        told = line;
                    }
                }
                Some(Event::Replaying(began)) => {
                    replays = if began { replays + 1 } else { replays.saturating_sub(1) };
                    progress.replaying(replays);
                }
                Some(Event::Finished(position, result)) => {
                    results[position] = Some(result);
                    progress.finished_one();
                }
                Some(Event::ThreadEnded(ended)) => {
                    threads -= 1;
                    if ended.is_err() && outcome.is_ok() {
                        next.store(items.len(), SeqCst);
                        outcome = ended;
                    }
                }
            }
        }
    });
    check_interrupt().and(outcome).map(|()| results.into_iter().flatten().collect())
}
